//! `gridtide capacity`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::Global;
use super::output::{self, Output};
use super::plan::Source;
use crate::config::{self, CapacitySettings, Config, ConfigError, GlueEntry, InfoProvider, SiteCommand};
use crate::control::Preview;
use crate::head::{self, Command};
use crate::model::{Name, Span};
use crate::plan::capacity::{self, Capacity, Question, Trial, Unanswerable};
use crate::report::{self, CapacityReport};

/// Show how many slots each queue and each Unix group or virtual organisation (VO) could use, and how soon
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide capacity
  gridtide capacity --group atlas --slots 8 --duration 12h
  gridtide capacity --format ldif --info-config /etc/lrms/scheduler.conf")]
pub struct Args {
    /// Only this queue
    #[arg(long, value_name = "NAME")]
    queue: Option<Name>,
    /// Only this VO or Unix group
    #[arg(long, value_name = "NAME")]
    group: Option<Name>,
    /// Count for jobs of N slots, which may span hosts [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    slots: Option<u32>,
    /// Each job needs all its slots on one host
    #[arg(long, requires = "slots")]
    one_host: bool,
    /// Count for jobs of this length, such as 90m [default: the queue's time limit]
    #[arg(long, value_name = "D")]
    duration: Option<Span>,
    /// Take VOs, static files, cycle time and caps from a lcg-info-dynamic-scheduler.conf
    #[arg(long, value_name = "FILE")]
    info_config: Option<PathBuf>,
    #[command(flatten)]
    source: Source,
    /// The output format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    /// The Python dictionary of a vo_max_jobs_cmd
    Vomaxjobs,
    /// GLUE 1.3 and GLUE 2, for the entries of the static LDIF
    Ldif,
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let provider = self.info_config.as_deref().map(InfoProvider::load).transpose()?;
        let (Preview { config, snapshot, memory }, question, entries) = match self.source.saved()? {
            Some(preview) => {
                let (question, entries) = self.question(&preview.config, provider.as_ref())?;
                (preview, question, entries)
            }
            None => {
                let wiring = global.wiring()?;
                let (question, entries) = self.question(&wiring.config, provider.as_ref())?;
                let groups = question.settings.group_names().chain(question.group_caps.keys()).chain(&self.group);
                (wiring.preview_with_membership(&groups.cloned().collect_vec())?, question, entries)
            }
        };
        let known = |queue: &&Name| {
            snapshot.cluster.queues.contains(queue) || snapshot.cluster.membership.routes.contains_key(*queue)
        };
        let named =
            entries.iter().map(|entry| &entry.queue).chain(question.settings.vos.values().flat_map(|vo| &vo.queues));
        for queue in named.unique().filter(|queue| !known(queue)) {
            tracing::warn!("the scheduler has no queue {queue:?}, so nothing is reported for it");
        }
        match capacity::capacity(&config, snapshot, memory, &question) {
            Ok(capacity) => self.show(&capacity, &entries),
            Err(doubt @ Unanswerable::Doubtful(_)) => Err(doubt.into()),
            Err(mistake) => Err(ConfigError(mistake.to_string()).into()),
        }
    }

    /// Also returns the entries to report on, for LDIF.
    fn question(&self, config: &Config, provider: Option<&InfoProvider>) -> Result<(Question, Vec<GlueEntry>)> {
        let mut settings = config.capacity.clone();
        provider.inspect(|provider| provider.amend(&mut settings));
        let entries = if self.format == Format::Ldif { static_entries(&mut settings, provider)? } else { Vec::new() };
        // Printing that dictionary makes this the command, which must not call itself.
        let command = provider.and_then(|it| it.vo_max_jobs_cmd.as_ref()).filter(|_| self.format != Format::Vomaxjobs);
        let question = Question {
            group_caps: command.map(|it| group_caps(it, config.scheduler.timeout)).transpose()?.unwrap_or_default(),
            queue: self.queue.clone(),
            group: self.group.clone(),
            job: Trial { slots: self.slots.unwrap_or(1), one_host: self.one_host, duration: self.duration },
            windows: self.queue.is_some() || self.group.is_some() || self.slots.is_some() || self.duration.is_some(),
            ..Question::new(settings)
        };
        Ok((question, entries))
    }

    fn show(&self, capacity: &Capacity, entries: &[GlueEntry]) -> Result<()> {
        let plain = |format| Output { format }.show(&CapacityReport(capacity));
        match self.format {
            Format::Text => plain(output::Format::Text),
            Format::Json => plain(output::Format::Json),
            Format::Vomaxjobs => output::write(&report::vomaxjobs(capacity)),
            Format::Ldif => output::write(&report::ldif(capacity, entries)),
        }
    }
}

/// Each entry's VO becomes one of the settings', with the entry's queue among its own.
fn static_entries(settings: &mut CapacitySettings, provider: Option<&InfoProvider>) -> Result<Vec<GlueEntry>> {
    let files = match provider {
        Some(provider) if settings.static_ldif.is_empty() => provider.files_of_bdii()?,
        _ => settings.static_ldif.clone(),
    };
    let mut entries = config::read_glue_entries(&files)?;
    entries.retain(|entry| provider.and_then(|it| it.glue).is_none_or(|only| entry.glue == only));
    if entries.is_empty() {
        let lack = match &files[..] {
            [] => "--format ldif needs the site's static LDIF; set capacity.static_ldif, or give --info-config".into(),
            _ => format!(
                "there is no GlueCE, GlueVOView or share to report on in {}",
                files.iter().map(|it| it.display()).join(", ")
            ),
        };
        return Err(ConfigError(lack).into());
    }
    for entry in &mut entries {
        let Some(name) = &mut entry.vo else { continue };
        // A view may be named after a group that belongs to another VO.
        if !settings.vos.contains_key(name) {
            *name = settings.vo_of(name).clone();
        }
        let queues = &mut settings.vos.entry(name.clone()).or_default().queues;
        if !queues.is_empty() && !queues.contains(&entry.queue) {
            queues.push(entry.queue.clone());
        }
    }
    Ok(entries)
}

/// The command belongs to the information provider, so it runs on this machine.
fn group_caps(site: &SiteCommand, timeout: Span) -> Result<BTreeMap<Name, u32>> {
    let output = Command::as_called(&site.program, timeout).args(&site.args).text(&head::Local);
    config::parse_group_caps(&output.context("vo_max_jobs_cmd failed")?)
        .context("vo_max_jobs_cmd did not print a dictionary from groups to whole numbers")
}
