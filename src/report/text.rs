//! What the text reports share.

use std::fmt::{self, Display, Formatter};

use comfy_table::{Table, presets};
use itertools::Itertools;

pub use crate::model::{count, some_of};

/// Names from jobs and hosts must not drive the reader's terminal.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() && letter != '\n', "\u{fffd}")
}

/// Without the full stop that EC2, a scheduler or a person may have ended it with, so that a sentence can add its own.
pub fn clause(text: impl Display) -> String {
    text.to_string().trim_end().trim_end_matches('.').into()
}

/// Columns under a header, after an empty line. Without rows, nothing.
pub fn table<const N: usize>(
    f: &mut Formatter<'_>,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> fmt::Result {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    if table.is_empty() { Ok(()) } else { writeln!(f, "\n{}", table.trim_fmt()) }
}

/// Indented lines under a title, after an empty line. Without lines, nothing.
pub fn section(f: &mut Formatter<'_>, title: &str, lines: impl IntoIterator<Item = impl Display>) -> fmt::Result {
    let lines = lines.into_iter().map(|line| format!("  {line}")).join("\n");
    if lines.is_empty() { Ok(()) } else { writeln!(f, "\n{title}\n{lines}") }
}

/// What the columns of a table mean, each given with its title.
pub fn legend(f: &mut Formatter<'_>, columns: &[(&str, &str)]) -> fmt::Result {
    let width = columns.iter().map(|(title, _)| title.len()).max().unwrap_or(0);
    section(f, "Columns:", columns.iter().map(|(title, meaning)| format!("{title:width$}  {meaning}")))
}
