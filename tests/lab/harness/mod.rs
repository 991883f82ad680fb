//! Drives `tests/lab/lab` and the gridtide binary from a test.

mod cloud;
mod config;
mod dialect;
mod gridtide;
mod jobs;
mod lab;
mod nodes;
mod page;
mod process;
pub mod slurm_conf;
mod tofu;

pub use cloud::Instance;
pub use gridtide::{BINARY, command_line};
pub use jobs::Job;
pub use lab::{Lab, Scheduler};
pub use nodes::{Node, each, short_name};
pub use page::block;
pub use process::{Process, shell_wait, stdout_of, wait_until};
pub use tofu::TOFU;
