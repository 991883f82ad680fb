//! The averages in StarCluster's statistics.

use std::sync::Arc;

use anyhow::Result;

use super::{GridEngine, Record};
use crate::config::Config;
use crate::head::Head;
use crate::model::Time;

/// As in StarCluster.
const MOST_JOBS: usize = 200;
/// Room for that many records, among those of parallel jobs' tasks.
const ACCOUNTING_BYTES: u64 = 1 << 20;

/// Each is 0 where there is nothing to average.
#[derive(Debug, Clone, Copy)]
pub struct Averages {
    pub run_seconds: f64,
    pub wait_seconds: f64,
    pub load: f64,
}

/// Of the latest jobs that ended since then, and of the hosts that report their load.
pub fn averages(config: &Arc<Config>, head: &Arc<dyn Head>, since: Time) -> Result<Averages> {
    let mut engine = GridEngine::new(config, head);
    let accounting = head.read_end(&engine.accounting_file()?, ACCOUNTING_BYTES)?;
    let accounting = String::from_utf8_lossy(&accounting);
    let records = accounting.lines().rev().filter_map(Record::parse).filter(|record| record.ended >= Some(since));
    let records: Vec<Record> = records.take(MOST_JOBS).collect();
    let mut loads = Vec::new();
    engine.client.xml("qhost", &["-xml"], &["qhost"], |element| {
        if element.attribute("name").is_some_and(|name| ["load_avg", "np_load_avg"].contains(&&*name)) {
            loads.extend(element.text().parse::<f64>());
        }
        Ok(())
    })?;
    Ok(Averages {
        run_seconds: mean(records.iter().map(|record| record.ran_for().as_seconds())),
        wait_seconds: mean(records.iter().filter_map(|it| Some((it.started? - it.submitted?).as_seconds()))),
        load: mean(loads),
    })
}

fn mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (count, sum) = values.into_iter().fold((0, 0.0), |(count, sum), value| (count + 1, sum + value));
    sum / f64::from(count.max(1))
}
