//! The provably cheapest packing of a few tasks, by trying every way to split them.

use smallvec::SmallVec;

use super::{Load, NodeType, TIE};
use crate::plan::matching::demand::Item;

/// The most subsets that are tried: eight different tasks, or 255 alike.
const MOST_SUBSETS: usize = 256;

/// `None` if there are too many tasks.
pub fn pack(items: &[Item], counts: &[u64], node_types: &[NodeType<'_>]) -> Option<Vec<Load>> {
    // A subset is a number with one digit for each item, counting its tasks.
    let mut digits: SmallVec<[(usize, usize); 8]> = SmallVec::new();
    let mut subsets = 1usize;
    for (item, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
        digits.push((item, subsets));
        subsets = subsets.checked_mul(usize::try_from(count).ok()? + 1).filter(|&subsets| subsets <= MOST_SUBSETS)?;
    }
    let tasks_of = |subset: usize| -> SmallVec<[(usize, u32); 8]> {
        digits.iter().map(|&(item, weight)| (item, (subset / weight % (counts[item] as usize + 1)) as u32)).collect()
    };
    let all: Vec<_> = (0..subsets).map(tasks_of).collect();
    let on_one_node: Vec<(usize, &NodeType<'_>)> =
        (1..subsets).filter_map(|subset| Some((subset, cheapest(items, &all[subset], node_types)?))).collect();

    // For each subset: its cost, its number of nodes, and its last node.
    let mut best: Vec<(f64, u32, usize)> = vec![(0.0, 0, 0)];
    for subset in 1..subsets {
        let parts = on_one_node.iter().enumerate().take_while(|(_, (part, _))| *part <= subset);
        let within =
            parts.filter(|(_, (part, _))| all[*part].iter().zip(&all[subset]).all(|(part, whole)| part.1 <= whole.1));
        let ways = within.map(|(index, (part, node_type))| {
            (best[subset - part].0 + node_type.price, best[subset - part].1 + 1, index)
        });
        // At the same cost more nodes win: small ones are the sooner empty.
        let cheaper = |a: &(f64, u32, usize), b: &(f64, u32, usize)| match (a.0 - b.0).abs() <= TIE * a.0 {
            true => b.1.cmp(&a.1),
            false => a.0.total_cmp(&b.0),
        };
        best.push(ways.min_by(cheaper)?);
    }

    let (mut loads, mut subset): (Vec<Load>, _) = (Vec::new(), subsets - 1);
    while subset > 0 {
        let (part, node_type) = on_one_node[best[subset].2];
        let tasks: Vec<(usize, u32)> = all[part].iter().copied().filter(|(_, count)| *count > 0).collect();
        match loads.last_mut().filter(|last| last.shape == node_type.shape && last.tasks == tasks) {
            Some(last) => last.nodes += 1,
            None => loads.push(Load { shape: node_type.shape, tasks, nodes: 1 }),
        }
        subset -= part;
    }
    Some(loads)
}

fn cheapest<'v>(items: &[Item], tasks: &[(usize, u32)], node_types: &'v [NodeType<'v>]) -> Option<&'v NodeType<'v>> {
    let count: u32 = tasks.iter().map(|(_, count)| count).sum();
    if count > 1 && tasks.iter().any(|&(item, count)| count > 0 && items[item].alone) {
        return None;
    }
    let used = |dimension: usize| {
        tasks.iter().map(|&(item, count)| items[item].size[dimension] * f64::from(count)).sum::<f64>()
    };
    let holds = |node_type: &&NodeType<'_>| {
        tasks.iter().all(|&(item, count)| count <= items[item].most[node_type.shape])
            && (count == 1
                || node_type.room.iter().enumerate().all(|(dimension, room)| used(dimension) <= room * (1.0 + TIE)))
    };
    node_types.iter().filter(holds).min_by(|a, b| a.price.total_cmp(&b.price))
}
