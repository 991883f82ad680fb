//! What `gridtide init` and `gridtide check` ask of a cell.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::chores::Cell;
use super::client::Client;
use super::complexes::Complexes;
use super::layout::Queue;
use super::object::{Object, assignments, words};
use super::placeholders::Placeholder;
use super::{GridEngine, accounting, values};
use crate::config::Config;
use crate::head::{Head, Probe};
use crate::model::{Findings, Name, ResourceId, Shape, Unit, names_agree};
use crate::scheduler::check::{ACCOUNTING, NO_SHAPES, PACKING, RIGHTS, accepts_jobs};
use crate::scheduler::{Scheduler, Survey};

/// The user data's variables, the head's that they follow, and their defaults.
const VARS: [(&str, &str, &str); 4] = [
    ("sge_root", "SGE_ROOT", "/var/lib/gridengine"),
    ("sge_cell", "SGE_CELL", "default"),
    ("qmaster_port", "SGE_QMASTER_PORT", "6444"),
    ("execd_port", "SGE_EXECD_PORT", "6445"),
];
/// In seconds. Grid Engine's default is 15.
const LONGEST_SCHEDULE_INTERVAL: f64 = 30.0;

pub fn survey(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Survey> {
    let client = Client::new(config, head);
    let probe = Probe { head: &**head, timeout: client.timeout };
    let help = client.command("qconf", &["-help"]).output(probe.head)?.stdout;
    let name = head.read(&accounting::usual_directory(&client)?.join("cluster_name"))?;
    let complexes = Complexes::parse(&client.text("qconf", &["-sc"])?)?;
    let consumables = complexes.all.iter().filter(|it| it.is_consumable() && it.id != ResourceId::SLOTS);
    let mut survey = Survey {
        product: format!("Grid Engine ({})", help.lines().next().unwrap_or_default()),
        name: name.map(|name| String::from_utf8_lossy(&name).trim().into()),
        default_queue: Some("all.q".into()),
        resources: consumables.map(|complex| complex.name().into()).collect(),
        ..Survey::default()
    };
    for (var, variable, default) in VARS {
        survey.vars.extend(probe.variable(variable)?.filter(|value| value != default).map(|value| (var, value)));
    }
    if survey.vars.contains_key("sge_root")
        && let Some(qconf) = probe.find_program("qconf")?
    {
        survey.vars.insert("execd", qconf.with_file_name("sge_execd").display().to_string());
    }
    Ok(survey)
}

pub fn check(config: &Arc<Config>, head: &Arc<dyn Head>, shapes: &[Shape], findings: &mut Findings) -> Result<()> {
    let mut engine = GridEngine::new(config, head);
    check_rights(&engine.client, findings)?;
    let configuration = Object::parse_all(&engine.client.text("qconf", &["-sconf", "global", "-ssconf"])?);
    check_settings(|key| configuration.iter().map(|part| part.get(key)).find(|value| !value.is_empty()), findings);
    let mend = "set SGE_ROOT and SGE_CELL, or name a file that gridtide may read in scheduler.accounting";
    findings.advise(ACCOUNTING, engine.try_accounting().err().map(|error| format!("{error:#}")), mend);
    engine.with_cell(|engine, cell| engine.check_queues(cell, shapes, findings))
}

fn check_rights(client: &Client, findings: &mut Findings) -> Result<()> {
    let probe = Probe { head: &*client.head, timeout: client.timeout };
    let (user, host) = (probe.user()?, probe.host_name()?);
    let is_manager = client.names("-sm")?.iter().any(|manager| *manager == user);
    let mend = format!("run gridtide as a manager, or have one run `qconf -am {user}`");
    findings.require(RIGHTS, (!is_manager).then(|| format!("{user} is not a manager")), &mend);
    for (role, list, add) in [("an administrative host", "-sh", "-ah"), ("a submit host", "-ss", "-as")] {
        let listed = client.names(list)?.iter().any(|name| names_agree(name, &host));
        let problem = (!listed).then(|| format!("`qconf {list}` does not list it"));
        findings.require(&format!("{host} is {role}"), problem, &format!("run `qconf {add} {host}`"));
    }
    Ok(())
}

fn check_settings<'a>(setting: impl Fn(&str) -> Option<&'a str>, findings: &mut Findings) {
    let get = |key| setting(key).unwrap_or_default();
    let seconds = |time: &str| values::amount(time, Unit::Seconds).unwrap_or(0.0);
    // The host with the least load comes first, so free slots as the load put the fullest first.
    let formula = get("load_formula");
    let packs = formula.split('+').any(|term| term.starts_with("slots"));
    let problem = (!packs).then(|| format!("load_formula is {formula}, which sends each job to the emptiest host"));
    let mend = "in `qconf -msconf`, set load_formula to slots; static hosts then need slots in their complex_values";
    findings.advise(PACKING, problem, mend);

    let interval = get("schedule_interval");
    let problem = (seconds(interval) > LONGEST_SCHEDULE_INTERVAL)
        .then(|| format!("schedule_interval is {interval}, for which a new node is paid and may sit idle"));
    findings.advise("a new node gets work soon", problem, "in `qconf -msconf`, set schedule_interval to 0:0:15");

    let report = |key| assignments(get("reporting_params")).find(|(name, _)| *name == key).map(|(_, value)| value);
    let flush = report("accounting_flush_time").or(report("flush_time")).unwrap_or("00:00:15");
    let problem = if report("accounting").is_some_and(|on| on.eq_ignore_ascii_case("false")) {
        Some("accounting is off, so black holes go unnoticed".into())
    } else {
        (seconds(flush) > 0.0).then(|| format!("it is written every {flush}, while a black hole swallows jobs"))
    };
    let mend = "in `qconf -mconf`, set accounting=true and accounting_flush_time=00:00:00 in reporting_params";
    findings.advise("the accounting is written at once", problem, mend);
}

