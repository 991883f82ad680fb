//! A job's `--constraint`.

use crate::model::Pattern;

const MOST_DEPTH: usize = 32;
/// Each is a request of its own.
const MOST_COUNTS: usize = 64;

#[derive(Debug, PartialEq)]
pub struct Constraint {
    /// What each of the job's nodes must have.
    pub of_all: Pattern,
    /// What so many of them must have, as in `[a*2&b*1]`.
    pub counted: Vec<(Pattern, u32)>,
    /// As in `[a|b]`: all nodes must have the same one.
    pub alike: bool,
}

impl Constraint {
    /// Slurm's operators have equal rank and bind from the left.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parser = Parser { rest: text, counted: Vec::new(), in_brackets: false, alike: false };
        let of_all = parser.expression(0)?;
        let Parser { rest, counted, alike, .. } = parser;
        (rest.is_empty() && counted.len() <= MOST_COUNTS).then_some(Self { of_all, counted, alike })
    }
}

struct Parser<'a> {
    rest: &'a str,
    counted: Vec<(Pattern, u32)>,
    in_brackets: bool,
    alike: bool,
}

impl Parser<'_> {
    fn expression(&mut self, mut depth: usize) -> Option<Pattern> {
        let (mut pattern, mut counted) = self.counted_operand(depth)?;
        while let Some(after) = self.rest.strip_prefix(['&', ',', '|']) {
            let either = self.rest.starts_with('|');
            self.alike |= either && self.in_brackets;
            self.rest = after;
            let (next, next_counted) = self.counted_operand(depth)?;
            let both_counted = std::mem::replace(&mut counted, next_counted) && counted;
            match (&mut pattern, either || both_counted) {
                (Pattern::Any(parts), true) | (Pattern::All(parts), false) => parts.push(next),
                (Pattern::Word(_) | Pattern::Any(_), false) if next == Pattern::All(Vec::new()) => {}
                (_, any) => {
                    depth += 1;
                    pattern = if any { Pattern::Any } else { Pattern::All }(vec![pattern, next]);
                }
            }
            if depth > MOST_DEPTH {
                return None;
            }
        }
        Some(pattern)
    }

    /// In square brackets every node has one of the counted features. Outside them the other nodes are free.
    fn counted_operand(&mut self, depth: usize) -> Option<(Pattern, bool)> {
        let pattern = self.operand(depth)?;
        let Some(after) = self.rest.strip_prefix('*') else { return Some((pattern, false)) };
        let (digits, after) = after.split_at(after.find(|digit: char| !digit.is_ascii_digit()).unwrap_or(after.len()));
        self.rest = after;
        let count = digits.parse().ok()?;
        if count == 0 {
            return Some((pattern, false));
        }
        self.counted.push((pattern.clone(), count));
        Some((if self.in_brackets { pattern } else { Pattern::All(Vec::new()) }, true))
    }

    fn operand(&mut self, depth: usize) -> Option<Pattern> {
        // Slurm nests no deeper than round brackets in square ones.
        if let Some(inner) = self.rest.strip_prefix(['(', '[']).filter(|_| depth < MOST_DEPTH) {
            let outside = std::mem::replace(&mut self.in_brackets, self.rest.starts_with('['));
            self.rest = inner;
            let pattern = self.expression(depth + 8)?;
            (self.rest, self.in_brackets) = (self.rest.strip_prefix([')', ']'])?, outside);
            return Some(pattern);
        }
        let end = self.rest.find(['&', ',', '|', '*', '(', ')', '[', ']']).unwrap_or(self.rest.len());
        let (word, after) = self.rest.split_at(end);
        self.rest = after;
        (!word.is_empty()).then(|| Pattern::word(word))
    }
}
