//! `gridtide replay`

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use strum::VariantArray;

use super::Global;
use super::output::Output;
use crate::cloud::{self, Lists, Upkeep};
use crate::config::{Config, Pool};
use crate::head::{Head, Local};
use crate::model::{Catalogue, Span};
use crate::report::{ReplayReport, Row, SpotReplayReport, SpotRow};
use crate::sim::replay::{self, Conditions, RuleName, SpotModel, SpotRule, Stage};
use crate::sim::trace::{Engine, Trace};

/// The reference set-up has at most this many cores, and its largest shape has this many.
const MOST_CORES: u32 = 100_000;
const LARGEST_SHAPE: u64 = 16;

/// Work out what a past workload would cost with gridtide, and with other autoscalers' rules
///
/// It runs gridtide in simulated time, and changes nothing. With -c it uses that file's pools and policy, and
/// asks AWS for the types and prices that the file leaves open. Without -c it uses instance types of 1 to 16 cores, priced by the core.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  gridtide replay jobs.swf.gz -c /etc/gridtide/config.yaml --html replay.html
  gridtide replay /var/lib/gridengine/default/common/accounting --max-cores 512
  gridtide replay jobs.swf.gz --rule gridtide --set scale_down.idle_after=10m
  gridtide replay jobs.swf.gz --set pools[0].standby=auto
  gridtide replay jobs.swf.gz --launch-limits --volumes --boot-spread 1m --memory --dependencies
  gridtide replay --pipelines snakemake
  gridtide replay jobs.swf.gz --spot --set pools[0].on_demand_over=24h")]
pub struct Args {
    /// A Standard Workload Format file, or an accounting log of Slurm, Grid Engine or Torque; plain or gzip
    #[arg(required_unless_present = "pipelines", value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// In place of a trace, draw 100 runs of this workflow engine, in which each step follows the one before
    #[arg(long, value_name = "ENGINE", conflicts_with_all = ["traces", "dependencies", "memory", "spot"])]
    pipelines: Option<Engine>,
    /// The most cores to rent at once [default: the file's limits, or else the trace's peak]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(MOST_CORES)))]
    max_cores: Option<u32>,
    /// The time from a launch until the node takes jobs
    #[arg(long, value_name = "DURATION", default_value = "3m")]
    boot_time: Span,
    /// The same from the start of a standby, for a pool that sets `standby`
    #[arg(long, value_name = "DURATION", default_value = "45s")]
    start_time: Span,
    /// Let each boot take up to this much more or less
    #[arg(long, value_name = "DURATION", default_value = "0s")]
    boot_spread: Span,
    /// Hold launches back as EC2's token buckets do
    #[arg(long, conflicts_with = "spot")]
    launch_limits: bool,
    /// Bill each instance's root volume too
    #[arg(long, conflicts_with = "spot")]
    volumes: bool,
    /// Give jobs the memory that they asked for
    #[arg(long)]
    memory: bool,
    /// Submit a job that followed another in the trace only after that one has ended
    #[arg(long, conflicts_with = "spot")]
    dependencies: bool,
    /// Another draw of the pipelines and of the boot times
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Also run gridtide with this key changed; repeatable. Join the changes of one variant with `;`
    #[arg(long = "set", value_name = "KEY=VALUE")]
    variants: Vec<String>,
    /// Run only this autoscaler's rule; repeatable
    #[arg(long = "rule", value_name = "RULE", value_delimiter = ',')]
    rules: Vec<RuleName>,
    /// Also compare the response times that `capacity` estimates with the real waits
    #[arg(long)]
    estimates: bool,
    /// Compare ways of buying on a model of the spot market, in place of other autoscalers' rules
    #[arg(long, conflicts_with_all = ["rules", "estimates", "html"])]
    spot: bool,
    /// Another course of the spot market's prices and interruptions
    #[arg(long, value_name = "N", default_value_t = 1, requires = "spot")]
    spot_seed: u64,
    /// Interrupt this many times as often as AWS's published rates say, up to 1000
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0, requires = "spot", value_parser = factor)]
    spot_interruptions: f64,
    /// Also write a page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

