//! What people read for reasons and causes. A sentence names the thing, the figure and the key that sets it.

mod causes;
mod reasons;

use std::fmt::Display;

use itertools::Itertools;

/// `1 node`, `2 nodes`.
pub fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// The first few, and how many more there are.
pub fn some_of(all: &[impl Display]) -> String {
    const SHOWN: usize = 3;
    let shown = all.iter().take(SHOWN).join(", ");
    if all.len() > SHOWN { format!("{shown} and {} more", all.len() - SHOWN) } else { shown }
}
