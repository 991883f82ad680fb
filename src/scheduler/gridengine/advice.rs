//! The cell's settings that work against scaling, each with a command that changes it.

use anyhow::Result;
use itertools::Itertools;

use super::client::Client;
use super::object::{Object, assignments};
use super::values;
use crate::model::{Findings, Unit};
use crate::scheduler::check::PACKING;

/// In seconds. Grid Engine's default is 15.
const LONGEST_SCHEDULE_INTERVAL: f64 = 30.0;

pub fn check_settings(client: &Client, findings: &mut Findings) -> Result<()> {
    let parts = Object::parse_all(&client.text("qconf", &["-sconf", "global", "-ssconf"])?);
    advise(|key| parts.iter().map(|part| part.get(key)).find(|value| !value.is_empty()), findings);
    Ok(())
}

fn advise<'a>(setting: impl Fn(&str) -> Option<&'a str>, findings: &mut Findings) {
    let get = |key| setting(key).unwrap_or_default();
    let seconds = |time: &str| values::amount(time, Unit::Seconds).unwrap_or(0.0);
    // The host with the least load comes first, so free slots as the load put the fullest first.
    let formula = get("load_formula");
    let packs = formula.split('+').any(|term| term.starts_with("slots"));
    let problem = (!packs).then(|| format!("load_formula is {formula}, which sends each job to the emptiest host"));
    let command = set_in_scheduler("load_formula", "slots");
    findings.advise(PACKING, problem, &format!("run `{command}`, and give static hosts slots in their complex_values"));

    let interval = get("schedule_interval");
    let problem = (seconds(interval) > LONGEST_SCHEDULE_INTERVAL)
        .then(|| format!("schedule_interval is {interval}, so a new node may sit idle that long before it gets a job"));
    let command = set_in_scheduler("schedule_interval", "0:0:15");
    findings.advise("a new node gets work soon", problem, &format!("run `{command}`"));

    let reporting = || assignments(get("reporting_params"));
    let report = |key| reporting().find(|(name, _)| *name == key).map(|(_, value)| value);
    let flush = report("accounting_flush_time").or(report("flush_time")).unwrap_or("00:00:15");
    let problem = if report("accounting").is_some_and(|on| on.eq_ignore_ascii_case("false")) {
        Some("accounting is off, so hosts that fail every job (black holes) go unnoticed".into())
    } else {
        (seconds(flush) > 0.0).then(|| {
            format!("the accounting is written only every {flush}, so a broken host can fail jobs that long unnoticed")
        })
    };
    let wanted = [("accounting", "true"), ("accounting_flush_time", "00:00:00")];
    let others = reporting().filter(|(name, _)| wanted.iter().all(|(key, _)| key != name));
    let value = wanted.into_iter().chain(others).map(|(key, value)| format!("{key}={value}")).join(" ");
    let command = replace("-sconf global", "-Mconf", "reporting_params", &value);
    findings.advise("the accounting is written at once", problem, &format!("run `{command}`"));
}

fn set_in_scheduler(key: &str, value: &str) -> String {
    replace("-ssconf", "-Msconf", key, value)
}

/// qconf changes these only from a file, and takes the name of a configuration from the file's.
fn replace(show: &str, load: &str, key: &str, value: &str) -> String {
    let line = format!("{key} {value}");
    let line = shlex::try_quote(&line).unwrap_or_default();
    format!(
        "f=$(mktemp -d)/global; {{ SGE_SINGLE_LINE=1 qconf {show} | grep -v '^{key} '; echo {line}; }} >$f; qconf {load} $f"
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Verdict;

    fn warnings(settings: &[(&str, &'static str)]) -> Vec<String> {
        let mut findings = Findings::default();
        advise(|key| settings.iter().find(|(name, _)| *name == key).map(|(_, value)| *value), &mut findings);
        let problem = |verdict| if let Verdict::Warning { problem, .. } = verdict { Some(problem) } else { None };
        findings.list.into_iter().filter_map(|finding| problem(finding.verdict)).collect()
    }

    #[test]
    fn settings_that_work_against_scaling_are_named() {
        let good = [
            ("load_formula", "slots*2+np_load_avg"),
            ("schedule_interval", "0:0:15"),
            ("reporting_params", "accounting=true flush_time=00:00:15 accounting_flush_time=00:00:00"),
        ];
        assert_eq!(warnings(&good), [""; 0]);
        for bad in [
            ("load_formula", "np_load_avg"),
            ("load_formula", "-slots"),
            ("schedule_interval", "0:2:0"),
            ("reporting_params", "accounting=true flush_time=00:00:15"),
            ("reporting_params", "accounting=false accounting_flush_time=00:00:00"),
        ] {
            assert_eq!(warnings(&[&[bad], &good[..]].concat()).len(), 1, "{bad:?}");
        }
    }
}
