//! What is launched, within every cap?

pub mod caps;
pub mod offerings;
pub mod packing;
pub mod purchase;
