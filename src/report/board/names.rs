//! Keeping users' names off the page, which anyone who can reach it may read.

use std::borrow::Cow;
use std::sync::Arc;

use itertools::{Itertools, chain};
use rustc_hash::FxHashSet;
use serde_json::Value;

use crate::config::Config;
use crate::model::{Memory, Name, Snapshot, Spender};

const HIDDEN: &str = "(hidden)";
/// In bytes. A directory's names, such as `first.last@example.org`, are longer than Unix's 32.
const LONGEST_NAME: usize = 128;
/// The fields of reasons, causes and journal entries that name things and never people.
const NOT_PEOPLE: [&str; 15] = [
    "action",
    "at",
    "code",
    "host",
    "instance",
    "instance_type",
    "instances",
    "market",
    "message",
    "outcome",
    "pool",
    "queue",
    "shape",
    "spender",
    "summary",
];

/// Every user that this process has come across.
#[derive(Debug, Clone, Default)]
pub struct UserNames {
    pub are_shown: bool,
    known: Arc<FxHashSet<Name>>,
}

impl UserNames {
    pub fn learn(&mut self, config: &Config, memory: &Memory, snapshot: Option<&Snapshot>) {
        self.are_shown = config.show_user_names;
        let spenders = memory.ledger.spent.get(&Spender::User).into_iter().flat_map(|sums| sums.keys());
        let configured = config.pools.iter().flat_map(|pool| &pool.users).chain(config.budget.users.keys());
        let seen = snapshot.into_iter().flat_map(|snapshot| {
            chain!(
                snapshot.cluster.tables.owners.iter().map(|owner| &owner.user),
                snapshot.exits.iter().map(|exit| &exit.user),
                snapshot.operator_requests.iter().map(|request| &request.by),
            )
        });
        self.add(chain!(spenders, configured, seen).filter(|name| *name != "*"));
    }

    pub fn add<'a>(&mut self, names: impl Iterator<Item = &'a Name>) {
        for name in names {
            if !self.known.contains(name) {
                Arc::make_mut(&mut self.known).insert(name.clone());
            }
        }
    }

    /// A name that is known to be a user's.
    pub fn user<'a>(&self, name: &'a str) -> &'a str {
        if self.are_shown { name } else { HIDDEN }
    }

    /// For what others wrote or named, such as an error or an account.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        if self.are_shown { text.into() } else { hide(text, |word| self.known.contains(word)) }
    }

    /// For gridtide's own sentence about `fields`. Only names that are in the fields are hidden, so that a user
    /// called `test` or `pool` costs no sentence a word.
    pub fn sentence<'a>(&self, sentence: &'a str, fields: &Value) -> Cow<'a, str> {
        if self.are_shown {
            return sentence.into();
        }
        let mut named = Vec::new();
        self.find(fields, &mut named);
        if named.is_empty() { sentence.into() } else { hide(sentence, |word| named.contains(&word)) }
    }

    fn find<'a>(&self, value: &'a Value, named: &mut Vec<&'a str>) {
        match value {
            Value::String(text) => {
                named.extend(words(text).map(|(_, word)| word).filter(|it| self.known.contains(*it)))
            }
            Value::Array(values) => values.iter().for_each(|value| self.find(value, named)),
            Value::Object(fields) => {
                // The journal names administrators whose requests are long gone. A note follows the colon.
                named.extend(value["by"].as_str().and_then(|by| by.split(": ").next()).filter(|by| !by.contains(' ')));
                let free = fields.iter().filter(|(key, _)| !NOT_PEOPLE.contains(&key.as_str()));
                free.for_each(|(_, value)| self.find(value, named));
            }
            _ => {}
        }
    }
}

/// Each stretch that could be a name, with where it starts; the longest first. A name may have punctuation in it.
fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_outside = |letter: Option<char>| !letter.is_some_and(char::is_alphanumeric);
    let starts = text.char_indices().map(|(at, _)| at).filter(move |&at| is_outside(text[..at].chars().next_back()));
    starts.flat_map(move |start| {
        let letters = text[start..].char_indices().take_while(|(at, it)| *at < LONGEST_NAME && !it.is_whitespace());
        let ends = letters.map(|(at, letter)| start + at + letter.len_utf8());
        let ends = ends.filter(|&end| is_outside(text[end..].chars().next())).collect_vec();
        ends.into_iter().rev().map(move |end| (start, &text[start..end]))
    })
}

fn hide(text: &str, is_name: impl Fn(&str) -> bool) -> Cow<'_, str> {
    let (mut hidden, mut done) = (String::new(), 0);
    for (start, name) in words(text).filter(|(_, word)| is_name(word)) {
        if start >= done {
            hidden.extend([&text[done..start], HIDDEN]);
            done = start + name.len();
        }
    }
    if done == 0 { text.into() } else { (hidden + &text[done..]).into() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn knowing(users: &[&str]) -> UserNames {
        let mut names = UserNames::default();
        names.add(users.iter().copied().map(Name::from).collect_vec().iter());
        names
    }

    #[test]
    fn a_name_is_hidden_wherever_it_stands_as_a_word() {
        let names = knowing(&["bob", "ann", "ann.lee@example.org", "zoë"]);
        assert_eq!(
            names.text("bob_12, /home/zoë/x, ann.lee@example.org and bobby's channel"),
            "(hidden)_12, /home/(hidden)/x, (hidden) and bobby's channel"
        );
    }

    #[test]
    fn a_sentence_loses_only_the_names_in_its_fields() {
        let names = knowing(&["pool", "gpu", "bob"]);
        let fields = json!({ "pool": "gpu", "limit": "MaxJobs of user bob", "wish": { "by": "carol: a note" } });
        assert_eq!(
            names.sentence("pool gpu: MaxJobs of user bob, says carol: a note", &fields),
            "pool gpu: MaxJobs of user (hidden), says (hidden): a note"
        );
    }
}