fn factor(text: &str) -> Result<f64, &'static str> {
    text.trim().parse().ok().filter(|factor| (0.0..=1000.0).contains(factor)).ok_or("write a number from 0 to 1000")
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let from_file = global.config.as_deref().map(Config::load).transpose()?;
        let lists = from_file.as_ref().map(lists_for);
        ensure!(
            self.boot_spread <= self.boot_time,
            "--boot-spread must not be longer than --boot-time ({})",
            self.boot_time
        );
        let Self { boot_spread, launch_limits, volumes, memory, seed, .. } = self;
        let conditions = Conditions { boot_spread, launch_limits, volumes, memory, seed };
        let (name, mut trace) = self.workload()?;
        let peak = || replay::peak_demand(&trace.jobs).max(1).next_multiple_of(LARGEST_SHAPE).min(MOST_CORES.into());
        let max_cores = || self.max_cores.unwrap_or_else(|| peak() as u32);
        let mut config = match from_file {
            Some(config) => config,
            None if self.spot => replay::reference_for_spot(max_cores())?,
            None => replay::reference(max_cores())?,
        };
        if self.spot {
            replay::put_on_spot(&mut config);
        }
        config.budget.max_cores = self.max_cores.or(config.budget.max_cores);
        let set_up = |config: Config| -> Result<Stage> {
            let stage = match lists.as_ref().map(|lists| catalogue(&config, lists)).transpose()?.flatten() {
                Some(catalogue) => Stage::from_catalogue(config, &catalogue, self.boot_time, memory)?,
                None => Stage::new(config, self.boot_time)?,
            };
            Ok(stage.with_start_time(self.start_time).under(conditions))
        };
        let vary = |changes: &String| {
            let varied = changes.split(';').try_fold(config.clone(), |config, change| config.with(change))?;
            set_up(varied)
        };
        let varied: Vec<Stage> = self.variants.iter().map(vary).try_collect()?;
        let stage = set_up(config)?;
        stage.admit(&mut trace);
        trace.ensure_has_jobs()?;
        ensure!(
            self.pipelines.is_none() || trace.unusable.is_empty(),
            "the pipelines have jobs of up to 8 slots, which the limits do not allow"
        );
        if self.dependencies {
            trace.link_dependencies();
        }
        if self.spot {
            return self.compare_on_spot(name, &trace, &stage, &varied);
        }

        let rules = RuleName::VARIANTS.iter().filter(|rule| self.rules.is_empty() || self.rules.contains(rule));
        let variants = self.variants.iter().zip(&varied).map(|(set, stage)| (RuleName::Gridtide, Some(set), stage));
        let runs = rules.map(|&rule| (rule, None, &stage)).chain(variants);
        let runs = runs.sorted_by_key(|(rule, ..)| *rule != RuleName::Gridtide).collect_vec();
        let progress = progress((runs.len() + usize::from(self.estimates)) * trace.jobs.len())?;
        let rows = on_all_cores(&runs, |&(rule, set, stage)| {
            stage.run(rule, &trace.jobs, || progress.inc(1)).map(|score| Row::new(rule, set.cloned(), score))
        });
        let estimates = self.estimates.then(|| stage.estimates(&trace.jobs, || progress.inc(1)));
        progress.finish_and_clear();

        let report = ReplayReport::new(name, &trace, &stage, rows.into_iter().try_collect()?, estimates.transpose()?);
        self.output.show(&report)?;
        let Some(path) = &self.html else { return Ok(()) };
        std::fs::write(path, report.page()?).with_context(|| format!("cannot write {}", path.display()))
    }

    /// With its name.
    fn workload(&self) -> Result<(String, Trace)> {
        if let Some(engine) = self.pipelines {
            return Ok((format!("{engine} pipelines of seed {}", self.seed), engine.pipelines(self.seed)));
        }
        let name = self.traces.iter().map(|path| path.file_name().unwrap_or(path.as_os_str()).display()).join(", ");
        Ok((name, Trace::load(&self.traces)?))
    }

    fn compare_on_spot(&self, name: String, trace: &Trace, stage: &Stage, varied: &[Stage]) -> Result<()> {
        let spot_model = SpotModel { seed: self.spot_seed, interruptions: self.spot_interruptions };
        let is_new = |rule: &&SpotRule| **rule != SpotRule::Advised || stage.config.cloud.spot_advisor.is_none();
        let variants = self.variants.iter().zip(varied).map(|(set, stage)| (SpotRule::Gridtide, Some(set), stage));
        let runs =
            SpotRule::VARIANTS.iter().filter(is_new).map(|&rule| (rule, None, stage)).chain(variants).collect_vec();
        let progress = progress(runs.len() * trace.jobs.len())?;
        let rows = on_all_cores(&runs, |&(rule, set, stage)| {
            let score = stage.run_on_spot(rule, spot_model, &trace.jobs, || progress.inc(1));
            score
                .map(|score| SpotRow::new(rule, set.cloned(), score))
                .with_context(|| format!("the replay of {rule} failed"))
        });
        progress.finish_and_clear();
        let workload = ReplayReport::new(name, trace, stage, Vec::new(), None);
        self.output.show(&SpotReplayReport { workload, spot_model, spot_rules: rows.into_iter().try_collect()? })
    }
}

fn progress(jobs: usize) -> Result<ProgressBar> {
    Ok(ProgressBar::new(jobs as u64)
        .with_style(ProgressStyle::with_template("replaying {wide_bar} {percent}% {elapsed}")?))
}

/// The saved ones, if the state is on this machine.
fn lists_for(config: &Config) -> Lists {
    Lists::new(config, config.scheduler.ssh.is_none().then(|| Arc::new(Local) as Arc<dyn Head>), Upkeep::Read)
}

/// `None` if the file names every type, and either has every price or AWS cannot be asked.
fn catalogue(config: &Config, lists: &Lists) -> Result<Option<Arc<Catalogue>>> {
    if !config.leaves_a_price_open() {
        return Ok(None);
    }
    match cloud::connect(&Arc::new(config.clone()), lists).and_then(|mut cloud| cloud.catalogue()) {
        Err(error) if !config.pools.iter().any(Pool::selects) => {
            tracing::warn!("the bill is in core-hours, because AWS cannot be asked for prices: {error:#}");
            Ok(None)
        }
        asked => asked.map(Some).context("cannot ask EC2 which instance types the pools select"),
    }
}

/// The results are in the order of the tasks.
fn on_all_cores<T: Sync, R: Send>(tasks: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let worker = || {
        let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        indices.map_while(|index| Some((index, work(tasks.get(index)?)))).collect_vec()
    };
    let threads = thread::available_parallelism().map_or(1, NonZero::get).min(tasks.len());
    thread::scope(|scope| {
        let workers = (0..threads).map(|_| scope.spawn(worker)).collect_vec();
        let done =
            workers.into_iter().flat_map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        done.sorted_by_key(|(index, _)| *index).map(|(_, result)| result).collect()
    })
}
