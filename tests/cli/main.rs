//! Black-box tests of the real binary that need no root, scheduler or cloud.

mod first_contact;
pub mod sandbox;
#[cfg(feature = "ec2")]
mod service;
mod usage;
