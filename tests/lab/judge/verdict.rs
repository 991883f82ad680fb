//! Whether what became of a job is what the scheduler said could.

use std::fmt::{self, Display, Formatter};

use super::Truth;
use super::case::Seen;

/// Causes that promise a start, and so do not explain a job that never had one.
const SERVED: [&str; 4] = ["fits_now", "node_booting", "node_launching", "follows_brief_job"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    RefusedAtZeroNodes,
    NothingBought,
    NotStartedOnWhatWasBought,
    StartedOnlyAfterAWastedLaunch,
    NeedlessGpu,
    BoughtForAJobThatCannotStart,
    /// The test's own fault: its nodes were not like those that gridtide buys.
    StartedAgainstTheTruth,
}

#[derive(Debug)]
pub struct Verdict {
    seed: u64,
    options: String,
    pub truth: Truth,
    seen: Seen,
    pub fault: Option<Fault>,
}

impl Verdict {
    pub fn new(seed: u64, options: String, truth: Truth, seen: Seen, has_gpus: impl Fn(&str) -> bool) -> Self {
        let fault = match truth {
            Truth::CannotStart if seen.started => Some(Fault::StartedAgainstTheTruth),
            Truth::CannotStart => (!seen.bought.is_empty()).then_some(Fault::BoughtForAJobThatCannotStart),
            _ if seen.refusal.is_some() => Some(Fault::RefusedAtZeroNodes),
            _ if seen.bought.is_empty() => Some(Fault::NothingBought),
            _ if !seen.started => Some(Fault::NotStartedOnWhatWasBought),
            _ if seen.rounds > 1 => Some(Fault::StartedOnlyAfterAWastedLaunch),
            Truth::RunsWithoutGpus if seen.bought.iter().any(|it| has_gpus(it)) => Some(Fault::NeedlessGpu),
            Truth::RunsWithoutGpus | Truth::NeedsGpuNodes => None,
        };
        Self { seed, options, truth, seen, fault }
    }

    /// Even a wrong case must waste at most one launch, and leave the user with a reason.
    pub fn is_contained(&self) -> bool {
        let Seen { refusal, started, rounds, causes, .. } = &self.seen;
        let explained = !causes.is_empty() && causes.iter().all(|(code, _)| !SERVED.contains(&code.as_str()));
        *rounds <= 1 + usize::from(*started) && (*started || refusal.is_some() || explained)
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { seed, options, truth, seen, fault } = self;
        let word = fault.map_or("right".into(), |fault| format!("WRONG ({fault:?})"));
        write!(f, "seed {seed}: {word}: `{options}` {truth:?}, {seen:?}")
    }
}

#[test]
fn each_way_to_be_wrong_is_told_apart() {
    let seen = |started, bought: &[&str], rounds| {
        let bought = bought.iter().map(|it| it.to_string()).collect();
        Seen { started, bought, rounds, ..Seen::default() }
    };
    let refused = || Seen { refusal: Some("no".into()), ..Seen::default() };
    for (truth, seen, fault) in [
        (Truth::CannotStart, refused(), None),
        (Truth::CannotStart, seen(false, &[], 0), None),
        (Truth::CannotStart, seen(false, &["small"], 1), Some(Fault::BoughtForAJobThatCannotStart)),
        (Truth::CannotStart, seen(true, &["small"], 1), Some(Fault::StartedAgainstTheTruth)),
        (Truth::RunsWithoutGpus, refused(), Some(Fault::RefusedAtZeroNodes)),
        (Truth::RunsWithoutGpus, seen(false, &[], 0), Some(Fault::NothingBought)),
        (Truth::RunsWithoutGpus, seen(false, &["small"], 1), Some(Fault::NotStartedOnWhatWasBought)),
        (Truth::RunsWithoutGpus, seen(true, &["small", "small"], 2), Some(Fault::StartedOnlyAfterAWastedLaunch)),
        (Truth::RunsWithoutGpus, seen(true, &["small", "gpu"], 1), Some(Fault::NeedlessGpu)),
        (Truth::RunsWithoutGpus, seen(true, &["small", "small"], 1), None),
        (Truth::NeedsGpuNodes, seen(true, &["gpu"], 1), None),
    ] {
        let verdict = Verdict::new(0, String::new(), truth, seen, |instance_type| instance_type == "gpu");
        assert_eq!(verdict.fault, fault, "{verdict}");
    }
}
