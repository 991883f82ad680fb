use super::*;
use crate::model::Span;

const SMALLEST: &str = "\
cluster: lab
scheduler:
  kind: gridengine
cloud:
  region: us-east-1
pools:
  - name: general
    queues: [all.q]
    max_nodes: 10
    image: ami-0123
    instance_types:
      - name: m7i.xlarge
";

fn refusal(text: &str) -> String {
    Config::parse(text, Path::new("f")).unwrap_err().to_string()
}

fn saved(files: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let directory = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    Config::load(&directory.path().join(files[0].0))
}

#[test]
fn the_example_loads() {
    let config = Config::load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("config.example.yaml")).unwrap();
    assert_eq!(config.interval, Span::seconds(10));
    assert!(config.pools[0].user_data_template.is_some());
}

#[test]
fn files_saved_on_windows_load() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let config = windows(&format!("---\n{SMALLEST}    user_data: boot.sh\n    vars: {{ word: a b }}\n"));
    let template = windows("#!/bin/sh\necho {{ vars.word | quote }} {{ pool }} ${#PATH}\n");
    let config = saved(&[("gridtide.yaml", &config), ("boot.sh", &template)]).unwrap();
    let user_data = config.pools[0].render_user_data(&Default::default()).unwrap();
    assert_eq!(user_data.unwrap(), "#!/bin/sh\necho 'a b' general ${#PATH}\n");
}

#[test]
fn a_template_that_lacks_a_variable_is_refused() {
    let config = format!("{SMALLEST}    user_data: boot.sh\n");
    let error = saved(&[("gridtide.yaml", &config), ("boot.sh", "{{ vars.head | quote }}")]).unwrap_err().to_string();
    assert!(error.contains("line 13: pools[0].user_data: undefined value"), "{error}");
}

#[test]
fn a_refusal_has_the_key_the_line_and_the_mend() {
    let cases = [
        ("    max_node: 3\n", "f, line 13: pools[0]: unknown key `max_node`; did you mean `max_nodes`?"),
        ("    max_nodes: 3\n", "f, line 13: pools[0]: the key `max_nodes` is repeated; keep only one"),
        ("cluster: other\n", "f, line 13: the key `cluster` is repeated; keep only one"),
        ("    tags:\n      a: x\n      a: y\n", "f, line 15: pools[0].tags: the key `a` is repeated; keep only one"),
        ("interval:\u{a0}5s\n", "f, line 13: there is a no-break space; type a plain one in its place"),
        ("interval: soon\n", "f, line 13: interval: `soon` is not a duration; write it like 90s, 5m or 1h 30m"),
        (
            "    min_nodes: 11\n",
            "f, line 13: pools[0].min_nodes: 11 is more than max_nodes (10); lower it or raise max_nodes",
        ),
        ("        price: .nan\n", "f, line 13: pools[0].instance_types[0].price: write a number, 0 or more"),
        (
            "budget: { per_hour: 5 }\n",
            "f, line 12: pools[0].instance_types[0].price: it is missing, but a budget in money needs every price; add it",
        ),
    ];
    for (addition, expected) in cases {
        assert_eq!(refusal(&format!("{SMALLEST}{addition}")), expected);
    }
}

#[test]
fn no_mangled_file_panics() {
    let mut rng = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..3000 {
        let mut text = SMALLEST.to_owned();
        let at = rng.usize(..text.len());
        let junk = ["", ":", "\t", "[", "{", "\n", "-", "&a ", "*a", "\"", "é", "\ncluster: x\n", "? ", "!"];
        text.replace_range(at..(at + rng.usize(..9)).min(text.len()), rng.choice(junk).unwrap());
        refused += usize::from(Config::parse(&text, Path::new("f")).is_err());
    }
    assert!(refused > 1000);
}
