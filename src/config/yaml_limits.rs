//! Refusing YAML that is small on disk and would take the reader minutes or gigabytes.

use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, VariantAccess, Visitor};

const MOST_LEVELS: usize = 100;
/// Well above the levels, because a bracket in a comment or in quotation marks may be counted too.
const MOST_OPEN_BRACKETS: u32 = 1000;
const MOST_ALIASES: usize = 20_000;
/// These two count what an alias stands for, each time that it is used.
const MOST_VALUES: usize = 250_000;
const MOST_TEXT_MEBIBYTES: usize = 16;

/// Fails with the line and the limit. Any other mistake is left for the reader to name.
pub fn check(text: &str) -> Result<(), (Option<usize>, String)> {
    let line_at = |offset: usize| Some(memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1);
    if let Some(offset) = too_many_open_brackets(text) {
        return Err((line_at(offset), too_deep()));
    }
    let is_alias =
        |bytes: &[u8]| b" \t\n[{,".contains(&bytes[0]) && bytes[1] == b'*' && bytes[2].is_ascii_alphanumeric();
    if let Some((offset, _)) = text.as_bytes().windows(3).enumerate().filter(|(_, it)| is_alias(it)).nth(MOST_ALIASES) {
        return Err((line_at(offset + 1), format!("there are more than {MOST_ALIASES} aliases; use fewer")));
    }
    let mut size = Size::default();
    match Count(&mut size).deserialize(serde_yaml::Deserializer::from_str(text)) {
        Err(error) => match size.excess() {
            Some(message) => Err((error.location().map(|location| location.line()), message)),
            None if error.to_string() == "repetition limit exceeded" => {
                Err((None, "its aliases repeat more than 100 times as much as it holds; use fewer".into()))
            }
            None => Ok(()),
        },
        Ok(()) => Ok(()),
    }
}

fn too_deep() -> String {
    format!("lists and sections are nested more than {MOST_LEVELS} deep; check the brackets and the indentation")
}

/// Where a reading of the text between brackets can be.
#[derive(Clone, Copy, strum::VariantArray)]
enum Place {
    BeforeValue,
    InPlainText,
    AfterBlank,
    AfterColon,
    InAnchorOrTag,
    InSingleQuotes,
    InDoubleQuotes,
    AfterBackslash,
    InComment,
}

impl Place {
    fn after(self, byte: u8) -> Self {
        match (self, byte) {
            (Self::InDoubleQuotes, b'\\') => Self::AfterBackslash,
            (Self::InDoubleQuotes, b'"') | (Self::InSingleQuotes, b'\'') | (Self::InComment, b'\n' | b'\r') => {
                Self::BeforeValue
            }
            (Self::InDoubleQuotes | Self::InSingleQuotes | Self::InComment, _) => self,
            (Self::AfterBackslash, _) | (Self::BeforeValue, b'"') => Self::InDoubleQuotes,
            (Self::BeforeValue, b'\'') => Self::InSingleQuotes,
            (Self::BeforeValue | Self::AfterBlank, b'#') => Self::InComment,
            (_, b'[' | b']' | b'{' | b'}' | b',') | (Self::BeforeValue, b':' | b'?') => Self::BeforeValue,
            (Self::InPlainText | Self::AfterBlank, blank) if blank.is_ascii_whitespace() => Self::AfterBlank,
            (_, blank) if blank.is_ascii_whitespace() => Self::BeforeValue,
            (Self::BeforeValue, b'&' | b'!') | (Self::InAnchorOrTag, _) => Self::InAnchorOrTag,
            (_, b':') => Self::AfterColon,
            _ => Self::InPlainText,
        }
    }
}

/// The reader scans the whole text before it looks at the depth, in a time that grows with its square.
/// Which bracket really opens a list is not known here, so a reading starts at each, and the deepest
/// in each place is followed.
fn too_many_open_brackets(text: &str) -> Option<usize> {
    const PLACES: &[Place] = <Place as strum::VariantArray>::VARIANTS;
    let mut depths = [0; PLACES.len()];
    text.bytes().position(|byte| {
        let opens = matches!(byte, b'[' | b'{');
        let mut next = [0; PLACES.len()];
        next[Place::BeforeValue as usize] = u32::from(opens);
        for (place, depth) in PLACES.iter().zip(depths).filter(|(_, depth)| *depth > 0) {
            let place = place.after(byte);
            let depth = match place {
                Place::BeforeValue if opens => depth + 1,
                Place::BeforeValue if matches!(byte, b']' | b'}') => depth - 1,
                _ => depth,
            };
            next[place as usize] = depth.max(next[place as usize]);
        }
        depths = next;
        depths[Place::BeforeValue as usize] > MOST_OPEN_BRACKETS
    })
}

#[derive(Default)]
struct Size {
    level: usize,
    values: usize,
    bytes: usize,
}

impl Size {
    fn excess(&self) -> Option<String> {
        let limit = match self {
            Self { level, .. } if *level > MOST_LEVELS => return Some(too_deep()),
            Self { values, .. } if *values > MOST_VALUES => format!("{MOST_VALUES} keys and values"),
            Self { bytes, .. } if *bytes > MOST_TEXT_MEBIBYTES << 20 => format!("{MOST_TEXT_MEBIBYTES} MiB of text"),
            _ => return None,
        };
        Some(format!("it holds more than {limit}, counting what its aliases stand for; shorten it"))
    }
}

/// Walks every value and keeps none.
struct Count<'a>(&'a mut Size);

impl<'de> DeserializeSeed<'de> for Count<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        (self.0.level, self.0.values) = (self.0.level + 1, self.0.values + 1);
        if self.0.excess().is_some() {
            return Err(de::Error::custom("past a limit"));
        }
        deserializer.deserialize_any(Count(self.0))?;
        self.0.level -= 1;
        Ok(())
    }
}

macro_rules! pass_over {
    ($($visit:ident($($type:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $type)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Count<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    pass_over!(visit_bool(bool), visit_f64(f64), visit_unit(), visit_none());
    pass_over!(visit_i64(i64), visit_u64(u64), visit_i128(i128), visit_u128(u128));

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.0.bytes += text.len();
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Count(self.0))?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while map.next_key_seed(Count(self.0))?.is_some() {
            map.next_value_seed(Count(self.0))?;
        }
        Ok(())
    }

    fn visit_enum<A: EnumAccess<'de>>(self, tagged: A) -> Result<(), A::Error> {
        tagged.variant_seed(Count(self.0))?.1.newtype_variant_seed(self)
    }
}
