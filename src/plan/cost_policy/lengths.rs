//! How long jobs last, as far as their time limits and the past tell.

use crate::model::{Ask, BriefJobs, Ending, Experience, ResourceId, Span};
use crate::plan::tick::Tick;

/// A job that is over this soon costs more in booting than in running.
const BRIEF: Span = Span::minutes(2);
/// After so many brief jobs, a user's next is expected to be brief too.
const BRIEF_IN_A_ROW: u32 = 2;
/// Users keep to one kind of work for days, and a weekend must not erase that.
const PATTERN_LASTS: Span = Span::hours(24 * 7);
/// The weight of the latest job in a user's usual time, and what each job leaves of the sums over all.
const LATEST: f64 = 0.3;
const FADING: f64 = 0.999;
/// A longer time limit stands for none.
const LONGEST_LIMIT: Span = Span::hours(24 * 365);

pub fn learn(tick: &Tick<'_>, known: &mut Experience) {
    let (now, exits) = (tick.now(), &tick.snapshot.exits);
    for exit in exits {
        let seconds = exit.ran_for.as_seconds();
        known.since.get_or_insert(now);
        known.jobs_ended = known.jobs_ended.saturating_add(1);
        known.run_times = (known.run_times.0 * FADING + seconds, known.run_times.1 * FADING + seconds * seconds);
        if exit.ran_for > BRIEF {
            known.brief.remove(&exit.user);
        } else if exit.ending == Ending::Succeeded {
            let new = BriefJobs { in_a_row: 0, usual: exit.ran_for, last: now };
            let jobs = known.brief.entry(exit.user.clone()).or_insert(new);
            let usual = Span::from_seconds(jobs.usual.as_seconds() * (1.0 - LATEST) + seconds * LATEST);
            *jobs = BriefJobs { in_a_row: jobs.in_a_row.saturating_add(1), usual, last: now };
        }
    }
    if !exits.is_empty() {
        known.brief.retain(|_, jobs| now - jobs.last < PATTERN_LASTS);
    }
}

pub fn time_limit(asks: &[Ask]) -> Option<Span> {
    let ask = asks.iter().find(|ask| ask.resource == ResourceId::TIME)?;
    Some(Span::from_seconds(ask.amount)).filter(|&limit| limit <= LONGEST_LIMIT)
}

/// The length of the job that a second of work is typically part of. A plain mean would hide the
/// few long jobs that keep nodes running.
pub fn typical(known: &Experience) -> Span {
    Span::from_seconds(known.run_times.1 / known.run_times.0.max(1.0))
}

/// For each of the cluster's owners, how long the next job takes if it is expected to be brief.
pub fn brief_by_owner(tick: &Tick<'_>, known: &Experience) -> Vec<Option<Span>> {
    let cluster = tick.cluster();
    let usual_lengths = cluster.tables.owners.iter().map(|owner| known.brief.get(&owner.user));
    let mut usual_lengths: Vec<_> =
        usual_lengths.map(|jobs| jobs.filter(|jobs| jobs.in_a_row >= BRIEF_IN_A_ROW)).collect();
    // Brief jobs end first, so the accounting is slow to tell that a user has gone over to long ones.
    for run in &cluster.running {
        usual_lengths[run.owner.0 as usize]
            .take_if(|jobs| run.started + BRIEF >= jobs.last && tick.timers.passed(run.started + BRIEF));
    }
    usual_lengths.into_iter().map(|jobs| Some(jobs?.usual + Span::seconds(1))).collect()
}

/// `None` unless the job is brief, by its owner's past or by its limit.
pub fn brief(usual_length: Option<Span>, asks: &[Ask]) -> Option<Span> {
    usual_length.into_iter().chain(time_limit(asks).filter(|&limit| limit <= BRIEF)).min()
}
