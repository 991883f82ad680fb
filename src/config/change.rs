//! A configuration with one key changed, as by `--set KEY=VALUE`.

use itertools::Itertools;
use serde_yaml::Value;

use super::{Config, ConfigError, load, validate, yaml_limits};

impl Config {
    /// `assignment` is like `scale_down.idle_after=5m`, `pools[0].max_nodes=20` or `pools.gpu.max_nodes=2`.
    /// Keys that are never serialised, such as the site's commands, are lost.
    pub fn with(&self, assignment: &str) -> Result<Self, ConfigError> {
        let fault = |message: String| ConfigError(format!("--set {assignment}: {message}"));
        let (key, value) = assignment.split_once('=').ok_or_else(|| fault("write it as KEY=VALUE".into()))?;
        let mut tree = serde_yaml::to_value(self).map_err(|error| fault(error.to_string()))?;
        let mut place = &mut tree;
        for step in key.trim().split(['.', '[', ']']).filter(|step| !step.is_empty()) {
            place = child(place, step).ok_or_else(|| fault(format!("there is no `{step}` in that section")))?;
        }
        yaml_limits::check(value).map_err(|(_, message)| fault(message))?;
        *place = serde_yaml::from_str(value).map_err(|error| fault(error.to_string()))?;
        let text = serde_yaml::to_string(&tree).map_err(|error| fault(error.to_string()))?;
        let config = serde_yaml::from_str(&text).map_err(|error| fault(load::reword(&error, &text).1))?;
        let faults = validate::faults(&config).iter().map(|it| format!("{}: {}", it.key, it.message)).join("\n");
        if faults.is_empty() { Ok(config) } else { Err(fault(faults)) }
    }
}

/// An entry of a list goes by its position or its name.
fn child<'v>(parent: &'v mut Value, step: &str) -> Option<&'v mut Value> {
    match parent {
        Value::Sequence(list) => match step.parse::<usize>() {
            Ok(position) => list.get_mut(position),
            Err(_) => list.iter_mut().find(|entry| entry["name"] == *step),
        },
        Value::Mapping(_) | Value::Null => Some(&mut parent[step]),
        _ => None,
    }
}
