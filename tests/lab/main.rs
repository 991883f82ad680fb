//! Tests of the real binary against a real scheduler and moto. See `docs/testing.md`.

mod gridengine;
mod deploy;
mod first_contact;
pub mod harness;
mod site;
mod slurm;
mod smoke;
mod stories;
mod ssh;
