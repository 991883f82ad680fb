//! What `gridtide init` and `gridtide check` ask of a cell.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::blueprint::SCRATCH;
use super::client::Client;
use super::layout::{Layout, add_queue};
use super::object::Object;
use super::settings::{Settings, compares_full_names, spread};
use super::setup_changes::Cell;
use super::{GridEngine, accounting, advice, limits};
use crate::config::{Config, HostNames};
use crate::head::{Head, Probe};
use crate::model::{Findings, ResourceId, Shape, Spread, Verdict, names_agree};
use crate::scheduler::check::{ACCOUNTING, RIGHTS};
use crate::scheduler::{Scheduler, Survey};

/// The user data's variables, the head's that they follow, and their defaults.
const VARS: [(&str, &str, &str); 4] = [
    ("sge_root", "SGE_ROOT", "/var/lib/gridengine"),
    ("sge_cell", "SGE_CELL", "default"),
    ("qmaster_port", "SGE_QMASTER_PORT", "6444"),
    ("execd_port", "SGE_EXECD_PORT", "6445"),
];

pub fn survey(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Survey> {
    let client = Client::new(config, head);
    let probe = Probe { head: &**head, timeout: client.timeout };
    let help = client.command("qconf", &["-help"]).output(probe.head)?.stdout;
    let name = head.read(&accounting::usual_directory(&client)?.join("cluster_name"))?;
    let Settings { complexes, environments, quotas, .. } = Settings::read(&client)?;
    let consumables = complexes.all.iter().filter(|it| it.is_consumable() && it.id != ResourceId::SLOTS);
    let mut survey = Survey {
        product: format!("Grid Engine ({})", help.lines().next().unwrap_or_default()),
        is_packaged: true,
        name: name.map(|name| String::from_utf8_lossy(&name).trim().into()),
        default_queue: Some("all.q".into()),
        needs_more_names: environments.values().any(|it| matches!(spread(it), Spread::PerHost(_)))
            || complexes.all.iter().any(|it| it.resource.required)
            || quotas.iter().flat_map(limits::rules).any(|rule| rule.contains("hosts {")),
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

pub fn setup_advice(config: &Arc<Config>, head: &Arc<dyn Head>) -> Result<Option<String>> {
    Ok(as_instruction(&check_setup(config, &Client::new(config, head), &mut Findings::default())?))
}

/// Tests what needs no instance types, and returns the commands that change all that is amiss.
fn check_setup(config: &Config, client: &Client, findings: &mut Findings) -> Result<Vec<String>> {
    let first = findings.list.len();
    check_rights(client, findings)?;
    advice::check_settings(client, findings)?;
    // Each of those fixes has its command between backticks.
    let commands = findings.list[first..].iter().filter_map(|finding| match &finding.verdict {
        Verdict::Failed { fix, .. } | Verdict::Warning { fix, .. } => fix.split('`').nth(1).map(String::from),
        Verdict::Passed | Verdict::Untested { .. } => None,
    });
    let has_no_queue = Layout::read(client)?.queues.is_empty();
    let queues = config.pools.iter().flat_map(|pool| &pool.queues).filter(|_| has_no_queue).unique();
    Ok(commands.chain(queues.map(|name| add_queue(name))).collect())
}

fn as_instruction(commands: &[String]) -> Option<String> {
    (!commands.is_empty()).then(|| format!("run these as a Grid Engine manager:\n  {}", commands.join("\n  ")))
}

pub fn check(config: &Arc<Config>, head: &Arc<dyn Head>, shapes: &[Shape], findings: &mut Findings) -> Result<()> {
    let mut engine = GridEngine::new(config, head);
    let commands = check_setup(config, &engine.client, findings)?;
    if let Some(fix) = as_instruction(&commands).filter(|_| commands.len() > 1) {
        findings.advise(
            "the cell suits gridtide",
            Some(format!("{} of Grid Engine's settings should change", commands.len())),
            &fix,
        );
    }
    let fix = "set SGE_ROOT and SGE_CELL, or name a file that gridtide may read in scheduler.accounting";
    findings.advise(ACCOUNTING, engine.try_accounting().err().map(|error| format!("{error:#}")), fix);
    engine.with_cell(|engine, cell| {
        engine.check_name_order(cell, findings)?;
        check_scratch(config, cell, findings);
        engine.check_queues(cell, shapes, findings)
    })
}

fn check_scratch(config: &Config, cell: &Cell<'_>, findings: &mut Findings) {
    if config.pools.iter().any(|pool| pool.scratch.is_some()) {
        let has_complex = SCRATCH.iter().any(|name| cell.settings.complexes.find(name).is_some());
        let problem = (!has_complex).then(|| format!("there is no complex called {}", SCRATCH.join(", or ")));
        let fix = "add the line `scratch scratch MEMORY <= YES YES 0 0` with qconf -mc";
        findings.advise("jobs can ask for scratch space", problem, fix);
    }
}

fn check_rights(client: &Client, findings: &mut Findings) -> Result<()> {
    let probe = Probe { head: &*client.head, timeout: client.timeout };
    let (user, host) = (probe.user()?, probe.host_name()?);
    let is_manager = client.names("-sm")?.iter().any(|manager| *manager == user);
    let fix = format!("run gridtide as a manager, or have one run `qconf -am {user}`");
    findings.require(RIGHTS, (!is_manager).then(|| format!("{user} is not a manager")), &fix);
    for (role, list, add) in [("an administrative host", "-sh", "-ah"), ("a submit host", "-ss", "-as")] {
        let listed = client.names(list)?.iter().any(|name| names_agree(name, &host));
        let problem = (!listed).then(|| format!("{host} is not {role}: `qconf {list}` does not list it"));
        findings.require(&format!("{host} is {role}"), problem, &format!("run `qconf {add} {host}`"));
    }
    Ok(())
}

/// Why Grid Engine would refuse any job of a user with these ids, if it would.
pub fn refuses_jobs_of(config: &Config, head: &Arc<dyn Head>, uid: u32, gid: u32) -> Result<Option<String>> {
    let global = Object::parse_all(&Client::new(config, head).text("qconf", &["-sconf", "global"])?);
    let refusal = |(key, id): (&str, u32)| {
        let least: u32 = global.iter().find_map(|part| part.get(key).parse().ok())?;
        (id < least).then(|| format!("Grid Engine's {key} is {least}, and that user's id is {id}"))
    };
    Ok([("min_uid", uid), ("min_gid", gid)].into_iter().find_map(refusal))
}

impl GridEngine {
    fn check_name_order(&self, cell: &Cell<'_>, findings: &mut Findings) -> Result<()> {
        let scheduler = &self.config.scheduler;
        if scheduler.hosts_file.is_none() || !compares_full_names(&self.client)? {
            return Ok(());
        }
        let by_accident = scheduler.host_names == HostNames::Auto && !self.full_names_first(cell.listing)?;
        let has_joined = cell.listing.hosts.iter().any(|it| it.mark.is_some() && it.is_reachable());
        let problem = "with ignore_fqdn false, a node that calls itself by its full name cannot join";
        let fix = "set scheduler.host_names to full, or to short if your nodes do join";
        findings.advise(
            "the hosts file names nodes as they name themselves",
            (by_accident && !has_joined).then_some(problem),
            fix,
        );
        Ok(())
    }

    /// The file itself appears only with the first job.
    fn try_accounting(&mut self) -> Result<()> {
        let file = self.accounting_file()?;
        let directory = file.parent().unwrap_or(Path::new("/"));
        ensure!(!self.client.head.list(directory)?.is_empty(), "there is nothing in {}", directory.display());
        self.exits(None).map(drop)
    }
}
