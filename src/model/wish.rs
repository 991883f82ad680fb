//! What an administrator has asked for. Wishes are kept apart from the state, and outlive it.

use serde::{Deserialize, Serialize};

use super::{InstanceId, Name, Time};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Wish {
    #[serde(flatten)]
    pub kind: WishKind,
    pub by: Name,
    pub why: Option<Name>,
    pub at: Time,
}

/// Wishes about a node name its instance, because host names get reused. A pool of `None` is all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "wish", rename_all = "snake_case")]
pub enum WishKind {
    Pin {
        instance: InstanceId,
    },
    Drain {
        instance: InstanceId,
    },
    /// Remove it although jobs are listed on it, provided that it is unreachable.
    ForceRemove {
        instance: InstanceId,
    },
    /// End a quarantine that began before this wish.
    Release {
        host: Name,
    },
    PauseLaunches {
        pool: Option<Name>,
    },
    PauseRemovals {
        pool: Option<Name>,
    },
    /// Launch one node for a test, and keep it meanwhile.
    Trial {
        pool: Name,
        instance_type: Name,
    },
    /// Clear the halts and back-offs that began before this wish.
    Resume {
        pool: Option<Name>,
    },
}

impl Wish {
    /// Who asked, and why.
    pub fn signature(&self) -> Name {
        match &self.why {
            Some(why) => format!("{}: {why}", self.by).into(),
            None => self.by.clone(),
        }
    }
}
