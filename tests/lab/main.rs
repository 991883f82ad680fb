//! Tests of the real binary against a real scheduler and moto. See `docs/testing.md`.

pub mod harness;
mod smoke;
