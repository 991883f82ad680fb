//! Rendering a pool's user data from its template.

use anyhow::{Result, anyhow, ensure};
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, context, value::Serde};

use super::Pool;

/// EC2's limit, before base64.
const MOST_BYTES: usize = 16 * 1024;

impl Pool {
    /// `node` holds the template's variables beside `pool` and `vars`.
    pub fn render_user_data(&self, node: &NodeFacts<'_>) -> Result<Option<String>> {
        let Some(template) = &self.user_data_template else { return Ok(None) };
        let mut environment = Environment::new();
        environment.set_undefined_behavior(UndefinedBehavior::Strict);
        // `${#name}` is common in shell scripts, and would open a comment.
        let syntax = minijinja::syntax::SyntaxConfig::builder()
            .comment_delimiters("{##", "##}")
            .keep_trailing_newline(true)
            .build()?;
        environment.set_syntax(syntax);
        environment.add_filter("quote", quote);
        let variables = context! { pool => self.name.as_str(), vars => Serde(&self.vars), ..Serde(node) };
        // The error's long form quotes the template and its variables, which may hold secrets.
        let text =
            environment.render_named_str("user_data", template, variables).map_err(|error| anyhow!("{error}"))?;
        ensure!(text.len() <= MOST_BYTES, "it comes to {} bytes, and EC2 takes {MOST_BYTES}; shorten it", text.len());
        Ok(Some(text))
    }
}

#[derive(Debug, Default, serde::Serialize)]
pub struct NodeFacts<'a> {
    pub cluster: &'a str,
    pub installation: &'a str,
    pub instance_type: &'a str,
    pub slots: u32,
    pub memory_mib: u64,
    pub gpus: u32,
    pub resources: std::collections::BTreeMap<&'a str, &'a str>,
}

impl<'a> NodeFacts<'a> {
    pub fn new(cluster: &'a str, installation: &'a str, shape: &'a crate::model::Shape) -> Self {
        Self {
            cluster,
            installation,
            instance_type: &shape.instance_type,
            slots: shape.slots,
            memory_mib: shape.job_memory_bytes >> 20,
            gpus: shape.hardware.gpus,
            resources: shape.resources.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect(),
        }
    }
}

fn quote(value: String) -> Result<String, Error> {
    let quoted =
        shlex::try_quote(&value).map_err(|error| Error::new(ErrorKind::InvalidOperation, error.to_string()))?;
    Ok(quoted.into_owned())
}
