//! How many spare nodes of a shape pay: those that would have saved the recent jobs more in waiting than they cost.

use super::CostPolicy;
use crate::model::{Interest, Span, Time};
use crate::plan::matching::Claims;

/// In this time an arrival fades to about a third.
const RECENT: Span = Span::minutes(20);
/// An arrival that has faded to less is forgotten.
const FAINT: f64 = 1e-3;
/// No spare is launched until jobs have been watched for this long.
const WATCH_FIRST: Span = Span::hours(1);
/// A spare is launched only if it is this many times as useful as one that is just kept, since its boot is paid too.
const FOR_LAUNCH: f64 = 2.0;

/// Counts one tick's arrivals, which it would have taken so many `nodes` to serve at once.
pub fn count(interest: &mut Interest, now: Time, nodes: u32, weight: f64) {
    let age = now - std::mem::replace(&mut interest.at, now);
    let left = (-age.as_seconds() / RECENT.as_seconds()).exp();
    interest.by_nodes.retain(|_, count| {
        *count *= left;
        *count >= FAINT
    });
    *interest.by_nodes.entry(nodes.max(1)).or_default() += weight;
}

/// The case for spare nodes of one shape.
pub struct Case {
    at: Time,
    /// Up to which spare, and how many times its cost each of them saved at that time. The first save the most.
    steps: Vec<(u32, f64)>,
}

impl Case {
    /// `gain` is what one arrival that need not wait saves, in seconds of a node.
    fn new(interest: &Interest, gain: f64) -> Self {
        // Nodes that only serve a wide job together share its gain with all before them that would get less.
        let mut groups: Vec<(u32, u32, f64)> = Vec::new();
        let each = |&(from, to, count): &(u32, u32, f64)| count / f64::from(to - from);
        for (&nodes, &count) in interest.by_nodes.range(1..) {
            let mut group = (groups.last().map_or(0, |&(_, to, _)| to), nodes, count);
            while let Some((from, _, count)) = groups.pop_if(|last| each(last) <= each(&group)) {
                group = (from, nodes, group.2 + count);
            }
            groups.push(group);
        }
        Self { at: interest.at, steps: groups.iter().map(|it| (it.1, each(it) * gain / RECENT.as_seconds())).collect() }
    }

    fn lasts(&self, saving: f64) -> Option<Time> {
        (saving > 1.0).then(|| self.at + Span::from_seconds(RECENT.as_seconds() * saving.ln()))
    }

    /// Until when the nth spare pays, if no more jobs come.
    pub fn keeps(&self, rank: u32) -> Option<Time> {
        self.lasts(self.steps.iter().find(|(most, _)| rank <= *most)?.1)
    }

    /// Interest only fades, so time alone never calls for a launch.
    fn launches(&self, now: Time) -> u32 {
        let pays = |(_, saving): &&(u32, f64)| self.lasts(saving / FOR_LAUNCH).is_some_and(|until| until > now);
        self.steps.iter().rfind(pays).map_or(0, |&(most, _)| most)
    }
}

impl CostPolicy<'_> {
    /// `worth` is that of a job's wait. `None` where an idle time is set, and until there is something to go by.
    pub(super) fn case(&self, shape: usize, worth: f64) -> Option<Case> {
        let terms = self.of(Some(shape)).filter(|it| self.has_learnt && self.chooses_idle_time(it))?;
        let interest =
            self.memory.pools.get(&terms.pool.name)?.interest.get(&self.tick.snapshot.shapes[shape].instance_type)?;
        Some(Case::new(interest, terms.wait.as_seconds() * worth / terms.cost))
    }

    pub(super) fn spares_lacking(&self, claims: &Claims) -> Vec<(usize, u64)> {
        let tick = self.tick;
        if !self.memory.experience.since.is_some_and(|since| tick.timers.passed(since + WATCH_FIRST)) {
            return Vec::new();
        }
        let wanted = self.shapes.iter().zip(self.growth()).enumerate().filter(|(_, (terms, _))| terms.prompt);
        let wanted = wanted.filter_map(|(shape, (terms, growth))| {
            Some((shape, self.case(shape, terms.worth)?.launches(tick.now()).max(growth.spares())))
        });
        let mut present = None;
        let lacking = wanted.filter(|(_, nodes)| *nodes > 0).map(|(shape, nodes)| {
            let present = present.get_or_insert_with(|| self.with_room(claims))[shape].len() as u64;
            (shape, u64::from(nodes).saturating_sub(present))
        });
        lacking.filter(|(_, nodes)| *nodes > 0).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many minutes each of the first five spares pays.
    fn minutes(arrivals: &[u32], gain: f64) -> [u32; 5] {
        let mut interest = Interest::default();
        arrivals.iter().for_each(|&nodes| count(&mut interest, Time::default(), nodes, 1.0));
        let case = Case::new(&interest, gain * RECENT.as_seconds());
        [1, 2, 3, 4, 5].map(|rank| case.keeps(rank).map_or(0, |until| until.unix() as u32 / 60))
    }

    #[test]
    fn the_nodes_of_a_wide_job_stay_together_and_the_first_longer_if_narrow_jobs_use_it_too() {
        assert_eq!(minutes(&[4], 8.0), [13, 13, 13, 13, 0]);
        assert_eq!(minutes(&[4], 3.0), [0; 5]);
        assert_eq!(minutes(&[1, 4], 6.0), [35, 13, 13, 13, 0]);
        assert_eq!(minutes(&[3, 4, 4, 4], 2.0), [13, 13, 13, 13, 0]);
    }
}
