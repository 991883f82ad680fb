//! The result of a replay, as a table and as a page.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use itertools::Itertools;
use minijinja::{Value, context};
use serde::Serialize;

use super::chart::{Dot, Group, Scatter, Series, Stroke, TimeChart, Tone};
use super::html;
use super::text::{count, legend, table};
use crate::model::{Span, Time};
use crate::sim::replay::{Conditions, Estimates, RuleName, Score, Stage};
use crate::sim::trace::{Trace, Unusable};

/// Each title with its meaning.
const COLUMNS: [(&str, &str); 12] = [
    ("RULE", "the autoscaler whose rules were simulated"),
    ("BILL", "what all its nodes cost"),
    ("BILL/WORK", "the bill over the work, which is the cost of the slots that jobs used; 1 means no waste"),
    ("BOOT", "waste on nodes that were booting, as a share of the work"),
    ("IDLE", "waste on nodes without any job, as a share of the work"),
    ("PARTLY EMPTY", "waste on the free slots of busy nodes, as a share of the work"),
    ("MEAN WAIT", "the average time from a job's arrival to its start"),
    ("MEDIAN", "half of the jobs waited no longer than this"),
    ("P95", "95% of the jobs waited no longer than this"),
    ("LAUNCHES", "how many nodes were launched"),
    ("PEAK CORES", "the most cores that were rented at once"),
    ("LOST", "jobs that were running on a node when it was removed"),
];
const SIMULATION: &str = "This is a simulation: the jobs were replayed on a model of the scheduler, the cloud and \
                          the other autoscalers. Its figures are estimates, and not a real bill.";

#[derive(Debug, Serialize)]
pub struct ReplayReport {
    trace: String,
    jobs: usize,
    unusable_rows: BTreeMap<Unusable, u64>,
    first_arrival: Time,
    last_arrival: Time,
    work_slot_hours: f64,
    max_cores: Option<u32>,
    boot_time_s: f64,
    #[serde(flatten)]
    conditions: Conditions,
    /// `money` or `core_hours`.
    bill_unit: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    rules: Vec<Row>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimates: Option<Estimates>,
    #[serde(skip)]
    notes: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    /// A variant's has its changes after the name.
    rule: String,
    #[serde(skip)]
    name: RuleName,
    #[serde(skip_serializing_if = "Option::is_none")]
    set: Option<String>,
    #[serde(flatten)]
    score: Score,
}

impl Row {
    pub fn new(name: RuleName, set: Option<String>, score: Score) -> Self {
        Self { rule: set.as_ref().map_or(name.to_string(), |set| format!("{name} {set}")), name, set, score }
    }

    fn waste(&self) -> f64 {
        self.score.bill_over_work - 1.0
    }

    fn is_ours(&self) -> bool {
        self.name == RuleName::Gridtide
    }

    fn cells(&self) -> [String; COLUMNS.len()] {
        let score = &self.score;
        let percent = |share: f64| format!("{:.1}%", share * 100.0);
        let seconds = |seconds: f64| format!("{seconds:.0} s");
        [
            self.rule.clone(),
            format!("{:.*}", if score.bill < 1000.0 { 2 } else { 0 }, score.bill),
            format!("{:.3}", score.bill_over_work),
            percent(score.waste.boot),
            percent(score.waste.idle),
            percent(score.waste.partly_empty),
            seconds(score.mean_wait_s),
            seconds(score.median_wait_s),
            seconds(score.p95_wait_s),
            score.launches.to_string(),
            score.peak_cores.to_string(),
            score.jobs_lost.to_string(),
        ]
    }

    fn course(&self) -> TimeChart {
        let course = &self.score.course;
        let series = vec![
            Series::new("rented", Tone::Orange, Stroke::Area, course.capacity.iter().copied()),
            Series::new("running and waiting", Tone::Blue, Stroke::Line, course.demand.iter().copied()),
        ];
        TimeChart { title: format!("Slots under {}", self.rule), series }
    }
}

