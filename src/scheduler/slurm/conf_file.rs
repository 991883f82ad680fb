//! The partitions and node sets as slurm.conf spells them, which `scontrol` does not show.

use std::path::Path;

use itertools::Itertools;

use crate::head::Head;

/// Far more than any site's, and an end to files that include each other.
const MOST_FILES: usize = 64;
const LONGEST_FILE: u64 = 16 << 20;

/// One line without its comment, as words.
#[derive(Debug, Clone, PartialEq)]
pub struct Line(Vec<String>);

impl Line {
    pub fn get(&self, key: &str) -> Option<&str> {
        let pairs = self.0.iter().filter_map(|word| word.split_once('='));
        pairs.filter(|(own, _)| own.eq_ignore_ascii_case(key)).map(|(_, value)| value.trim_matches('"')).next_back()
    }

    pub fn set(&mut self, key: &str, value: &str) {
        let is_it = |word: &String| word.split_once('=').is_some_and(|(own, _)| own.eq_ignore_ascii_case(key));
        let place = self.0.iter().position(is_it).unwrap_or(self.0.len());
        self.0.retain(|word| !is_it(word));
        self.0.insert(place, format!("{key}={}", if value.is_empty() { "\"\"" } else { value }));
    }

    pub fn text(&self) -> String {
        self.0.join(" ")
    }

    fn defines(&self, kind: &str) -> Option<&str> {
        self.0.first()?.split_once('=').filter(|(key, _)| key.eq_ignore_ascii_case(kind)).map(|(_, name)| name)
    }
}

#[derive(Debug, Default)]
pub struct ConfFile(Vec<Line>);

impl ConfFile {
    /// With the files that it includes. What this machine cannot read, as at a configless site, is left out.
    pub fn read(head: &dyn Head, path: &Path) -> Self {
        let (mut lines, mut paths) = (Vec::new(), vec![path.to_owned()]);
        for _ in 0..MOST_FILES {
            let Some(next) = paths.pop() else { break };
            let Ok(Some(file)) = head.read_part(&next, 0, LONGEST_FILE) else { continue };
            for line in Self::parse(&String::from_utf8_lossy(&file.bytes)).0 {
                match &line.0[..] {
                    [word, name] if word.eq_ignore_ascii_case("include") => paths.push(path.with_file_name(name)),
                    _ => lines.push(line),
                }
            }
        }
        Self(lines)
    }

    pub fn parse(text: &str) -> Self {
        let bare = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim_end()).join("\n");
        let words = |line: &str| Line(line.split_whitespace().map(String::from).collect());
        Self(bare.replace("\\\n", "").lines().map(words).collect())
    }

    fn find(&self, kind: &str, name: &str) -> Option<&Line> {
        self.0.iter().find(|line| line.defines(kind) == Some(name))
    }

    pub fn partition(&self, name: &str) -> Option<&Line> {
        self.find("PartitionName", name)
    }

    /// The comma-separated parts of a partition's `Nodes`.
    pub fn nodes_of(&self, partition: &str) -> Option<Vec<&str>> {
        let nodes = self.partition(partition)?.get("Nodes").or_else(|| self.partition("DEFAULT")?.get("Nodes"));
        Some(nodes.unwrap_or_default().split(',').filter(|part| !part.is_empty()).collect())
    }

    pub fn has_node_set(&self, name: &str) -> bool {
        self.find("NodeSet", name).is_some()
    }

    /// Whether a part of `Nodes` stands for every node with these features.
    pub fn covers(&self, part: &str, features: &[&str]) -> bool {
        let selected = self.find("NodeSet", part).and_then(|set| set.get("Feature"));
        let holds = |any: &str| any.split('|').any(|all| all.split('&').all(|feature| features.contains(&feature)));
        part.eq_ignore_ascii_case("ALL") || selected.is_some_and(holds)
    }

    pub fn static_nodes(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|line| line.defines("NodeName")).filter(|name| *name != "DEFAULT")
    }
}
