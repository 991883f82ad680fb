//! What do we have, whose is it, and what does it cost?

mod fleet;
mod host_use;
mod identity;
mod launches;
mod listings;
mod node;
mod spend;
mod standbys;
mod survey;
mod suspect_view;

pub use self::fleet::{Booting, Fleet, Node};
pub use self::host_use::HostUse;
pub use self::identity::{Identity, identify};
pub use self::listings::reconcile_listings;
pub use self::spend::{accrue, remembered_spend};
pub use self::standbys::follow_standbys;
pub use self::survey::survey;
pub use self::suspect_view::suspect_view;
