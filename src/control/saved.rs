//! Saved snapshots: a tick's whole input in one file, so that a bug report can carry it.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::Preview;
use super::versioned::{self, Reading, Versioned};

const FORMAT: u32 = 1;
/// Room for some twenty million jobs.
const MOST_BYTES: u64 = 4 << 30;

impl Preview {
    pub fn save(&self, path: &Path) -> Result<()> {
        let write = || -> Result<()> {
            let mut file = BufWriter::new(File::create(path)?);
            serde_json::to_writer(&mut file, &Versioned { format: FORMAT, content: self })?;
            Ok(file.flush()?)
        };
        write().with_context(|| format!("cannot save the snapshot as {}", path.display()))
    }

    pub fn load(path: &Path) -> Result<Self> {
        let bytes = read(path).with_context(|| format!("cannot read the snapshot {}", path.display()))?;
        let damage = match versioned::parse::<Self>(&bytes, FORMAT, path)? {
            Reading::Whole(preview) if preview.snapshot.is_consistent() => return Ok(preview),
            Reading::Damaged(error) => error.to_string(),
            _ => "it refers to entries that it does not hold".into(),
        };
        bail!("{} is not a whole snapshot ({damage}); `gridtide plan --save FILE` writes one", path.display())
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    ensure!(file.metadata()?.len() <= MOST_BYTES, "it is larger than {} GiB", MOST_BYTES >> 30);
    file.take(MOST_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
