//! Filling one node with as much value as a bounded search finds.

use smallvec::SmallVec;

use super::{NodeType, TIE};
use crate::model::UNLIMITED;
use crate::plan::matching::demand::Item;

/// Search steps for all the patterns of one packing, so that its time does not grow with its variety.
const STEPS_IN_ALL: usize = 1_000_000;
const MOST_STEPS: usize = 20_000;
/// The search aims at these shares of the best conceivable value in turn. A high aim rules out most
/// choices at once, and so leads straight to tasks that complement each other.
const AIMS: [f64; 4] = [0.997, 0.98, 0.93, 0.0];

pub struct Filler<'a> {
    items: &'a [Item],
    prices: Vec<f64>,
    /// The items that fit any node type, with their value, the most valuable first.
    order: Vec<(usize, f64)>,
    steps: usize,
}

/// Each item with its number of tasks.
type Tasks = Vec<(usize, u32)>;

/// An item that may be added to the node.
struct Choice<'a> {
    item: usize,
    size: &'a [f64],
    value: f64,
    most: u32,
}

/// One dimension of the node.
struct Room {
    left: f64,
    price: f64,
    /// The least and the most of it that any choice needs for each slot.
    per_slot: (f64, f64),
}

struct Search<'a> {
    choices: &'a [Choice<'a>],
    rooms: SmallVec<[Room; 4]>,
    steps: usize,
    /// Less than this is not looked at.
    floor: f64,
    /// With this much the search ends.
    enough: f64,
    taken: Tasks,
    best: Option<(Tasks, f64)>,
}

impl<'a> Filler<'a> {
    pub fn new(items: &'a [Item], counts: &[u64], node_types: &[NodeType<'_>], prices: &[f64]) -> Self {
        let valued = |(index, item): (usize, &Item)| {
            let cheapest =
                node_types.iter().filter(|it| item.most[it.shape] > 0).map(|it| it.price).reduce(f64::min)?;
            let worth = || item.size.iter().zip(prices).map(|(size, price)| size * price).sum();
            (counts[index] > 0).then(|| (index, if item.alone { cheapest } else { worth() }))
        };
        let mut order: Vec<(usize, f64)> = items.iter().enumerate().filter_map(valued).collect();
        order.sort_by(|a, b| b.1.total_cmp(&a.1));
        let steps = (STEPS_IN_ALL / (items.len() * node_types.len()).max(1)).min(MOST_STEPS);
        Self { items, prices: prices.to_vec(), order, steps }
    }

    /// With its value.
    pub fn largest(&self, counts: &[u64]) -> Option<(usize, f64)> {
        self.order.iter().copied().find(|&(item, _)| counts[item] > 0)
    }

    /// The tasks for one node, one of them `seed`, and their value. `None` if it is surely below `least`.
    pub fn fill(
        &self,
        node_type: &NodeType<'_>,
        counts: &[u64],
        seed: (usize, f64),
        least: f64,
    ) -> Option<(Tasks, f64)> {
        let (seed, seed_value) = seed;
        if self.items[seed].alone {
            return Some((vec![(seed, 1)], seed_value));
        }
        let choice = |&(item, value): &(usize, f64)| {
            let Item { size, most, alone } = &self.items[item];
            let most =
                (u64::from(most[node_type.shape]).min(counts[item]) as u32).saturating_sub((item == seed).into());
            (most > 0 && !alone).then_some(Choice { item, size, value, most })
        };
        let choices: Vec<Choice<'_>> = self.order.iter().filter_map(choice).collect();
        let room = |(dimension, &room): (usize, &f64)| {
            let shares = choices.iter().map(|choice| choice.size[dimension] / choice.size[0]);
            let per_slot = shares.fold((UNLIMITED, 0.0f64), |(least, most), it| (least.min(it), most.max(it)));
            Room { left: (room - self.items[seed].size[dimension]).max(0.0), price: self.prices[dimension], per_slot }
        };
        let rooms = node_type.room.iter().enumerate().map(room).collect();
        let mut search =
            Search { choices: &choices, rooms, steps: 0, floor: 0.0, enough: 0.0, taken: Vec::new(), best: None };
        let conceivable = seed_value + search.hope();
        let mut higher_aim = 1.0f64;
        for aim in AIMS {
            if search.best.is_some() || conceivable * higher_aim < least {
                break;
            }
            (search.steps, search.floor) = (self.steps, conceivable * aim);
            search.enough = conceivable * higher_aim.min(AIMS[0]);
            search.descend(0, seed_value);
            higher_aim = aim;
        }
        let (mut tasks, value) = search.best?;
        match tasks.iter_mut().find(|(item, _)| *item == seed) {
            Some((_, count)) => *count += 1,
            None => tasks.push((seed, 1)),
        }
        Some((tasks, value))
    }
}

impl Search<'_> {
    /// Without a floor, the first descent is plain first-fit-decreasing. It always completes.
    fn descend(&mut self, from: usize, value: f64) {
        if value >= self.floor {
            self.best = Some((self.taken.clone(), value));
            self.floor = value * (1.0 + TIE);
        }
        let hope = self.hope();
        if hope == 0.0 || value + hope < self.floor {
            return;
        }
        for (index, choice) in self.choices.iter().enumerate().skip(from) {
            self.steps = self.steps.saturating_sub(1);
            for count in (1..=choice.most.min(self.times(choice.size))).rev() {
                self.take(choice.size, count.into());
                self.taken.push((choice.item, count));
                self.descend(index + 1, value + choice.value * f64::from(count));
                self.taken.pop();
                self.take(choice.size, -f64::from(count));
                if self.steps == 0 || self.best.as_ref().is_some_and(|(_, best)| *best >= self.enough) {
                    return;
                }
                self.steps -= 1;
            }
        }
    }

    /// The most that the rest of the node can be worth, given what the choices need for each slot.
    fn hope(&self) -> f64 {
        let scarce = self.rooms.iter().filter(|room| room.per_slot.0 > 0.0);
        let slots = scarce.map(|room| room.left / room.per_slot.0).fold(UNLIMITED, f64::min);
        let slots = f64::from((slots + TIE) as u32);
        self.rooms.iter().map(|room| room.price * room.left.min(slots * room.per_slot.1).max(0.0)).sum()
    }

    fn times(&self, size: &[f64]) -> u32 {
        let needed = || self.rooms.iter().zip(size).filter(|(_, size)| **size > 0.0);
        if needed().any(|(room, size)| *size > room.left * (1.0 + TIE)) {
            return 0;
        }
        needed().map(|(room, size)| (room.left / size + TIE) as u32).min().unwrap_or(0)
    }

    fn take(&mut self, size: &[f64], count: f64) {
        self.rooms.iter_mut().zip(size).for_each(|(room, size)| room.left -= size * count);
    }
}
