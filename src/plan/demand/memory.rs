//! Memory that a scheduler compares just once, although a parallel job may use it for each slot.
//! The job would start on a type that has too little, so more is preferred and not required.

use crate::config::Config;
use crate::model::{Offer, Snapshot, Stock};
use crate::plan::fit::{Berth, Need};

/// Drops each of `berths` for which another has more of the memory that the job may use.
pub fn keep_roomiest(
    snapshot: &Snapshot,
    config: &Config,
    prospects: &[Offer],
    need: Need<'_>,
    berths: &mut Vec<(usize, Berth)>,
) {
    let share = |&(shape, berth): &(usize, Berth)| {
        let asks = need.asks.iter().filter(|ask| snapshot.cluster[ask.resource].used_per_slot && ask.amount > 0.0);
        let shares = asks.filter_map(|ask| {
            let offered = Stock::find(&prospects[shape].stock, ask.resource)?.total;
            Some(offered / (ask.amount * f64::from(berth.slots.min(need.layout.slots))))
        });
        shares.fold(1.0, f64::min)
    };
    let holds_the_job = |&&(shape, berth): &&(usize, Berth)| {
        let nodes = config.pool(&snapshot.shapes[shape].pool).map_or(0, |pool| pool.max_nodes);
        berth.slots.saturating_mul(nodes) >= need.layout.slots
    };
    let has_gpus = |shape: usize| snapshot.shapes[shape].hardware.gpus > 0;
    // Memory alone is no reason to buy GPUs.
    let [best_without_gpus, best] = [false, true].map(|with_gpus| {
        let rivals = berths.iter().filter(holds_the_job).filter(|(shape, _)| with_gpus || !has_gpus(*shape));
        rivals.map(share).fold(0.0, f64::max)
    });
    berths.retain(|berth| share(berth) >= if has_gpus(berth.0) { best } else { best_without_gpus });
}
