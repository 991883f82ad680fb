//! What a seed makes of the week: the jobs, the trouble, and when each comes. Times are in seconds.

use fastrand::Rng;
use strum::VariantArray;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Trouble {
    RestartMaster,
    KillMaster,
    Reconfigure,
    ReserveNow,
    ReserveLater,
    MaintenanceNow,
    MaintenanceNextMonth,
    Drain,
    Reboot,
    Hold,
    Requeue,
    Vanish,
    KillDaemon,
    KillDaemonInCall,
}

#[derive(Debug, Clone, Copy)]
pub enum Size {
    OneHost(u32),
    /// Four slots, and in Slurm all of a node's memory, as for any job that names none.
    WholeNode,
    /// More slots than one node has.
    Parallel(u32),
    TwoWholeNodes,
}

impl Size {
    pub fn slots(self) -> u32 {
        match self {
            Self::OneHost(slots) | Self::Parallel(slots) => slots,
            Self::WholeNode => 4,
            Self::TwoWholeNodes => 8,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    pub user: &'static str,
    pub size: Size,
    /// More than one make an array.
    pub tasks: u32,
    pub throttle: Option<u32>,
    pub seconds: u32,
    pub limit_minutes: Option<u32>,
    pub rerunnable: bool,
}

#[derive(Debug, Clone)]
pub enum Event {
    /// Each job depends on the one before it.
    Submit(Vec<Job>),
    /// `choice` picks among the nodes or jobs that there are by then.
    Trouble { kind: Trouble, lasts: f64, choice: usize },
    /// A user asks why a job waits, and why the nodes stay.
    Ask,
}

pub fn draw(chance: &mut Rng, length: f64) -> Vec<(f64, Event)> {
    let mut events = work(chance, length);
    events.extend(trouble(chance, length));
    events.extend((1..(length / 30.0) as u32).map(|n| (f64::from(n) * 30.0, Event::Ask)));
    events.sort_by(|a, b| a.0.total_cmp(&b.0));
    events
}

fn between(chance: &mut Rng, least: u32, most: u32) -> f64 {
    f64::from(chance.u32(least * 10..=most * 10)) / 10.0
}

/// Busy spells, and lulls in which the cluster can shrink to nothing.
fn work(chance: &mut Rng, length: f64) -> Vec<(f64, Event)> {
    let (mut events, mut at, mut count) = (Vec::new(), 0.0, 0);
    let mut lull = between(chance, 90, 180);
    while at < length {
        let links = if chance.u8(..5) == 0 { chance.u32(2..=3) } else { 1 };
        events.push((at, Event::Submit((count..count + links).map(|number| job(chance, number)).collect())));
        count += links;
        at += between(chance, 2, 16);
        if at > lull {
            at += between(chance, 40, 200);
            lull = at + between(chance, 90, 180);
        }
    }
    events
}

fn job(chance: &mut Rng, number: u32) -> Job {
    let (size, tasks) = match chance.u8(..20) {
        0..8 => (Size::OneHost(1 << chance.u8(..3)), 1),
        8 => (Size::OneHost(8), 1),
        9..12 => (Size::WholeNode, 1),
        12..16 => (Size::OneHost(chance.u32(1..=2)), chance.u32(3..=8)),
        16..18 => (Size::Parallel(2 * chance.u32(5..=6)), 1),
        _ => (Size::TwoWholeNodes, 1),
    };
    Job {
        name: format!("j{number}"),
        user: if chance.bool() { "alice" } else { "bob" },
        size,
        tasks,
        throttle: (tasks > 1 && chance.bool()).then(|| chance.u32(2..=3)),
        seconds: chance.u32(5..=if tasks > 1 { 20 } else { 45 }),
        limit_minutes: [None, Some(10), Some(20), Some(60)][chance.usize(..4)],
        rerunnable: chance.u8(..4) > 0,
    }
}

/// Every kind comes once before any comes again, so three minutes see them all.
fn trouble(chance: &mut Rng, length: f64) -> Vec<(f64, Event)> {
    let (mut events, mut deck, mut at) = (Vec::new(), Vec::new(), 10.0);
    while at < length {
        if deck.is_empty() {
            deck = Trouble::VARIANTS.to_vec();
            chance.shuffle(&mut deck);
        }
        let kind = deck.pop().unwrap();
        let lasts = match kind {
            Trouble::RestartMaster | Trouble::KillMaster => between(chance, 1, 25),
            _ => between(chance, 15, 60),
        };
        events.push((at, Event::Trouble { kind, lasts, choice: chance.usize(..1000) }));
        at += between(chance, 4, 18);
    }
    events
}
