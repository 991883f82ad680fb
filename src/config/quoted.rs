//! Numbers and booleans in quotation marks, as templating tools write them: `haste: "3"`.

use std::fmt;
use std::marker::PhantomData;

use schemars::Schema;
use serde::de::{self, DeserializeOwned, Deserializer};
use serde_yaml::Value;

/// The `deserialize_with` of every key that holds a number or a boolean.
pub fn maybe_quoted<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<T, D::Error> {
    deserializer.deserialize_any(Scalar(PhantomData))
}

/// Converts inside a visitor, because only then does the YAML reader name the key and the line.
struct Scalar<T>(PhantomData<T>);

impl<T: DeserializeOwned> Scalar<T> {
    fn read<E: de::Error>(value: impl Into<Value>) -> Result<T, E> {
        T::deserialize(value.into()).map_err(E::custom)
    }
}

impl<T: DeserializeOwned> de::Visitor<'_> for Scalar<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if T::deserialize(Value::Bool(true)).is_ok() { "a boolean" } else { "a number" })
    }

    fn visit_unit<E: de::Error>(self) -> Result<T, E> {
        Self::read(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        Self::read(value)
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        Self::read(number)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        Self::read(number)
    }

    /// Tools that have only one kind of number write 3 as `3.0`.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        let whole = number as i64;
        if whole as f64 == number { Self::read(whole) } else { Self::read(number) }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        let read: Option<Result<T, E>> = match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Some(Self::read(true)),
            "false" | "no" | "off" => Some(Self::read(false)),
            number => number.parse().ok().filter(|number: &f64| number.is_finite()).map(|it| self.visit_f64(it)),
        };
        // The refusal quotes what was written, not what it was taken for.
        read.and_then(Result::ok).map_or_else(|| Self::read(text), Ok)
    }
}

/// Lets the schema of a number or a boolean take the strings that [`maybe_quoted`] does.
pub fn allow_in_schema(schema: &mut Schema) {
    let mut types = match schema.get("type") {
        Some(serde_json::Value::Array(types)) => types.clone(),
        one => Vec::from_iter(one.cloned()),
    };
    let is = |name: &str| types.iter().any(|kind| kind == name);
    let bound = |name: &str| schema.get(name).and_then(serde_json::Value::as_u64);
    let pattern = match (bound("minimum"), bound("maximum")) {
        _ if is("string") => return,
        (Some(least), Some(most @ ..=9)) if is("integer") => format!(r"^\+?[{least}-{most}](\.0*)?$"),
        (Some(_), _) if is("integer") => r"^\+?[0-9]+(\.0*)?$".into(),
        _ if is("integer") => r"^[-+]?[0-9]+(\.0*)?$".into(),
        _ if is("number") => r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$".into(),
        _ if is("boolean") => "^([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)$".into(),
        _ => return,
    };
    types.push("string".into());
    schema.insert("type".into(), types.into());
    schema.insert("pattern".into(), pattern.into());
}
