//! What is broken, and what may not be launched for now?

pub mod backoff;
pub mod black_holes;
pub mod pool_changes;
pub mod pools;
