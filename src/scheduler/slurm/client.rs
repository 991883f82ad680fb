//! Slurm's commands, made to answer alike whatever the caller's environment holds.

use std::sync::Arc;

use anyhow::Result;

use super::node::Node;
use crate::head::{Command, Head};
use crate::model::Span;
use crate::scheduler::batch::{Limits, Refusal};

/// Keeps an argument below the kernel's limit of 128 KiB, as a node's name has at most 64 bytes.
const NAMES_PER_COMMAND: usize = 1000;
/// How scontrol fails whichever nodes it names.
const GENERAL_FAILURES: [&str; 5] =
    ["Unable to contact", "timed out", "Zero Bytes", "Invalid user id", "permission denied"];

/// Each of these silently filters, multiplies or reformats the rows, or sends the command to another cluster.
const MEDDLING_VARIABLES: &str = "SQUEUE_ACCOUNT SQUEUE_ARRAY SQUEUE_ARRAY_UNIQUE SQUEUE_FEDERATION SQUEUE_FORMAT \
    SQUEUE_FORMAT2 SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_PRIORITY SQUEUE_QOS SQUEUE_SIB SQUEUE_SIBLING \
    SQUEUE_SORT SQUEUE_STATES SQUEUE_USERS SCONTROL_FEDERATION SCONTROL_SIB SCONTROL_SIBLING SLURM_CLUSTERS \
    SBATCH_CLUSTERS SLURM_TOPO_LEN SCANCEL_ACCOUNT SCANCEL_INTERACTIVE SCANCEL_NAME SCANCEL_PARTITION SCANCEL_QOS \
    SCANCEL_STATE SCANCEL_USER SCANCEL_WCKEY";

pub fn without_meddling(command: Command) -> Command {
    MEDDLING_VARIABLES.split(' ').fold(command, Command::without_env)
}

#[derive(Clone)]
pub struct Client {
    pub head: Arc<dyn Head>,
    pub timeout: Span,
}

impl Client {
    pub fn command(&self, program: &str) -> Command {
        without_meddling(
            Command::new(program, self.timeout).env("SLURM_TIME_FORMAT", "%s").env("SLURM_BITSTR_LEN", "0"),
        )
    }

    pub fn text(&self, program: &str, args: &[&str]) -> Result<String> {
        self.command(program).args(args).text(&*self.head)
    }

    /// Everything of one kind, such as `node`, a line each. Slurm says so when there is none.
    pub fn show(&self, what: &str) -> Result<String> {
        let text = self.text("scontrol", &["--all", "--future", "--details", "--oneliner", "show", what])?;
        anyhow::ensure!(text.ends_with('\n'), "the answer to `scontrol show {what}` is empty or cut short");
        Ok(text)
    }

    pub fn limits(&self) -> Limits {
        Limits::new(NAMES_PER_COMMAND, self.timeout)
    }

    /// Runs `scontrol` for some nodes or jobs. A complaint in one of the words `harmless` is no failure.
    pub fn change(&self, args: &[&str], harmless: &[&str]) -> Result<()> {
        let command = self.command("scontrol").args(args);
        Refusal::judge(&command, &command.output(&*self.head)?, harmless, &GENERAL_FAILURES)
    }

    /// Runs `scontrol`, for which a refusal in the words `harmless` is as good as success.
    pub fn scontrol_unless(&self, args: &[&str], harmless: &[&str]) -> Result<Option<String>> {
        self.command("scontrol").args(args).text_unless(&*self.head, harmless)
    }

    pub fn update_node(&self, name: &str, settings: &[&str]) -> Result<()> {
        self.change(&[&["update", &format!("NodeName={name}")], settings].concat(), &[])
    }

    /// In the order of slurmctld's table.
    pub fn nodes(&self) -> Result<Vec<Node>> {
        Node::parse_all(&self.show("node")?)
    }
}
