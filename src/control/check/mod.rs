//! The tests of `gridtide check` that belong to neither the scheduler's adapter nor the cloud's.

mod head;
mod pools;
mod prices;

pub use self::head::{check_events, check_head, check_metrics_file, check_names};
pub use self::pools::{check_spot_pools, check_user_data};
pub use self::prices::check_types_and_prices;
use crate::model::{Findings, Reason, Verdict};

/// Every alert that the next tick would raise. One that stops launches is a failure.
pub fn check_alerts(alerts: &[Reason], findings: &mut Findings) {
    const TESTED: &str = "gridtide has no alert to raise";
    for alert in alerts {
        let sentence = alert.to_string();
        let general = format!("look up `{}` in the manual's page of codes", alert.code());
        let (problem, fix) = split_off_fix(&sentence, &general);
        match alert {
            Reason::NotEnforced { .. }
            | Reason::NoInstanceType { .. }
            | Reason::PoolHalted { .. }
            | Reason::LaunchRefused { .. }
            | Reason::ManyOrphans { .. } => findings.require(TESTED, Some(problem), fix),
            _ => findings.advise(TESTED, Some(problem), fix),
        }
    }
    if alerts.is_empty() {
        findings.add(TESTED, Verdict::Passed);
    }
}

/// A sentence gives its fix after its last semicolon.
fn split_off_fix<'a>(sentence: &'a str, otherwise: &'a str) -> (&'a str, &'a str) {
    sentence.rsplit_once("; ").unwrap_or((sentence, otherwise))
}
