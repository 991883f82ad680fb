//! What stays, closes or goes, and why?

pub mod holds;
pub mod lifecycle;
pub mod rollout;
pub mod unseen_jobs;
