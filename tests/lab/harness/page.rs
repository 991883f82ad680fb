//! The how-to pages of `docs/`, so that tests follow them as they are written.

use super::Lab;

/// The `nth` fenced block in `language` after the heading, counting from 0.
#[track_caller]
pub fn block(page: &str, heading: &str, language: &str, nth: usize) -> String {
    let text = std::fs::read_to_string(format!("{}/docs/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let (_, after) = text.split_once(&format!("# {heading}\n")).expect("the page has that heading");
    let start = after.split(&format!("```{language}\n")).nth(nth + 1).expect("the page has that block");
    start.split("```").next().unwrap().to_owned()
}

impl Lab {
    /// Runs a page's commands on the head, where `systemctl reload` signals the holder of the lock.
    #[track_caller]
    pub fn follow(&self, commands: &str) -> String {
        self.run(&format!(
            r#"gridtide() {{ '{}' -c "$LAB_DIR/gridtide.yaml" "$@"; }}
            systemctl() {{ [ "$1" = reload ] && kill -HUP "$(grep -oP 'process \K\d+' "$LAB_DIR/state/lock")"; }}
            {commands}"#,
            env!("CARGO_BIN_EXE_gridtide")
        ))
    }

    /// Puts a page's lines in place of the lab's partition, and restarts the controller.
    pub fn follow_slurm_conf(&self, lines: &str) {
        self.run(&format!(
            "sed -i /^PartitionName=/d /etc/slurm/slurm.conf; cat >>/etc/slurm/slurm.conf <<'END'\n{lines}END"
        ));
        self.control("master stop");
        self.control("master start");
    }
}
