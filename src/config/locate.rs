//! Finding the line of a key. The YAML reader gives positions only with errors, so this walks to
//! the key and fails there.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// The line of a key such as `pools[1].max_nodes`, or of the nearest section around it.
pub fn line_of(text: &str, key: &str) -> Option<usize> {
    let steps: Vec<&str> = key.split(['.', '[', ']']).filter(|step| !step.is_empty()).collect();
    (1..=steps.len()).rev().find_map(|depth| {
        let error = Walk(&steps[..depth]).deserialize(serde_yaml::Deserializer::from_str(text)).err()?;
        Some(error.location()?.line())
    })
}

/// The line on which a key of the section `parent` stands for the second time.
pub fn line_of_repeat(text: &str, parent: &str, key: &str) -> Option<usize> {
    let first = line_of(text, &format!("{parent}.{key}"))?;
    let indent = |line: &str| line.find(key);
    let column = indent(text.lines().nth(first - 1)?);
    let again = text.lines().skip(first).position(|line| indent(line) == column && !line.trim_start().starts_with('#'));
    Some(again.map_or(first, |offset| first + offset + 1))
}

struct Walk<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Walk<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Walk<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a section")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let (name, rest) = self.0.split_first().ok_or_else(found)?;
        while let Some(wanted) = map.next_key_seed(Key { name, last: rest.is_empty() })? {
            if wanted { map.next_value_seed(Walk(rest))? } else { map.next_value::<IgnoredAny>().map(drop)? }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let (index, rest) = self.0.split_first().ok_or_else(found)?;
        for _ in 0..index.parse().unwrap_or(0) {
            items.next_element::<IgnoredAny>()?;
        }
        items.next_element_seed(Walk(rest))?;
        while items.next_element::<IgnoredAny>()?.is_some() {}
        Ok(())
    }
}

struct Key<'a> {
    name: &'a str,
    last: bool,
}

impl<'de> DeserializeSeed<'de> for Key<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Key<'_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<bool, E> {
        if key == self.name && self.last { Err(found()) } else { Ok(key == self.name) }
    }
}

fn found<E: de::Error>() -> E {
    E::custom("found")
}
