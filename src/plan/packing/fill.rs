//! Filling one node with as much value as a bounded search finds.

use smallvec::SmallVec;

use super::{Item, TIE, Vessel};
use crate::model::UNLIMITED;

/// Search steps for all the patterns of one packing, so that its time does not grow with its variety.
const STEPS_IN_ALL: usize = 6_000_000;
const MOST_STEPS: usize = 20_000;

pub struct Filler<'a> {
    items: &'a [Item],
    prices: Vec<f64>,
    /// The items that fit any vessel, with their value, the most valuable first.
    order: Vec<(usize, f64)>,
    steps: usize,
}

type Room = SmallVec<[f64; 4]>;

struct Search<'a> {
    filler: &'a Filler<'a>,
    /// Position in `order` and how many may be taken, for the items that are left and fit.
    open: Vec<(usize, u32)>,
    steps: usize,
    /// The value of a node that is full in every dimension.
    perfect: f64,
    taken: Vec<(usize, u32)>,
    best: (Vec<(usize, u32)>, f64),
}

impl<'a> Filler<'a> {
    pub fn new(items: &'a [Item], counts: &[u64], vessels: &[Vessel<'_>], prices: &[f64]) -> Self {
        let valued = |(index, item): (usize, &Item)| {
            let cheapest = vessels.iter().filter(|it| item.most[it.shape] > 0).map(|it| it.price).reduce(f64::min)?;
            (counts[index] > 0).then(|| (index, if item.alone { cheapest } else { worth(&item.size, prices) }))
        };
        let mut order: Vec<(usize, f64)> = items.iter().enumerate().filter_map(valued).collect();
        order.sort_by(|a, b| b.1.total_cmp(&a.1));
        let steps = (STEPS_IN_ALL / (order.len() * vessels.len()).max(1)).min(MOST_STEPS);
        Self { items, prices: prices.to_vec(), order, steps }
    }

    pub fn largest(&self, counts: &[u64]) -> Option<usize> {
        self.order.iter().map(|&(item, _)| item).find(|&item| counts[item] > 0)
    }

    /// The tasks for one node, one of them `seed`, and their value.
    pub fn fill(&self, vessel: &Vessel<'_>, counts: &[u64], seed: usize) -> (Vec<(usize, u32)>, f64) {
        let seed_value = self.order.iter().find(|(item, _)| *item == seed).map_or(0.0, |(_, value)| *value);
        if self.items[seed].alone {
            return (vec![(seed, 1)], seed_value);
        }
        let open = self.order.iter().enumerate().filter_map(|(position, &(item, _))| {
            let most = u64::from(self.items[item].most[vessel.shape]).min(counts[item]) as u32;
            let most = most.saturating_sub((item == seed).into());
            (most > 0 && !self.items[item].alone).then_some((position, most))
        });
        let mut search = Search {
            filler: self,
            open: open.collect(),
            steps: self.steps,
            perfect: worth(vessel.room, &self.prices),
            taken: Vec::new(),
            best: (Vec::new(), 0.0),
        };
        search.descend(0, &less(vessel.room, &self.items[seed].size, 1), seed_value);
        let (mut tasks, value) = search.best;
        match tasks.iter_mut().find(|(item, _)| *item == seed) {
            Some((_, count)) => *count += 1,
            None => tasks.push((seed, 1)),
        }
        (tasks, value)
    }
}

impl Search<'_> {
    /// The first descent is plain first-fit-decreasing, and always completes.
    fn descend(&mut self, from: usize, room: &[f64], value: f64) {
        if value > self.best.1 * (1.0 + TIE) {
            self.best = (self.taken.clone(), value);
        }
        if room[0] < 1.0 || value + worth(room, &self.filler.prices) <= self.best.1 * (1.0 + TIE) {
            return;
        }
        for index in from..self.open.len() {
            let (position, most) = self.open[index];
            let (item, each) = self.filler.order[position];
            let size = &self.filler.items[item].size;
            self.steps = self.steps.saturating_sub(1);
            for count in (1..=most.min(times(room, size))).rev() {
                self.taken.push((item, count));
                self.descend(index + 1, &less(room, size, count), value + each * f64::from(count));
                self.taken.pop();
                if self.steps == 0 || self.best.1 >= self.perfect * 0.998 {
                    return;
                }
                self.steps -= 1;
            }
        }
    }
}

fn worth(amounts: &[f64], prices: &[f64]) -> f64 {
    amounts.iter().zip(prices).filter(|(amount, _)| **amount < UNLIMITED).map(|(amount, price)| amount * price).sum()
}

fn times(room: &[f64], size: &[f64]) -> u32 {
    if room.iter().zip(size).any(|(room, size)| *size > room * (1.0 + TIE)) {
        return 0;
    }
    room.iter()
        .zip(size)
        .filter(|(_, size)| **size > 0.0)
        .map(|(room, size)| (room / size + TIE) as u32)
        .min()
        .unwrap_or(0)
}

fn less(room: &[f64], size: &[f64], count: u32) -> Room {
    room.iter().zip(size).map(|(room, size)| (room - size * f64::from(count)).max(0.0)).collect()
}
