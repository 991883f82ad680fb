//! What stays, closes or goes, and why?

mod deadlock;
mod dependents;
mod lifecycle;
mod predecessors;
mod rollout;
mod second_read;
mod standbys;
mod stuck_jobs;
mod unseen_jobs;
mod windows;

pub use self::deadlock::report_deadlocks;
pub use self::dependents::{Dependents, DependentsIndex};
pub use self::lifecycle::{Situation, advance};
pub use self::predecessors::{note_dependencies, restore_predecessors};
pub use self::rollout::roll_out;
pub use self::second_read::SecondRead;
pub use self::standbys::Standbys;
pub use self::stuck_jobs::report_stuck_jobs;
