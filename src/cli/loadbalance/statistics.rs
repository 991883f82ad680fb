//! The files of `--dump-stats` and `--plot-stats`, on this machine.

use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::cli::Wiring;
use crate::config::{Config, ConfigError};
use crate::head::{Head, Local};
use crate::model::{Plan, Span};
use crate::report::StatisticsRow;
use crate::scheduler::{ReadAverages, dialect};

/// The end of the CSV that is plotted: about two weeks of rows a minute apart.
const PLOTTED_BYTES: u64 = 1 << 20;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Statistics, for Grid Engine")]
pub struct Args {
    /// Append a row to the CSV file in every tick
    #[arg(short = 'd', long)]
    dump_stats: bool,
    /// The CSV file; implies -d [default: ~/.starcluster/sge/CLUSTER/sge-stats.csv]
    #[arg(short = 'D', long, value_name = "FILE")]
    dump_stats_file: Option<PathBuf>,
    /// Draw six charts of the CSV file, as SVG files; implies -d
    #[arg(short = 'p', long)]
    plot_stats: bool,
    /// The directory for the charts; implies -p [default: ~/.starcluster/sge/CLUSTER]
    #[arg(short = 'P', long, value_name = "DIR")]
    plot_output_dir: Option<PathBuf>,
    /// Average over the jobs that ended in the last HOURS hours
    #[arg(short = 'l', long = "lookback_window", value_name = "HOURS", default_value_t = 3)]
    lookback_window: u32,
}

pub struct Statistics {
    csv: PathBuf,
    plots: Option<PathBuf>,
    lookback: Span,
    averages: ReadAverages,
}

impl Args {
    /// `None` if none are wanted. A file that cannot be written is an error now, not in every tick.
    pub fn open(&self, config: &Config) -> Result<Option<Statistics>> {
        let plotted = self.plot_stats || self.plot_output_dir.is_some();
        if !(plotted || self.dump_stats || self.dump_stats_file.is_some()) {
            return Ok(None);
        }
        let only = "StarCluster's statistics are Grid Engine's; for this scheduler set `listen` or `metrics_file`";
        let averages = dialect(config.scheduler.kind).averages().ok_or_else(|| ConfigError(only.into()))?;
        let usual = || {
            let home = std::env::home_dir().context("there is no home directory; name the files with -D and -P");
            home.map(|home| home.join(".starcluster/sge").join(&config.cluster))
        };
        let statistics = Statistics {
            csv: self.dump_stats_file.clone().map_or_else(|| usual().map(|it| it.join("sge-stats.csv")), Ok)?,
            plots: plotted.then(|| self.plot_output_dir.clone().map_or_else(usual, Ok)).transpose()?,
            lookback: Span::hours(self.lookback_window),
            averages,
        };
        statistics.append(&[])?;
        Ok(Some(statistics))
    }
}

impl Statistics {
    pub fn record(&self, wiring: &Wiring, plan: &Plan) -> Result<()> {
        let averages = (self.averages)(&wiring.config, &wiring.head, plan.at - self.lookback)?;
        self.append(&StatisticsRow::new(plan, averages).csv()?)
    }

    fn append(&self, row: &[u8]) -> Result<()> {
        let machine: &dyn Head = &Local;
        machine.append(&self.csv, row)?;
        let Some(directory) = &self.plots else { return Ok(()) };
        let rows = StatisticsRow::all_in(&machine.read_end(&self.csv, PLOTTED_BYTES)?);
        StatisticsRow::plots(&rows).try_for_each(|(name, svg)| machine.replace(&directory.join(name), svg.as_bytes()))
    }
}
