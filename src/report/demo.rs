//! The demo, as a timeline for a terminal of 80 columns.

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use serde::Serialize;

use super::plan::{age, step};
use super::text::count;
use crate::control::Outcome;
use crate::model::{Action, Plan, Reason, Time, Totals};
use crate::sim::demo::{Scene, Tally};

const WIDTH: usize = 80;
const HEADER: &str = "TIME   NODES  RUN  WAIT  ";
const BARS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MOST_BARS: usize = 60;
const NEXT: &str = "Next: gridtide demo --listen 9717    the same cluster on the status page
      gridtide init                  a configuration for your own";

#[derive(Serialize)]
pub struct DemoReport<'a> {
    #[serde(skip)]
    setting: String,
    #[serde(skip)]
    scenes: &'a [Scene],
    timeline: Vec<Moment<'a>>,
    summary: Summary,
}

#[derive(Serialize)]
struct Moment<'a> {
    at: Time,
    nodes: usize,
    #[serde(flatten)]
    totals: Totals,
    users: Option<&'a str>,
    outcomes: &'a [Outcome],
    #[serde(skip)]
    remarks: Vec<(Style, String)>,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    tally: Tally,
    cost: f64,
    /// Of keeping the nodes of the busiest moment all the time.
    cost_without_scaling: f64,
}

impl<'a> DemoReport<'a> {
    pub fn new(setting: String, scenes: &'a [Scene], tally: Tally) -> Self {
        let plans = || scenes.iter().map(|scene| &scene.tick.plan);
        let hours = plans().tuple_windows().map(|(earlier, later)| (later.at - earlier.at).as_hours()).sum::<f64>();
        let summary = Summary {
            tally,
            cost: plans().next_back().map_or(0.0, |plan| plan.spend.this_month),
            cost_without_scaling: plans().map(|plan| plan.spend.per_hour).fold(0.0, f64::max) * hours,
        };
        let earlier = [None].into_iter().chain(plans().map(Some));
        let moments = scenes.iter().zip(earlier).map(|(scene, earlier)| Moment {
            at: scene.tick.plan.at,
            nodes: scene.tick.plan.nodes.len(),
            totals: scene.tick.plan.totals,
            users: scene.users.as_deref(),
            outcomes: &scene.tick.outcomes,
            remarks: remarks(scene, earlier.unwrap_or(&scene.tick.plan)),
        });
        Self { setting, scenes, timeline: moments.filter(|moment| !moment.remarks.is_empty()).collect(), summary }
    }

    /// Demand and capacity over the whole time, to one scale.
    fn tide(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let per_bar = self.scenes.len().div_ceil(MOST_BARS).max(1);
        let bars = |slots: fn(&Totals) -> u64| {
            let highest = |scenes: &[Scene]| scenes.iter().map(|scene| slots(&scene.tick.plan.totals)).max();
            self.scenes.chunks(per_bar).filter_map(highest).collect_vec()
        };
        let rows = [
            ("slots wanted", AnsiColor::Yellow, bars(|it| it.running_slots + it.eligible_slots)),
            ("slots rented", AnsiColor::Blue, bars(|it| it.slots + it.booting_slots)),
        ];
        let most = rows.iter().flat_map(|(_, _, bars)| bars).copied().fold(1, u64::max);
        for (name, colour, bars) in rows {
            let bar = |slots: &u64| BARS[(slots * (BARS.len() as u64 - 1)).div_ceil(most) as usize];
            let style = colour.on_default();
            writeln!(f, "{name}  {style}{}{style:#}", bars.iter().map(bar).collect::<String>().trim_end())?;
        }
        Ok(())
    }
}

/// What is worth telling of a tick.
fn remarks(Scene { users, tick }: &Scene, earlier: &Plan) -> Vec<(Style, String)> {
    let (plan, plain) = (&tick.plan, Style::new());
    let mut remarks = Vec::from_iter(users.clone().map(|deed| (plain.bold(), deed)));
    let mut registered = Vec::new();
    for Outcome { step: taken, .. } in &tick.outcomes {
        match &taken.action {
            Action::SetUp { .. } => {
                remarks.push((plain, "keep the queue open to jobs, although it has no host".into()))
            }
            Action::Register { host, .. } => registered.push(host),
            Action::Launch(_) => remarks.push((AnsiColor::Green.on_default(), step(taken))),
            Action::Remove(removal) => {
                let host = removal.host.as_ref().unwrap_or(&removal.instance.0);
                remarks.push((AnsiColor::Cyan.on_default(), format!("remove {host}, because {}", taken.reason)));
            }
            _ => remarks.push((plain, step(taken))),
        }
    }
    remarks.extend((!registered.is_empty()).then(|| (plain, format!("register {}", registered.iter().join(", ")))));
    let unserved = plan.waiting.iter().filter(|group| !group.cause.is_served());
    for group in unserved.filter(|group| earlier.waiting.iter().all(|it| it.cause.code() != group.cause.code())) {
        let jobs = group.examples.iter().join(", ");
        remarks.push((AnsiColor::Yellow.on_default(), format!("launch nothing for job {jobs}: {}", group.cause)));
    }
    if plan.totals.slots > earlier.totals.slots {
        remarks.push((plain, format!("{} come up", count(plan.totals.slots - earlier.totals.slots, "slot"))));
    }
    match &plan.nodes[..] {
        _ if plan.nodes.len() >= earlier.nodes.len() => {}
        [] => remarks.push((plain, "back at zero: nothing is being paid for".into())),
        [last] => {
            let busy = last.reasons.iter().find(|reason| matches!(reason, Reason::RunningJob { .. }));
            remarks.extend(last.host.as_ref().zip(busy).map(|(host, why)| (plain, format!("keep {host}: {why}"))));
        }
        _ => {}
    }
    remarks
}

/// In colour.
impl Display for DemoReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n\n{HEADER}WHAT HAPPENS, AND WHY", textwrap::fill(&self.setting, WIDTH))?;
        for Moment { at, nodes, totals, remarks, .. } in &self.timeline {
            let Totals { running_tasks, waiting_tasks, .. } = totals;
            let mut margin =
                format!("{}  {nodes:5}  {running_tasks:3}  {waiting_tasks:4}", super::zone::local(*at).format("%H:%M"));
            for (style, remark) in remarks {
                for line in textwrap::wrap(remark, textwrap::Options::new(WIDTH - HEADER.len()).subsequent_indent("  "))
                {
                    writeln!(f, "{:1$}{style}{line}{style:#}", std::mem::take(&mut margin), HEADER.len())?;
                }
            }
        }
        writeln!(f)?;
        self.tide(f)?;
        let Summary { tally, cost, cost_without_scaling } = &self.summary;
        let (first, last) = self.timeline.iter().map(|moment| moment.at).minmax().into_option().unwrap_or_default();
        let summary = format!(
            "In {}, {} finished on {}, and {} were lost. That cost ${cost:.2}; \
             the nodes of the busiest moment, kept all that time, would have cost ${cost_without_scaling:.2}.",
            age(last - first),
            count(tally.jobs_finished, "job"),
            count(tally.nodes_launched, "node"),
            tally.jobs_lost,
        );
        writeln!(f, "\n{}\n\n{NEXT}", textwrap::fill(&summary, WIDTH))
    }
}
