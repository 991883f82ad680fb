//! Charts as SVG, with no script and no outside resource.
//!
//! Positions are percentages of the plot and only the curves are stretched, so a chart takes any
//! width while its text keeps its size. A chart's `Display` is a `<figure>` for [`html`](super::html).

mod axis;
mod scatter;
#[cfg(test)]
mod tests;

use std::fmt::{self, Display, Formatter};

use itertools::Itertools;
use minijinja::HtmlEscape;

pub use scatter::{Dot, Group, Scatter};

use super::text::printable;
use crate::model::Time;
use axis::Axis;

pub(super) const STYLE: &str = include_str!("chart/chart.css");
/// A long series is thinned to this many columns.
const COLUMNS: f64 = 400.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Blue,
    Orange,
    Green,
    Purple,
    Red,
    Grey,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stroke {
    /// Each value holds until the next.
    Step,
    /// The same, filled down to zero.
    Area,
    /// Straight from value to value.
    Line,
}

#[derive(Debug, Clone)]
pub struct Series {
    pub name: String,
    pub tone: Tone,
    pub stroke: Stroke,
    /// Oldest first. A value that is not a number leaves a gap.
    pub points: Vec<(Time, f64)>,
}

/// Values of 0 or more over time. Later series are drawn over earlier ones.
#[derive(Debug, Clone)]
pub struct TimeChart {
    pub title: String,
    pub series: Vec<Series>,
}

impl Series {
    pub fn new(name: &str, tone: Tone, stroke: Stroke, points: impl IntoIterator<Item = (Time, f64)>) -> Self {
        Self { name: name.into(), tone, stroke, points: points.into_iter().collect() }
    }

    fn draw(&self, f: &mut Formatter<'_>, across: &Axis, up: &Axis) -> fmt::Result {
        let placed = self.points.iter().map(|&(at, value)| (across.percent(seconds(at)), 100.0 - up.percent(value)));
        let placed: Vec<_> = placed.collect();
        for stretch in placed.split_inclusive(|(_, y)| !y.is_finite()) {
            let points = thin(stretch.iter().copied().filter(|(_, y)| y.is_finite()));
            let (Some(&(left, first)), Some(&(right, _))) = (points.first(), stretch.last()) else { continue };
            let path = match self.stroke {
                Stroke::Line => points.iter().map(|(x, y)| format!("L{x:.2} {y:.1}")).join(""),
                Stroke::Step | Stroke::Area => {
                    let steps = points.iter().dedup_by(|a, b| a.1 == b.1);
                    steps.map(|(x, y)| format!("H{x:.2}V{y:.1}")).join("") + &format!("H{right:.2}")
                }
            };
            if self.stroke == Stroke::Area {
                write!(f, r#"<path class="area {}" d="M{left:.2} 100V{first:.1}{path}V100Z"/>"#, self.tone)?;
            }
            write!(f, r#"<path class="curve {}" d="M{left:.2} {first:.1}{path}"/>"#, self.tone)?;
        }
        Ok(())
    }
}

impl TimeChart {
    /// The chart as an SVG file of its own.
    pub fn file(&self) -> String {
        let keys = self
            .series
            .iter()
            .map(|series| format!(r#"<tspan class="dot {}" dx="16">■ </tspan>{}"#, series.tone, as_text(&series.name)));
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" class="chart" width="800" height="340" viewBox="0 0 800 340">
<style>{STYLE}</style><rect class="paper" width="800" height="340"/>
<text x="16" y="28"><tspan class="title">{}</tspan>{}</text>
<svg class="plot" x="56" y="52" width="712" height="252">{}</svg></svg>
"#,
            as_text(&self.title),
            keys.format(""),
            fmt::from_fn(|f| self.plot(f)),
        )
    }

    fn plot(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let Some((first, last)) = points().map(|(at, _)| *at).minmax().into_option() else {
            return f.write_str(r#"<text x="50%" y="50%" text-anchor="middle">Nothing has been measured yet.</text>"#);
        };
        let (across, up) = (Axis::of_time(first, last), Axis::up_from_zero(points().map(|(_, value)| *value)));
        grid(f, &across, &up)?;
        f.write_str(r#"<svg viewBox="0 0 100 100" preserveAspectRatio="none">"#)?;
        self.series.iter().try_for_each(|series| series.draw(f, &across, &up))?;
        f.write_str("</svg>")
    }
}

impl Display for TimeChart {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let keys = self.series.iter().map(|series| (series.name.as_str(), series.tone));
        open_figure(f, &self.title, keys, 190)?;
        self.plot(f)?;
        f.write_str("</svg></figure>")
    }
}

fn seconds(at: Time) -> f64 {
    (at - Time::default()).as_seconds()
}

/// Keeps the first, lowest, highest and last point of each column, so that no peak is lost.
fn thin(points: impl Iterator<Item = (f64, f64)>) -> Vec<(f64, f64)> {
    let mut kept = Vec::new();
    for (_, column) in &points.chunk_by(|(x, _)| (x * COLUMNS / 100.0) as u32) {
        let column: Vec<_> = column.collect();
        let extremes = column.iter().position_minmax_by(|a, b| a.1.total_cmp(&b.1));
        let (low, high) = extremes.into_option().unwrap_or_default();
        kept.extend([0, low, high, column.len() - 1].into_iter().sorted().dedup().map(|index| column[index]));
    }
    kept
}

/// XML forbids control characters even when they are escaped.
fn as_text(name: &str) -> String {
    HtmlEscape(&printable(name)).to_string()
}

fn open_figure<'a>(
    f: &mut Formatter<'_>,
    title: &str,
    keys: impl Iterator<Item = (&'a str, Tone)>,
    height: u32,
) -> fmt::Result {
    let title = as_text(title);
    write!(f, r#"<figure class="chart"><figcaption><b>{title}</b>"#)?;
    for (name, tone) in keys {
        write!(f, r#" <span><i class="{tone}"></i>{}</span>"#, as_text(name))?;
    }
    write!(f, r#"</figcaption><svg class="plot" width="100%" height="{height}" role="img" aria-label="{title}">"#)
}

fn grid(f: &mut Formatter<'_>, across: &Axis, up: &Axis) -> fmt::Result {
    for (percent, label) in up.marks() {
        let y = 100.0 - percent;
        write!(f, r#"<line class="grid" x2="100%" y1="{y:.1}%" y2="{y:.1}%"/>"#)?;
        write!(f, r#"<text y="{y:.1}%" dx="-8" dy="4" text-anchor="end">{label}</text>"#)?;
    }
    across.marks().try_for_each(|(x, label)| {
        write!(f, r#"<text x="{x:.1}%" y="100%" dy="19" text-anchor="middle">{label}</text>"#)
    })
}
