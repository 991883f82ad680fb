//! The limits on a trace's size. Its lines are counted before any is parsed, which is many times slower.

use std::io::BufRead;

use anyhow::{Result, ensure};

const MOST_LINES: u64 = 10_000_000;
const MOST_GIBIBYTES: u64 = 4;
pub const LONGEST_LINE: u64 = 1 << 20;

/// Of all files so far, once unpacked.
#[derive(Default)]
pub struct Extent {
    lines: u64,
    bytes: u64,
    /// The length of the line that has not ended yet.
    open_line: u64,
}

impl Extent {
    pub fn measure(&mut self, source: &mut dyn BufRead) -> Result<()> {
        loop {
            let bytes = source.fill_buf()?;
            if bytes.is_empty() {
                return Ok(());
            }
            self.add(bytes)?;
            let read = bytes.len();
            source.consume(read);
        }
    }

    /// Takes one line, or any piece that is shorter than the longest.
    pub fn add(&mut self, bytes: &[u8]) -> Result<()> {
        self.open_line += memchr::memchr(b'\n', bytes).unwrap_or(bytes.len()) as u64;
        ensure!(self.open_line < LONGEST_LINE, "it has a line of over 1 MiB, so it is no workload log");
        if let Some(last) = memchr::memrchr(b'\n', bytes) {
            self.open_line = (bytes.len() - last - 1) as u64;
        }
        self.lines += memchr::memchr_iter(b'\n', bytes).count() as u64;
        self.bytes += bytes.len() as u64;
        ensure!(self.lines <= MOST_LINES, "the trace has more than {MOST_LINES} lines; replay a part of it");
        ensure!(
            self.bytes <= MOST_GIBIBYTES << 30,
            "the trace is larger than {MOST_GIBIBYTES} GiB; replay a part of it"
        );
        Ok(())
    }
}
