//! Black-box tests of the real binary that need no root, scheduler or cloud.

pub mod sandbox;
mod usage;
