//! Free slots and response times, as a table.

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use serde::Serialize;

use super::plan::age;
use super::text::{count, section, table};
use crate::config::Publish;
use crate::model::{Misfit, Name, Span};
use crate::plan::capacity::{Bottleneck, Capacity, Figures, Window};

const HEADER: [&str; 10] =
    ["VO", "QUEUE", "RUNNING", "WAITING", "CAP", "FREE NOW", "AFTER GROWTH", "ESTIMATE", "WORST", "LIMITED BY"];
const ALL: &str = "(all)";

#[derive(Serialize)]
pub struct CapacityReport<'a>(pub &'a Capacity);

impl CapacityReport<'_> {
    /// Each with its VO and its queue.
    fn rows(&self) -> Vec<(String, String, &Figures)> {
        let shown = |name: &Name| name.replace('\n', "\u{fffd}");
        let mut rows = self.0.queues.iter().map(|it| (ALL.into(), shown(&it.queue), &it.figures)).collect_vec();
        for vo in &self.0.vos {
            let its = vo.queues.iter().filter(|it| vo.queues.len() == 1 || !is_shut_out(&it.figures)).collect_vec();
            rows.extend(its.iter().map(|it| (shown(&vo.vo), shown(&it.queue), &it.figures)));
            rows.extend((its.len() != 1).then(|| (shown(&vo.vo), ALL.into(), &vo.figures)));
        }
        rows
    }
}

fn is_shut_out(figures: &Figures) -> bool {
    figures.running + figures.waiting == 0
        && matches!(figures.limited_by, Bottleneck::Misfit { misfit: Misfit::AccessDenied { .. } })
}

fn cells((vo, queue, figures): &(String, String, &Figures)) -> [String; 10] {
    let time = |seconds: Option<u64>| seconds.map_or("-".into(), |seconds| age(Span::from_seconds(seconds as f64)));
    let limited_by = match (&figures.limited_by, &figures.growth_limited_by) {
        (Bottleneck::Hosts, growth) => growth.to_string(),
        (now, _) => now.to_string(),
    };
    [
        vo.clone(),
        queue.clone(),
        figures.running.to_string(),
        figures.waiting.to_string(),
        figures.cap.map_or("-".into(), |cap| cap.to_string()),
        figures.free_now.to_string(),
        figures.free_after_growth.to_string(),
        time(figures.estimated_response_s),
        time(figures.worst_response_s),
        limited_by.replace('\n', "\u{fffd}"),
    ]
}

fn window(window: &Window) -> String {
    match window.duration_s {
        Some(seconds) => format!("{} for {}", count(window.slots, "slot"), Span::from_seconds(seconds as f64)),
        None => format!("{} with no time limit", count(window.slots, "slot")),
    }
}

impl Display for CapacityReport<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let published = match self.0.publish {
            Publish::Now => "now",
            Publish::AfterGrowth => "after growth",
        };
        writeln!(
            f,
            "RUNNING and WAITING count jobs, and CAP and the free figures count slots. The slots free \
             {published} are published."
        )?;
        let rows = self.rows();
        table(f, HEADER, rows.iter().map(cells))?;
        let windows = rows.iter().filter_map(|(vo, queue, figures)| {
            let windows = figures.windows.as_ref()?.iter().map(window).join(", or ");
            Some(format!("{vo} in {queue}: {}", if windows.is_empty() { "nothing" } else { &windows }))
        });
        section(f, "Could start now:", windows)
    }
}