impl ReplayReport {
    pub fn new(name: String, trace: &Trace, stage: &Stage, rules: Vec<Row>, estimates: Option<Estimates>) -> Self {
        let (first, last) = trace.jobs.iter().map(|job| job.at).minmax().into_option().unwrap_or_default();
        let currency = stage.config.prices.currency.map_or("the currency of the prices".into(), |it| it.to_string());
        let unit = if stage.is_priced() { &currency } else { "core-hours" };
        let mut notes = vec![format!("The bill is in {unit}.")];
        notes.extend((!trace.unusable.is_empty()).then(|| format!("Rows left out: {}.", trace.unusable_rows())));
        notes.extend(rules.iter().filter(|row| row.score.jobs_never_started > 0).map(|row| {
            let jobs = count(row.score.jobs_never_started, "job");
            format!("Under {}, {jobs} never started, and its figures leave them out.", row.rule)
        }));
        notes.extend(rules.iter().filter(|row| row.score.waste.standby > 0.0).map(|Row { rule, score, .. }| {
            let (starts, share) = (count(score.starts, "start"), score.waste.standby * 100.0);
            format!("Under {rule}, standbys had {starts}, and their volumes add {share:.1}% to the waste.")
        }));
        notes.extend(conditions_note(stage.conditions));
        notes.extend(pipelines_note(&rules));
        notes.extend(estimates.as_ref().map(|Estimates { jobs, capacity, lcg_info_dynamic_scheduler: old }| {
            format!(
                "For {}, the response time that `capacity` estimated was off by {:.0} s in the mean and {:.0} s in the \
                 median; that of lcg-info-dynamic-scheduler's formula by {:.0} s and {:.0} s.",
                count(jobs, "job"),
                capacity.mean_s,
                capacity.median_s,
                old.mean_s,
                old.median_s
            )
        }));
        Self {
            trace: name,
            jobs: trace.jobs.len(),
            unusable_rows: trace.unusable.clone(),
            first_arrival: first,
            last_arrival: last,
            work_slot_hours: trace.jobs.iter().map(|it| it.spec.run_time.as_hours() * f64::from(it.spec.slots)).sum(),
            max_cores: stage.config.budget.max_cores,
            boot_time_s: stage.boot_time().as_seconds(),
            conditions: stage.conditions,
            bill_unit: if stage.is_priced() { "money" } else { "core_hours" },
            rules,
            estimates,
            notes,
        }
    }

    pub(super) fn headline(&self) -> String {
        format!("{}: {}\n{SIMULATION}", self.trace, self.summary())
    }

    pub(super) fn is_in_money(&self) -> bool {
        self.bill_unit == "money"
    }

    fn summary(&self) -> String {
        let days = (self.last_arrival - self.first_arrival).as_hours() / 24.0;
        let limit = self.max_cores.map(|cores| format!(", on at most {}", count(cores, "core"))).unwrap_or_default();
        let (jobs, work, boot) = (count(self.jobs, "job"), self.work_slot_hours, self.boot_time_s);
        format!("{jobs} in {days:.1} days, {work:.1} slot-hours of work{limit}; a boot takes {boot} s")
    }

    /// gridtide against the cheapest other rule that ran every job.
    fn verdict(&self) -> Option<String> {
        let complete = || self.rules.iter().filter(|row| row.score.jobs_never_started == 0);
        let ours = complete().find(|row| row.is_ours() && row.set.is_none())?;
        let best = complete().filter(|row| !row.is_ours()).min_by(|a, b| a.score.bill.total_cmp(&b.score.bill))?;
        let change = (ours.score.bill / best.score.bill - 1.0) * 100.0;
        change.is_finite().then(|| {
            format!(
                "In this simulation, gridtide's bill is {:.1}% {} that of {}, the cheapest other rule, and jobs wait {} \
                 on average, {} in the median and {} at the 95th percentile.",
                change.abs(),
                if change <= 0.0 { "below" } else { "above" },
                best.rule,
                wait_beside(ours.score.mean_wait_s, best.score.mean_wait_s),
                wait_beside(ours.score.median_wait_s, best.score.median_wait_s),
                wait_beside(ours.score.p95_wait_s, best.score.p95_wait_s),
            )
        })
    }

