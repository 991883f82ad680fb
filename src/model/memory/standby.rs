//! What is remembered of an instance from the time that it is to become a standby. Its tags say the same, but late.

use serde::{Deserialize, Serialize};

use crate::model::{JobId, Name, Span, Time};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StandbyRecord {
    pub phase: StandbyPhase,
    /// The cloud gives an instance a new launch time at each start. This is the latest that is known.
    pub launched: Time,
    /// When it was last told to stop or to start. A repeat counts only if it is the first start that is accepted.
    pub since: Time,
    /// A call that may still take effect.
    pub unanswered: Option<PowerCall>,
    /// The latest call, or the latest change that the cloud showed.
    pub changed: Time,
    /// Since then. Summed tick by tick, so that a jump of the clock cannot end a wait.
    pub quiet_for: Span,
    /// It has been told to start, and its last run is not forgotten yet.
    pub begins_run: bool,
    /// The multi-host job that it was started for.
    pub job: Option<JobId>,
    /// The cloud's code for why it stopped. Another one after a start means that the start failed.
    pub stop_reason: Option<Name>,
    /// Why it is of no use as a standby.
    pub failure: Option<Name>,
}

impl StandbyRecord {
    pub fn note_change(&mut self, now: Time) {
        (self.changed, self.quiet_for) = (now, Span::ZERO);
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StandbyPhase {
    /// It still runs, and is not registered or opened again before it has stopped.
    #[default]
    Leaving,
    Stopping,
    Stopped,
    /// The cloud has been asked, and does not show it running yet.
    Starting {
        answered: bool,
    },
    /// It is a node like any other.
    Started,
}

impl StandbyPhase {
    /// It takes no jobs until it is started.
    pub fn is_off_duty(self) -> bool {
        matches!(self, Self::Leaving | Self::Stopping | Self::Stopped)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PowerCall {
    Stop,
    Start,
}

/// Why a pool does without standbys for now.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StandbyTrouble {
    /// What has to work once for it to be over.
    pub call: PowerCall,
    pub since: Time,
    pub said: Name,
}
