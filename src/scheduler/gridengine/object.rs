//! The `key value` text in which qconf shows queues, hosts and its other objects.

use crate::model::Name;

#[derive(Debug, Clone, Default)]
pub struct Object(pub Vec<(Name, String)>);

impl Object {
    /// Each object starts with the same key, which gives its name.
    pub fn parse_all(text: &str) -> Vec<Self> {
        let mut objects: Vec<Self> = Vec::new();
        for line in text.replace("\\\n", " ").lines().map(str::trim) {
            if line.is_empty() || line.starts_with(['#', '{', '}']) {
                continue;
            }
            let (key, value) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
            let entry = (key.into(), value.trim().to_owned());
            match objects.last_mut() {
                Some(object) if object.0[0].0 != key => object.0.push(entry),
                _ => objects.push(Self(vec![entry])),
            }
        }
        objects
    }

    pub fn name(&self) -> Name {
        self.0.first().map(|(_, name)| name.into()).unwrap_or_default()
    }

    /// Empty if there is no such key.
    pub fn get(&self, key: &str) -> &str {
        self.0.iter().find(|(known, _)| known == key).map_or("", |(_, value)| value)
    }
}

/// The members of a list. `NONE` has none.
pub fn words(list: &str) -> impl Iterator<Item = &str> {
    list.split([' ', '\t', ',']).filter(|word| !word.is_empty() && !word.eq_ignore_ascii_case("none"))
}

/// The members of a list such as `slots=4,h_vmem=8G`.
pub fn assignments(list: &str) -> impl Iterator<Item = (&str, &str)> {
    words(list).filter_map(|word| word.split_once('='))
}

pub fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true") || value == "1"
}
