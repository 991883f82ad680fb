//! Which waiting work fits where, and which needs a new node?

pub mod cores;
pub mod demand;
pub mod eligibility;
pub mod fit;
pub mod kinds;
pub mod limits;
pub mod stalls;
pub mod supply;
pub mod windows;