    pub fn page(&self) -> Result<String> {
        // A fixed cluster's waste would squeeze all the others into a corner.
        let rows = || self.rules.iter().filter(|row| row.name != RuleName::Fixed);
        let kind = |row: &Row| match (row.is_ours(), &row.set) {
            (true, None) => ("gridtide", Tone::Blue),
            (true, Some(_)) => ("its variants", Tone::Purple),
            (false, _) => ("other autoscalers", Tone::Grey),
        };
        let against = |name: &str, wait: fn(&Score) -> f64| {
            let dot = |row: &Row| Dot {
                label: row.set.clone().unwrap_or(row.rule.clone()),
                x: wait(&row.score),
                y: row.waste() * 100.0,
            };
            let group = |(name, tone): (&str, Tone)| Group {
                name: name.into(),
                tone,
                dots: rows().filter(|row| kind(row).1 == tone).map(dot).collect(),
            };
            html::figure(&Scatter {
                title: format!("Cost against {name}"),
                x_title: format!("{name}, in seconds"),
                y_title: "waste, in % of the work".into(),
                groups: rows().map(kind).dedup().map(group).collect(),
            })
        };
        let context = context! {
            trace => self.trace.as_str(),
            summary => self.summary(),
            verdict => self.verdict(),
            columns => Value::from_iter(COLUMNS.map(|(title, meaning)| context! { title => title.to_lowercase(), meaning })),
            simulation => SIMULATION,
            rows => self.rules.iter().map(|row| row.cells().into_iter().collect::<Value>()).collect::<Value>(),
            notes => self.notes.iter().cloned().collect::<Value>(),
            mean => against("mean wait", |score| score.mean_wait_s),
            p95 => against("95th-percentile wait", |score| score.p95_wait_s),
            courses => self.rules.iter().map(|row| html::figure(&row.course())).collect::<Value>(),
        };
        html::page(include_str!("replay/replay.html"), context)
    }
}

/// It reads after "jobs wait".
fn wait_beside(ours: f64, theirs: f64) -> String {
    let (ours, theirs) = (ours.round(), theirs.round());
    if ours == theirs {
        return format!("just as long ({ours} s)");
    }
    let direction = if ours > theirs { "longer" } else { "less" };
    format!("{} s {direction} ({ours} s against {theirs} s)", (ours - theirs).abs())
}

fn conditions_note(Conditions { boot_spread, launch_limits, volumes, memory, .. }: Conditions) -> Option<String> {
    let spread = format!("Boots take up to {boot_spread} more or less.");
    let sentences = [
        (boot_spread > Span::ZERO, spread.as_str()),
        (launch_limits, "EC2's token buckets hold launches back."),
        (volumes, "The bill and the waste include the root volumes."),
        (memory, "Jobs get the memory that they asked for."),
    ];
    let note = sentences.iter().filter(|(holds, _)| *holds).map(|(_, sentence)| sentence).join(" ");
    (!note.is_empty()).then_some(note)
}

fn pipelines_note(rules: &[Row]) -> Option<String> {
    let pipelines = rules.iter().map(|row| row.score.pipeline_times_s.len()).max().filter(|&most| most > 0)?;
    let mut times =
        rules.iter().filter_map(|row| Some(format!("{:.0} s under {}", row.score.mean_pipeline_time_s?, row.rule)));
    Some(format!("From start to end, the {} took on average {}.", count(pipelines, "pipeline"), times.join(", ")))
}

impl Display for ReplayReport {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.headline())?;
        self.verdict().map_or(Ok(()), |verdict| writeln!(f, "\n{verdict}"))?;
        table(f, COLUMNS.map(|(title, _)| title), self.rules.iter().map(Row::cells))?;
        legend(f, &COLUMNS)?;
        writeln!(f, "\n{}", self.notes.join("\n"))
    }
}

#[cfg(test)]
mod tests {
    use super::wait_beside;

    #[test]
    fn a_wait_is_called_longer_or_less_as_it_is() {
        assert_eq!(wait_beside(250.4, 180.0), "70 s longer (250 s against 180 s)");
        assert_eq!(wait_beside(90.0, 180.0), "90 s less (90 s against 180 s)");
        assert_eq!(wait_beside(180.2, 179.9), "just as long (180 s)");
    }
}
