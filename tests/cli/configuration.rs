//! The configuration file, as every command meets it.

use crate::sandbox::{CONFIG, Sandbox};

#[test]
fn a_mistake_is_refused_with_its_line_its_key_and_the_fix() {
    let mistakes = [
        ("    max_node: 3", "pools[0]: unknown key `max_node`; did you mean `max_nodes`?"),
        ("    max_nodes: 3", "pools[0]: the key `max_nodes` is repeated; keep only one"),
        ("interval: soon", "interval: `soon` is not a duration; write it like 90s"),
        ("    memory_reserve: lots", "pools[0].memory_reserve: `lots` is not a size"),
        ("    min_nodes: 5", "pools[0].min_nodes: 5 is more than max_nodes (4); lower it"),
    ];
    let sandbox = Sandbox::default();
    for (line, refusal) in mistakes {
        sandbox.write("gridtide.yaml", format!("{CONFIG}{line}\n"));
        for command in ["plan", "status", "run", "teardown --yes"] {
            let said = sandbox.fails(2, command);
            assert!(said.contains(&format!("gridtide.yaml, line 14: {refusal}")), "{command}: {said}");
        }
    }
    assert!(!sandbox.path("state").exists());
}

#[test]
fn a_file_saved_on_windows_loads() {
    let sandbox = Sandbox::default();
    let text = format!("{CONFIG}    memory_reserve: 2G \ninterval: 90s\n");
    sandbox.write("gridtide.yaml", format!("\u{feff}{}", text.replace('\n', "\r\n")));
    assert!(sandbox.succeeds("pause general").contains("in pool general"));
    assert!(sandbox.path("state/wishes").is_dir());
}
