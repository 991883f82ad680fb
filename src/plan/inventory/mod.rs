//! What do we have, whose is it, and what does it cost?

pub mod calibration;
pub mod clock;
pub mod fleet;
pub mod identity;
pub mod orphans;
pub mod spend;
