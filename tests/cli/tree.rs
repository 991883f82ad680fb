//! What the manual says about the repository is true.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::sandbox::Sandbox;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

pub fn files(pattern: &str) -> Vec<(PathBuf, String)> {
    let paths = glob::glob(&format!("{}/{pattern}", glob::Pattern::escape(ROOT))).unwrap().map(Result::unwrap);
    let files: Vec<_> = paths.map(|path| (path.clone(), read_to_string(path).unwrap())).collect();
    assert!(!files.is_empty(), "{pattern}");
    files
}

fn anchors(page: &str) -> Vec<String> {
    let anchor = |heading: &str| {
        heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    page.lines().filter(|line| line.starts_with('#')).map(|line| anchor(line.trim_start_matches('#'))).collect()
}

#[test]
fn every_link_leads_somewhere_and_the_readme_lists_every_page() {
    let (readme, pages) = (files("README.md"), files("docs/*.md"));
    let mut broken = Vec::new();
    for (path, text) in readme.iter().chain(&pages) {
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name("").join(file) };
            let has_anchor = || anchors(&read_to_string(&target).unwrap()).iter().any(|it| it == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", path.display()));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
    for (path, _) in &pages {
        let link = Path::new("docs").join(path.file_name().unwrap());
        assert!(readme[0].1.contains(&format!("]({})", link.display())), "{}", link.display());
    }
}

fn keys_in(schema: &Value) -> Vec<&String> {
    let own = schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys());
    own.chain(schema["$defs"].as_object().into_iter().flat_map(|sections| sections.values()).flat_map(keys_in))
        .collect()
}

#[test]
fn the_reference_names_every_key() {
    let printed = Sandbox::default().command("print schema").output().unwrap();
    let schema: Value = serde_json::from_slice(&printed.stdout).unwrap();
    let (page, mut keys) = (&files("docs/configuration.md")[0].1, keys_in(&schema));
    assert!(keys.len() > 100);
    keys.retain(|key| !page.contains(&format!("`{key}`")) && !page.contains(&format!(".{key}`")));
    assert_eq!(keys, [""; 0]);
}
