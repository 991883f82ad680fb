//! Drives `tests/lab/lab` and the gridtide binary from a test.

mod cloud;
mod gridtide;
mod lab;
mod process;

pub use cloud::Instance;
pub use lab::Lab;
pub use process::{Process, stdout_of, wait_until};
