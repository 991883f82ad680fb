//! The head node is this machine.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result};
use rustix::fs::StatVfsMountFlags;
use rustix::io::Errno;

use super::{Command, Excerpt, Finished, Head, Lock, lock_is_held, process};

#[derive(Debug)]
pub struct Local;

impl Lock for File {}

impl Head for Local {
    fn run(&self, command: &Command, read: &mut dyn FnMut(&mut dyn BufRead) -> Result<()>) -> Result<Finished> {
        let mut child = std::process::Command::new(&command.program);
        child.args(&command.args);
        for (name, value) in &command.env {
            match value {
                Some(value) => child.env(name, value),
                None => child.env_remove(name),
            };
        }
        process::run(child, command, read)
    }

    fn read_part(&self, path: &Path, offset: u64, most: u64) -> Result<Option<Excerpt>> {
        attempt("read", path, || {
            let Some(mut file) = unless_missing(File::open(path))? else { return Ok(None) };
            let (metadata, mut bytes) = (file.metadata()?, Vec::new());
            file.seek(SeekFrom::Start(offset))?;
            file.take(most).read_to_end(&mut bytes)?;
            Ok(Some(Excerpt { inode: metadata.ino(), length: metadata.len(), bytes }))
        })
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        attempt("write", path, || {
            let directory = make_parent(path)?;
            // Its errors would name the temporary file, and so look new in every tick.
            let create = |path: &Path| File::create_new(path);
            let mut file = tempfile::Builder::new().make_in(directory, create)?;
            file.as_file_mut().write_all(bytes)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            File::open(directory)?.sync_all()
        })
    }

    fn ensure_room(&self, path: &Path) -> Result<()> {
        let Some(disk) = path.ancestors().find_map(|place| rustix::fs::statvfs(place).ok()) else { return Ok(()) };
        let blocks = fs::metadata(path).map_or(1, |file| file.len().div_ceil(disk.f_frsize.max(1)));
        // Some file systems give 0 for what they do not count.
        let is_full = (disk.f_blocks > 0 && disk.f_bfree < blocks) || (disk.f_files > 0 && disk.f_ffree == 0);
        attempt("write", path, || match disk.f_flag.contains(StatVfsMountFlags::RDONLY) {
            true => Err(Errno::ROFS.into()),
            false if is_full => Err(Errno::NOSPC.into()),
            false => Ok(()),
        })
    }

    fn overwrite(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        attempt("write", path, || {
            let file = OpenOptions::new().write(true).open(path)?;
            // Blank lines cover the old tail, so the file is whole even before it is cut to length.
            let mut padded = bytes.to_vec();
            padded.resize(bytes.len().max(file.metadata()?.len() as usize), b'\n');
            file.write_all_at(&padded, 0)?;
            file.set_len(bytes.len() as u64)
        })
    }

    fn append(&self, path: &Path, bytes: &[u8]) -> Result<u64> {
        attempt("write", path, || {
            make_parent(path)?;
            let mut file = OpenOptions::new().create(true).append(true).open(path)?;
            file.write_all(bytes)?;
            Ok(file.metadata()?.len())
        })
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        attempt("rename", from, || fs::rename(from, to))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        attempt("remove", path, || unless_missing(fs::remove_file(path)).map(drop))
    }

    fn list(&self, directory: &Path) -> Result<Vec<String>> {
        attempt("list", directory, || {
            let entries = unless_missing(fs::read_dir(directory))?.into_iter().flatten();
            let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            let mut names = names.collect::<io::Result<Vec<_>>>()?;
            names.sort();
            Ok(names)
        })
    }

    fn lock(&self, path: &Path, holder: &str) -> Result<Box<dyn Lock>> {
        let file = attempt("open", path, || {
            make_parent(path)?;
            OpenOptions::new().create(true).truncate(false).write(true).open(path)
        })?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(lock_is_held(self, path)),
            Err(TryLockError::Error(error)) => return attempt("lock", path, || Err(error)),
        }
        // The lock holds without the name, so a full disk must not stop nodes from being removed.
        let _ = self.overwrite(path, format!("{holder}\n").as_bytes());
        Ok(Box::new(file))
    }
}

fn attempt<T>(verb: &str, path: &Path, work: impl FnOnce() -> io::Result<T>) -> Result<T> {
    work().with_context(|| format!("cannot {verb} {}", path.display()))
}

fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn make_parent(path: &Path) -> io::Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(parent)?;
    Ok(parent)
}
