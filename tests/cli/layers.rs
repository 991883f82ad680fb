//! The source is layered as `docs/architecture.md` says.

use std::collections::BTreeSet;
use std::path::Path;

use crate::tree::{ROOT, files};

/// The folders in the first column of the table under a heading.
fn listed_folders(heading: &str) -> Vec<String> {
    let page = &files("docs/architecture.md")[0].1;
    let section = page.split_once(heading).unwrap().1.split("\n## ").next().unwrap();
    section.lines().filter_map(|line| Some(line.strip_prefix("| `")?.split_once("/` |")?.0.to_owned())).collect()
}

#[test]
fn imports_point_down_the_list_of_folders() {
    let folders = listed_folders("## The source");
    assert_eq!(folders.len(), files("src/*/mod.rs").len());
    for (level, folder) in folders.iter().enumerate() {
        for (path, text) in files(&format!("src/{folder}/**/*.rs")) {
            let product = text.split("\nmod tests {").next().unwrap();
            let paths = product.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
                Some(group) => group.split('}').next().unwrap().split(',').collect(),
                None => vec![rest],
            });
            let used = paths.map(|path| path.trim().split(|letter: char| !letter.is_alphanumeric()).next().unwrap());
            let above: Vec<&str> = used.filter(|module| folders[..level].iter().any(|it| it == module)).collect();
            let is_test = path.strip_prefix(ROOT).unwrap().iter().any(|part| part == "tests" || part == "tests.rs");
            assert!(above.is_empty() || is_test, "{} uses {above:?}", path.display());
        }
    }
}

/// Two files or folders in one folder of `src/plan`, of which the first uses the second.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Import {
    from: String,
    to: String,
}

/// Each path that follows `start` in the text, with a `{group}` taken apart.
fn paths_after<'t>(text: &'t str, start: &str) -> Vec<Vec<&'t str>> {
    let is_path = |letter: char| letter.is_alphanumeric() || "_:".contains(letter);
    let whole = text.match_indices(start).filter(|(at, _)| !text[..*at].ends_with(is_path));
    let paths = whole.flat_map(|(at, _)| {
        let rest = &text[at..];
        let (stem, after) = rest.split_at(rest.find(|letter| !is_path(letter)).unwrap());
        let group = after.strip_prefix('{').map_or("", |group| group.split('}').next().unwrap());
        group.split(',').map(move |leaf| stem.split("::").chain(leaf.trim().split("::")).collect())
    });
    paths.collect()
}

fn imports_inside_the_planner() -> BTreeSet<Import> {
    let (root, mut imports) = (Path::new(ROOT).join("src/plan"), BTreeSet::new());
    for (path, text) in files("src/plan/**/*.rs") {
        let name = path.strip_prefix(&root).unwrap().with_extension("");
        let own: Vec<&str> = name.to_str().unwrap().split('/').filter(|part| *part != "mod").collect();
        let product = text.split("\nmod tests {").next().filter(|_| !own.contains(&"tests")).unwrap_or_default();
        let absolute = paths_after(product, "crate::plan::").into_iter().map(|path| path[2..].to_vec());
        let relative = paths_after(product, "super::").into_iter().map(|path| {
            let ups = path.iter().take_while(|part| **part == "super").count();
            [&own[..own.len() - ups], &path[ups..]].concat()
        });
        for used in absolute.chain(relative) {
            let Some(depth) = own.iter().zip(&used).position(|(ours, theirs)| ours != theirs) else { continue };
            let (from, to) = (own[..=depth].join("/"), used[..=depth].join("/"));
            if root.join(&to).is_dir() || root.join(&to).with_extension("rs").exists() {
                imports.insert(Import { from, to });
            }
        }
    }
    imports
}

#[test]
fn no_modules_of_the_planner_use_each_other_in_a_circle() {
    let mut imports = imports_inside_the_planner();
    assert!(imports.contains(&Import { from: "matching/supply".into(), to: "matching/fit".into() }), "{imports:?}");
    // An import of something that itself imports nothing is part of no circle.
    while let Some(leaf) = imports.iter().find(|it| imports.iter().all(|next| next.from != it.to)).cloned() {
        imports.remove(&leaf);
    }
    assert_eq!(imports, BTreeSet::new());
}

#[test]
fn a_phase_of_the_planner_uses_only_earlier_ones() {
    let phases = listed_folders("## The planner");
    assert_eq!(phases.len(), files("src/plan/*/mod.rs").len() - 1, "all but the tests are listed");
    let place = |name: &String| phases.iter().position(|phase| phase == name);
    let mut imports = imports_inside_the_planner();
    imports.retain(|it| !it.to.contains('/') && place(&it.to) > place(&it.from));
    assert_eq!(imports, BTreeSet::new());
}

/// The configuration lies below `scheduler/`, so its validation cannot ask a dialect which keys it takes.
#[test]
fn schedulers_are_told_apart_in_one_place() {
    let names_a_variant = |rest: &str| rest.starts_with(|next: char| next.is_uppercase() || "*{".contains(next));
    let mut places = Vec::new();
    for (path, text) in files("src/**/*.rs") {
        let path = path.strip_prefix(ROOT).unwrap();
        let is_test = path.iter().any(|part| part == "tests" || part == "tests.rs");
        let product = text.split("\nmod tests {").next().unwrap();
        if !is_test && product.split("SchedulerKind::").skip(1).any(names_a_variant) {
            places.push(path.display().to_string());
        }
    }
    assert_eq!(places, ["src/config/validate.rs", "src/scheduler/dialect.rs"]);
}