impl GridEngine {
    /// The file itself appears only with the first job.
    fn try_accounting(&mut self) -> Result<()> {
        let file = self.accounting_file()?;
        let directory = file.parent().unwrap_or(Path::new("/"));
        ensure!(!self.client.head.list(directory)?.is_empty(), "there is nothing in {}", directory.display());
        self.exits(None).map(drop)
    }

    fn check_queues(&self, cell: &Cell<'_>, shapes: &[Shape], findings: &mut Findings) -> Result<()> {
        let faults: Vec<String> = self.config.pools.iter().flat_map(|pool| cell.layout.faults(pool)).collect();
        for fault in &faults {
            let (problem, mend) = fault.split_once("; ").unwrap_or((fault, "correct the pool's queues"));
            findings.require("the pools' nodes would be in their queues", Some(problem), mend);
        }
        if !faults.is_empty() {
            return Ok(());
        }
        let (_, wanted) = self.design(cell, shapes, &mut Vec::new())?;
        let set_up = cell.for_pools(&self.config.pools, &wanted).is_empty();
        for pool in self.config.pools.iter().filter(|pool| pool.max_nodes > 0) {
            for queue in cell.layout.queues_of(pool) {
                let tested = accepts_jobs(&pool.name, &queue.name);
                let serves =
                    |host: &&Placeholder| host.slots.iter().any(|(name, slots)| *name == queue.name && *slots > 0);
                match wanted.hosts.iter().find(serves).map(|host| &host.name) {
                    _ if shapes.is_empty() => findings.untested(&tested, NO_SHAPES),
                    None => findings.require(
                        &tested,
                        Some("no placeholder host can have slots in it"),
                        "set scheduler.hosts_file to /etc/hosts, and see that the queue gives the pool's host group slots",
                    ),
                    Some(host) if !set_up => findings
                        .untested(&tested, &format!("the next tick sets up the placeholder {host} for that; check again then")),
                    Some(host) if is_choosy(cell, queue, host) => {
                        findings.untested(&tested, &format!("{host} stands in for nodes, but only some jobs may use it"));
                    }
                    Some(host) => {
                        // `-w v` only verifies: nothing is submitted.
                        let verify = ["-w", "v", "-b", "y", "-q", &queue.instance(host), "true"];
                        let mend = "see which default request (sge_request), JSV or quota refuses a plain job";
                        findings.test(&tested, self.client.text("qsub", &verify), mend);
                    }
                }
            }
        }
        Ok(())
    }
}

/// Whether the site means the queue to refuse a plain job of whoever runs the check.
fn is_choosy(cell: &Cell<'_>, queue: &Queue, host: &Name) -> bool {
    let member = cell.layout.member(host);
    let is_set = |key: &&str| words(queue.value(key, &member)).next().is_some();
    ["user_lists", "projects"].iter().any(is_set)
        || !queue.value("qtype", &member).contains("BATCH")
        || cell.settings.complexes.all.iter().any(|complex| complex.resource.required)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Verdict;

    fn warnings(settings: &[(&str, &'static str)]) -> Vec<String> {
        let mut findings = Findings::default();
        check_settings(|key| settings.iter().find(|(name, _)| *name == key).map(|(_, value)| *value), &mut findings);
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
