//! What has an administrator asked for?

pub mod operator_requests;
pub mod pace;
pub mod trial;
