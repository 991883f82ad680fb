//! What each level of `haste` stands for. The figures come from replays; see `docs/cost.md`.

use crate::config::Haste;
use crate::model::Span;

pub struct Tuning {
    /// How much longer than a boot a task may wait behind brief ones, in boots.
    pub patience: f64,
    /// For how long its pool's cheapest node would be paid to give one job the room on a large one.
    pub favour: Span,
    /// How long an arrival counts as recent.
    pub recency: Span,
    /// The allowance for spare nodes, as a share of what the pool's busy nodes cost.
    pub share: f64,
    /// How many of its dearest nodes count as busy in any case, so that an empty pool has spares too.
    pub floor: f64,
    /// A spare is launched on this share of the interest that would keep it, since its boot is paid too.
    pub for_launch: f64,
    /// The nth spare needs n to this power times the interest of the first: it is far less often used.
    pub steepness: i32,
    /// The same for a spare that costs n times the pool's cheapest: small ones serve more jobs for the money.
    pub smallness: f64,
}

const BALANCED: Tuning = Tuning {
    patience: 1.0 / 6.0,
    favour: Span::ZERO,
    recency: Span::minutes(10),
    share: 0.14,
    floor: 0.0,
    for_launch: 0.4,
    steepness: 4,
    smallness: 1.2,
};
const FRUGAL: Tuning =
    Tuning { patience: 1.0 / 3.0, recency: Span::minutes(5), share: 0.03, for_launch: 0.0, ..BALANCED };
const CHEAPEST: Tuning = Tuning { patience: 1.0, share: 0.0, ..FRUGAL };
const QUICK: Tuning = Tuning {
    patience: 0.0,
    favour: Span::hours(15),
    recency: Span::minutes(35),
    share: 0.5,
    floor: 0.5,
    for_launch: 0.6,
    ..BALANCED
};
const QUICKEST: Tuning = Tuning {
    favour: Span::hours(30),
    recency: Span::minutes(70),
    share: 14.0,
    floor: 1.0,
    steepness: 3,
    smallness: 2.35,
    ..QUICK
};

impl Tuning {
    pub fn of(haste: Haste) -> &'static Self {
        match haste.0 {
            ..=1 => &CHEAPEST,
            2 => &FRUGAL,
            3 => &BALANCED,
            4 => &QUICK,
            5.. => &QUICKEST,
        }
    }
}
