//! Reading `squeue` as a stream of rows.
//!
//! Slurm escapes nothing, so a row ends with a random word that no job can know. Within a row the
//! fields that users write freely come last, where a stray separator harms no other field.

use std::io::BufRead;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::client::Client;

const SEPARATOR: char = '\x1f';
/// A row holds at most an array's list of tasks, which Slurm caps at 4,000,001 of them.
const LONGEST_ROW: u64 = 64 << 20;

/// Runs `squeue` with `options`, and hands each row of `fields` to `take`.
pub fn each(
    client: &Client,
    options: &[&str],
    fields: &[&str],
    mut take: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let end = format!("~{:016x}", fastrand::u64(..));
    let format = format!("--Format={}:{end}", fields.iter().join(&format!(":{SEPARATOR},")));
    let command = client.command("squeue").args(["--all", "--local", "--noconvert"]).args(options).args([format]);
    command.parse(&*client.head, |output| split(output, &end, fields, &mut take))
}

fn split(output: &mut dyn BufRead, end: &str, fields: &[&str], take: &mut dyn FnMut(&str) -> Result<()>) -> Result<()> {
    let (end, mut row, mut has_header) = (format!("{end}\n"), Vec::new(), false);
    loop {
        let room = LONGEST_ROW - row.len() as u64;
        if std::io::Read::take(&mut *output, room).read_until(b'\n', &mut row)? == 0 {
            break;
        }
        let Some(bytes) = row.strip_suffix(end.as_bytes()) else { continue };
        // The lossy conversion alone is many times slower on valid text.
        let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into);
        if has_header {
            take(&text)?;
        } else {
            check_header(&text, fields)?;
            has_header = true;
        }
        row.clear();
    }
    ensure!(row.is_empty(), "its last row is cut short, or longer than {} MiB", LONGEST_ROW >> 20);
    ensure!(has_header, "it is empty, without even a header");
    Ok(())
}

/// For a field that it does not know, `squeue` prints an empty column and exits 0.
fn check_header(header: &str, fields: &[&str]) -> Result<()> {
    let mut titles = header.split(SEPARATOR);
    for field in fields {
        ensure!(titles.next().is_some_and(|title| !title.is_empty()), "this squeue does not know the field {field}");
    }
    Ok(())
}

/// The first `N` fields of a row, and the rest of it.
pub fn fields<const N: usize>(row: &str) -> Option<([&str; N], &str)> {
    let (mut fields, mut start) = ([""; N], 0);
    let mut ends = memchr::memchr_iter(SEPARATOR as u8, row.as_bytes());
    for field in &mut fields {
        let end = ends.next()?;
        *field = &row[start..end];
        start = end + 1;
    }
    Some((fields, &row[start..]))
}
