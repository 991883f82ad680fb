//! Follows a log that grows, across rotation and half-written lines.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Error, Result, ensure};

use crate::head::Head;

/// For one call. A longer line is skipped.
const MOST_BYTES: u64 = 8 << 20;
const VERSION: u32 = 1;

/// A place in a log, stored as `1:INODE:OFFSET`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cursor {
    inode: u64,
    offset: u64,
}

impl Cursor {
    /// The start of whichever file is, or will be, at the path.
    pub const START: Self = Self { inode: 0, offset: 0 };
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION}:{}:{}", self.inode, self.offset)
    }
}

impl FromStr for Cursor {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbers: Vec<Option<u64>> = text.split(':').map(|number| number.parse().ok()).collect();
        ensure!(numbers[0] <= Some(VERSION.into()), "the place in the accounting was stored by a newer gridtide");
        match numbers[..] {
            [Some(_), Some(inode), Some(offset)] => Some(Self { inode, offset }),
            _ => None,
        }
        .with_context(|| format!("`{text:.100}` is not a place in the accounting"))
    }
}

/// The whole lines after `cursor`, a bounded amount of them, and the cursor for the next call.
/// Without a cursor there are none, and reading starts from now. A missing log is an empty one.
///
/// The first line after a start, or after one that was too long, may be only the end of a line.
pub fn follow(head: &dyn Head, path: &Path, cursor: Option<Cursor>) -> Result<(String, Cursor)> {
    let Some(cursor) = cursor else {
        let end = head.read_part(path, 0, 0)?.map(|file| Cursor { inode: file.inode, offset: file.length });
        return Ok((String::new(), end.unwrap_or(Cursor::START)));
    };
    if let Some(read) = lines_of(head, path, cursor)? {
        return Ok(read);
    }
    if let Some((lines, next)) = rest_of_rotated(head, path, cursor)? {
        return Ok((lines, next));
    }
    // Until a new log appears, the scheduler may still be writing to the rotated one.
    Ok(lines_of(head, path, Cursor::START)?.unwrap_or((String::new(), cursor)))
}

/// `None` unless `path` is the file that `cursor` points into.
fn lines_of(head: &dyn Head, path: &Path, cursor: Cursor) -> Result<Option<(String, Cursor)>> {
    let Some(file) = head.read_part(path, cursor.offset, MOST_BYTES)? else { return Ok(None) };
    if cursor != Cursor::START && (file.inode != cursor.inode || file.length < cursor.offset) {
        return Ok(None);
    }
    let whole = memchr::memrchr(b'\n', &file.bytes).map_or(0, |last| last + 1);
    let passed = if whole == 0 && file.bytes.len() as u64 == MOST_BYTES { MOST_BYTES } else { whole as u64 };
    let next = Cursor { inode: file.inode, offset: cursor.offset + passed };
    Ok(Some((String::from_utf8_lossy(&file.bytes[..whole]).into_owned(), next)))
}

/// Unread lines of the log under the name that rotation gave it, such as `accounting.0`.
fn rest_of_rotated(head: &dyn Head, path: &Path, cursor: Cursor) -> Result<Option<(String, Cursor)>> {
    let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return Ok(None) };
    let name = name.to_string_lossy();
    for sibling in head.list(directory)?.iter().filter(|sibling| sibling.starts_with(&*name) && **sibling != name) {
        let sibling = directory.join(sibling);
        // One that cannot be read, such as a folder of old logs, is not the one.
        if cursor != Cursor::START
            && matches!(head.read_part(&sibling, 0, 0), Ok(Some(file)) if file.inode == cursor.inode)
        {
            return Ok(lines_of(head, &sibling, cursor)?.filter(|(_, next)| *next != cursor));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::head::Local;
    use crate::model::junk::mangled;

    struct Log {
        path: PathBuf,
        cursor: Option<String>,
        _directory: tempfile::TempDir,
    }

    impl Log {
        fn new() -> Self {
            let directory = tempfile::tempdir().unwrap();
            Self { path: directory.path().join("accounting"), cursor: None, _directory: directory }
        }

        fn write(&self, text: &str) {
            Local.append(&self.path, text.as_bytes()).unwrap();
        }

        fn read(&mut self) -> String {
            let cursor = self.cursor.as_ref().map(|cursor| cursor.parse().unwrap());
            let (lines, next) = follow(&Local, &self.path, cursor).unwrap();
            self.cursor = Some(next.to_string());
            lines
        }
    }

    #[test]
    fn reading_starts_from_now_and_waits_for_a_line_to_end() {
        let mut log = Log::new();
        log.write("old\n");
        assert_eq!(log.read(), "");
        log.write("a\nhal");
        assert_eq!(log.read(), "a\n");
        log.write("f\n");
        assert_eq!([log.read(), log.read()], ["half\n", ""]);
    }

    #[test]
    fn a_log_that_appears_later_is_read_from_its_start() {
        let mut log = Log::new();
        assert_eq!([log.read(), log.read()], ["", ""]);
        log.write("first\n");
        assert_eq!(log.read(), "first\n");
    }

    #[test]
    fn a_rotated_log_is_finished_before_the_new_one() {
        let mut log = Log::new();
        log.write("old\n");
        log.read();
        log.write("last\n");
        Local.rename(&log.path, &log.path.with_extension("0")).unwrap();
        log.write("the new file is longer\n");
        assert_eq!([log.read(), log.read(), log.read()], ["last\n", "the new file is longer\n", ""]);
    }

    #[test]
    fn a_log_that_was_cut_short_is_read_from_its_start() {
        let mut log = Log::new();
        log.write("a long old line\n");
        log.read();
        Local.overwrite(&log.path, b"new\n").unwrap();
        assert_eq!(log.read(), "new\n");
    }

    #[test]
    fn an_overlong_line_is_passed_over() {
        let mut log = Log::new();
        log.read();
        log.write(&format!("{}\nnext\n", "x".repeat(MOST_BYTES as usize)));
        assert_eq!([log.read(), log.read()], ["", "\nnext\n"]);
    }

    #[test]
    fn a_cursor_from_a_newer_version_is_refused() {
        assert!("2:a".parse::<Cursor>().unwrap_err().to_string().contains("newer"));
        for text in ["", "1", "1:2:x", "1:2:3:4", ":1:2"] {
            assert!(text.parse::<Cursor>().is_err(), "{text}");
        }
    }

    #[test]
    fn any_text_is_refused_or_is_a_cursor_that_reads_back_the_same() {
        assert_eq!("1:77:4096".parse::<Cursor>().unwrap(), Cursor { inode: 77, offset: 4096 });
        for cursor in mangled("1:77:4096", 3000).filter_map(|text| text.parse::<Cursor>().ok()) {
            assert_eq!(cursor.to_string().parse::<Cursor>().unwrap(), cursor);
        }
    }
}
