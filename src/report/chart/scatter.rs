//! Labelled points against two axes that start at zero.

use std::fmt::{self, Display, Formatter};

use super::axis::{Axis, brief};
use super::{Tone, as_text, grid, open_figure};

const HEIGHT: f64 = 300.0;
/// Labels are laid out for a phone's plot, in pixels; a wider one only moves them apart.
const NARROWEST: f64 = 280.0;
const LETTER: f64 = 6.6;
const LINE: f64 = 14.0;
const GAP: f64 = 9.0;

#[derive(Debug, Clone)]
pub struct Scatter {
    pub title: String,
    pub x_title: String,
    pub y_title: String,
    pub groups: Vec<Group>,
}

/// Dots of one colour, named in the legend.
#[derive(Debug, Clone)]
pub struct Group {
    pub name: String,
    pub tone: Tone,
    pub dots: Vec<Dot>,
}

#[derive(Debug, Clone)]
pub struct Dot {
    /// Written beside it, unless empty.
    pub label: String,
    pub x: f64,
    pub y: f64,
}

/// The room that a dot or a label takes, one line high.
#[derive(Clone, Copy)]
struct Room {
    left: f64,
    right: f64,
    middle: f64,
}

impl Room {
    fn meets(&self, other: &Room) -> bool {
        self.left < other.right && other.left < self.right && (self.middle - other.middle).abs() < LINE - 1.0
    }
}

impl Group {
    fn drawable(&self) -> impl Iterator<Item = &Dot> {
        self.dots.iter().filter(|dot| dot.x.is_finite() && dot.y.is_finite())
    }
}

impl Display for Scatter {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let dots = || self.groups.iter().flat_map(Group::drawable);
        let across = Axis::up_from_zero(dots().map(|dot| dot.x));
        let up = Axis::up_from_zero(dots().map(|dot| dot.y));
        let place = |dot: &Dot| (across.percent(dot.x), (100.0 - up.percent(dot.y)) * HEIGHT / 100.0);
        open_figure(f, &self.title, self.groups.iter().map(|group| (group.name.as_str(), group.tone)), HEIGHT as u32)?;
        grid(f, &across, &up)?;
        let taken = dots().map(place).map(|(x, middle)| {
            let x = x * NARROWEST / 100.0;
            Room { left: x - 5.0, right: x + 5.0, middle }
        });
        let mut taken: Vec<Room> = taken.collect();
        for group @ Group { tone, .. } in &self.groups {
            for dot in group.drawable() {
                let (x, y) = place(dot);
                let hint = format!("{} {}: {}, {}", group.name, dot.label, brief(dot.x), brief(dot.y));
                write!(f, r#"<svg class="{tone}" x="{x:.2}%" y="{y:.1}"><title>{}</title>"#, as_text(&hint))?;
                label(f, &dot.label, (x * NARROWEST / 100.0, y), &mut taken)?;
                f.write_str(r#"<circle class="dot" r="4.5"/></svg>"#)?;
            }
        }
        write!(
            f,
            r#"</svg><p class="axes">↑ {} &emsp; → {}</p></figure>"#,
            as_text(&self.y_title),
            as_text(&self.x_title)
        )
    }
}

/// Writes it in the nearest free room, with a line to its dot if that is not right beside it.
fn label(f: &mut Formatter<'_>, text: &str, (x, y): (f64, f64), taken: &mut Vec<Room>) -> fmt::Result {
    if text.is_empty() {
        return Ok(());
    }
    let width = text.chars().count() as f64 * LETTER;
    let rises = (0..16).flat_map(|lines| [-1.0, 1.0].map(|sign| sign * f64::from(lines) * LINE));
    let rooms =
        rises.flat_map(|dy| [x + GAP, x - GAP - width].map(|left| Room { left, right: left + width, middle: y + dy }));
    let inside =
        |room: &Room| room.left >= 0.0 && room.right <= NARROWEST + 16.0 && (0.0..=HEIGHT).contains(&room.middle);
    let free = rooms.filter(inside).find(|room| !taken.iter().any(|other| room.meets(other)));
    // The hint on the dot still names it.
    let Some(room) = free else { return Ok(()) };
    taken.push(room);
    let ((dx, anchor), dy) = (if room.left > x { (GAP, "start") } else { (-GAP, "end") }, room.middle - y);
    if dy.abs() > 1.0 {
        write!(f, r#"<line class="leader" x2="{:.0}" y2="{dy:.0}"/>"#, dx * 0.8)?;
    }
    write!(f, r#"<text class="label" x="{dx}" y="{:.0}" text-anchor="{anchor}">{}</text>"#, dy + 4.0, as_text(text))
}
