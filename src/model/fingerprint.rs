//! What a node was launched from, and how that can be out of date.

use serde::{Deserialize, Serialize};

/// Digests, so that one tag holds them and no user data is given away.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchFingerprint {
    pub image: u32,
    /// With its version. `None` if the cloud did not say which that is.
    pub template: Option<u32>,
    pub user_data: u32,
}

impl LaunchFingerprint {
    /// What is not known is no difference.
    pub fn differs_from(self, other: Self) -> Option<Staleness> {
        if self.image != other.image {
            Some(Staleness::Image)
        } else if !self.boots_like(other) {
            Some(Staleness::Template)
        } else {
            (self.user_data != other.user_data).then_some(Staleness::UserData)
        }
    }

    pub fn has_image_of(self, other: Self) -> bool {
        self.image == other.image
    }

    /// Like [`boots_like`](Self::boots_like), but what is not known differs from what is.
    pub fn has_base_of(self, other: Self) -> bool {
        self.has_image_of(other) && self.template == other.template
    }

    /// User data is left out, because it differs from shape to shape.
    pub fn boots_like(self, other: Self) -> bool {
        self.image == other.image && self.template.zip(other.template).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, displaydoc::Display)]
#[serde(rename_all = "snake_case")]
pub enum Staleness {
    /// its image is out of date
    Image,
    /// its launch template is out of date
    Template,
    /// its user data is out of date
    UserData,
    /// it is older than the pool's max_age
    Age,
    /// its instance type has been removed from the pool
    TypeRemoved,
    /// its pool has been removed from the configuration
    PoolDeleted,
}
