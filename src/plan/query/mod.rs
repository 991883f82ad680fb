//! What does a person or a grid want to know?

pub mod capacity;
pub mod explain;
pub mod summary;
pub mod wake;
