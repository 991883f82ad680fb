//! The head node: its commands, its files and the lock.

mod accounts;
mod backwards;
mod command;
mod hosts_file;
mod local;
mod probe;
mod process;
#[cfg(test)]
mod scripted;
mod shares;
mod ssh;
mod supervised;

use std::io::BufRead;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};

pub use accounts::Accounts;
pub use backwards::Backwards;
pub use command::{Command, Finished, Output};
pub use hosts_file::keep_block;
pub use local::Local;
pub use probe::Probe;
pub use process::TimedOut;
#[cfg(test)]
pub use scripted::{Answer, Scripted};
pub use shares::Share;

use crate::config::{Config, SshSettings};
use crate::model::Span;

/// A stretch of a file that grows.
#[derive(Debug)]
pub struct Excerpt {
    /// Changes when the file is replaced, as by rotation.
    pub inode: u64,
    /// Of the whole file.
    pub length: u64,
    pub bytes: Vec<u8>,
}

/// Who may read a new file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Readers {
    /// As the umask allows.
    Anyone,
    /// A file that root writes goes to its directory's owner, so that one run with sudo shuts no service out.
    Owner,
}

/// Held until it is dropped.
pub trait Lock {}

pub trait Head: Send + Sync {
    /// Runs a command, handing its standard output to `read` as it comes. Passing the time-out or
    /// the limit on output is an error; a status other than 0 is not, and wins over `read`'s error.
    fn run(&self, command: &Command, read: &mut dyn FnMut(&mut dyn BufRead) -> Result<()>) -> Result<Finished>;

    /// Until this is called with `None`, commands fail without being run once `time` is up or one has timed out.
    fn limit_commands(&self, _time: Option<Span>) {}

    /// Fails, from then on for good, once the head is out of reach. A lock is lost with it.
    fn confirm(&self) -> Result<()> {
        Ok(())
    }

    /// At most `most` bytes from `offset` on, or `None` if there is no such file.
    fn read_part(&self, path: &Path, offset: u64, most: u64) -> Result<Option<Excerpt>>;

    /// Replaces a file atomically and durably, making its directory if need be.
    fn replace_for(&self, readers: Readers, path: &Path, bytes: &[u8]) -> Result<()>;

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.replace_for(Readers::Anyone, path, bytes)
    }

    /// Fails if it can be seen, without writing and by any user, that the file could not be replaced.
    fn ensure_room(&self, _: &Path) -> Result<()> {
        Ok(())
    }

    /// Rewrites an existing file in place, for one that may be a bind mount.
    fn overwrite(&self, path: &Path, bytes: &[u8]) -> Result<()>;

    /// Appends to a file, making it if need be, and returns its new length.
    fn append_for(&self, readers: Readers, path: &Path, bytes: &[u8]) -> Result<u64>;

    fn append(&self, path: &Path, bytes: &[u8]) -> Result<u64> {
        self.append_for(Readers::Anyone, path, bytes)
    }

    /// Leaves files and directories to their owner alone. One that is not there is no error.
    fn restrict(&self, paths: &[PathBuf]) -> Result<()>;

    fn rename(&self, from: &Path, to: &Path) -> Result<()>;

    /// A file that is not there is no error.
    fn remove(&self, path: &Path) -> Result<()>;

    /// The names in a directory, sorted; none if it is not there.
    fn list(&self, directory: &Path) -> Result<Vec<String>>;

    /// Takes the lock and records `holder` in it, or fails at once, naming who has it.
    fn lock(&self, path: &Path, holder: &str) -> Result<Box<dyn Lock>>;
}

impl dyn Head + '_ {
    pub fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        Ok(self.read_part(path, 0, u64::MAX)?.map(|excerpt| excerpt.bytes))
    }

    /// Empty if there is no such file.
    pub fn read_text(&self, path: impl AsRef<Path>) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(path.as_ref())?.unwrap_or_default()).into_owned())
    }

    /// Fails for a larger file.
    pub fn read_up_to(&self, path: &Path, mebibytes: u64) -> Result<Option<Vec<u8>>> {
        let bytes = self.read_part(path, 0, (mebibytes << 20) + 1)?.map(|excerpt| excerpt.bytes);
        let fits = bytes.as_ref().is_none_or(|bytes| bytes.len() as u64 <= mebibytes << 20);
        ensure!(fits, "{} is larger than {mebibytes} MiB, so gridtide did not write it; move it away", path.display());
        Ok(bytes)
    }

    /// The last `most` bytes; none if there is no such file.
    pub fn read_end(&self, path: &Path, most: u64) -> Result<Vec<u8>> {
        let length = self.read_part(path, 0, 0)?.map_or(0, |file| file.length);
        Ok(self.read_part(path, length.saturating_sub(most), most)?.map(|end| end.bytes).unwrap_or_default())
    }
}

fn lock_is_held(head: &dyn Head, path: &Path) -> anyhow::Error {
    let holder = head.read_text(path).unwrap_or_default();
    anyhow!("another gridtide holds the lock {}: {}", path.display(), holder.trim())
}

pub fn connect(config: &Config) -> Result<Arc<dyn Head>> {
    Ok(Arc::new(supervised::Supervised::new(reach(config.scheduler.ssh.as_ref(), config.scheduler.timeout)?)))
}

pub fn reach(ssh: Option<&SshSettings>, timeout: Span) -> Result<Arc<dyn Head>> {
    Ok(match ssh {
        Some(settings) => Arc::new(ssh::Ssh::connect(settings, timeout)?),
        None => Arc::new(Local),
    })
}
