//! Seeded bad input, for the tests that show that no parser panics.

use fastrand::Rng;

const PIECES: &str =
    "| |\n|\r\n|\0|é|\u{feff}|-|.|,|:|/|=|%|#|\"|[|]|{|}|0|1|-1|1e999|4294967295|99999999999999999999|null";

/// `count` copies of `sample`, each with a few stretches replaced, doubled or cut.
pub fn mangled(sample: &str, count: usize) -> impl Iterator<Item = String> {
    let (mut chance, pieces) = (Rng::with_seed(5), PIECES.split('|').collect::<Vec<_>>());
    (0..count).map(move |_| {
        let mut text = sample.to_owned();
        for _ in 0..chance.usize(1..=3) {
            let start = text.floor_char_boundary(chance.usize(..=text.len()));
            let end = text.floor_char_boundary(start + chance.usize(..8));
            let piece = chance.choice(&pieces).map(|&piece| piece.to_owned()).filter(|_| chance.u8(..8) > 0);
            text.replace_range(start..end, &piece.unwrap_or(text[start..end].repeat(2)));
        }
        text
    })
}
