//! The list of jobs, and each job's page.

use std::cell::OnceCell;

use indexmap::IndexMap;
use itertools::Itertools;
use minijinja::{Value, context};
use rustc_hash::FxBuildHasher;

use super::{View, list};
use crate::model::{Cause, Cluster, JobId, Name, OwnerId, Run, RunState, Time, count};
use crate::plan::{Explanation, JobExplanation, Planned, Verdict};
use crate::report::chart::Tone;
use crate::report::explain::{self, GROUPS_SHOWN};
use crate::report::plan::step;

const JOBS_ON_A_PAGE: usize = 100;
const RUNS_SHOWN: usize = 50;
const HOSTS_SHOWN: usize = 3;

/// The tasks of one job that run, or that wait for one cause.
struct Row<'a> {
    job: JobId,
    owner: OwnerId,
    tasks: u64,
    slots: u64,
    since: Time,
    state: State<'a>,
}

enum State<'a> {
    /// Indices into the waiting jobs and into the causes.
    Waiting { job: usize, cause: usize },
    /// They are all suspended, or none is.
    Started(Vec<&'a Run>),
}

impl State<'_> {
    fn look(&self) -> (&'static str, Tone) {
        match self {
            Self::Waiting { .. } => ("waiting", Tone::Blue),
            Self::Started(runs) if runs[0].state == RunState::Running => ("running", Tone::Green),
            Self::Started(_) => ("suspended", Tone::Orange),
        }
    }
}

/// In the scheduler's order.
fn waiting_rows<'a>(planned: Planned<'a>) -> impl Iterator<Item = Row<'a>> {
    let (cluster, verdicts) = (&planned.snapshot.cluster, &planned.plan.verdicts);
    verdicts.portions.iter().sorted_by_key(|portion| portion.job).map(move |portion| {
        let (job, tasks) = (&cluster.waiting[portion.job as usize], u64::from(portion.tasks));
        let slots = tasks * u64::from(cluster.terms_of(job.request).fewest_slots());
        let since = planned.waiting_since(job, &verdicts.causes[portion.cause as usize]);
        let state = State::Waiting { job: portion.job as usize, cause: portion.cause as usize };
        Row { job: job.id, owner: job.owner, tasks, slots, since, state }
    })
}

fn started_rows<'a>(runs: impl Iterator<Item = &'a Run>) -> impl Iterator<Item = Row<'a>> {
    let mut jobs = IndexMap::<_, Vec<&Run>, FxBuildHasher>::default();
    runs.for_each(|run| jobs.entry((run.job, run.state == RunState::Running)).or_default().push(run));
    jobs.into_values().map(|runs| Row {
        job: runs[0].job,
        owner: runs[0].owner,
        tasks: runs.len() as u64,
        slots: runs.iter().map(|run| u64::from(run.slots())).sum(),
        since: runs.iter().map(|run| run.started).fold(runs[0].started, Time::min),
        state: State::Started(runs),
    })
}

fn hosts<'a>(names: impl Iterator<Item = &'a Name>) -> Value {
    let names = names.unique().collect_vec();
    let shown = names.iter().take(HOSTS_SHOWN).map(|name| name.as_str());
    context! { shown => list(shown), more => names.len().saturating_sub(HOSTS_SHOWN) }
}

impl View<'_> {
    pub(super) fn jobs(&self) -> Value {
        context! { jobs => self.job_list(JOBS_ON_A_PAGE) }
    }

    /// Those that are searched for. A number finds the jobs whose numbers begin with it.
    pub(super) fn job_list(&self, size: usize) -> Option<Value> {
        let planned = self.planned?;
        let (cluster, causes) = (&planned.snapshot.cluster, &planned.plan.verdicts.causes);
        let (names, (numbers, words)) = (self.words.names, self.query.terms.numbers_and_words());
        let (of_owners, of_causes) =
            (vec![OnceCell::new(); cluster.tables.owners.len()], vec![OnceCell::new(); causes.len()]);
        let describe = |row: &Row<'_>| {
            let owner: &String = of_owners[row.owner.0 as usize].get_or_init(|| {
                let owner = &cluster[row.owner];
                format!("{} {}", names.user(&owner.user), names.text(owner.project.as_deref().unwrap_or_default()))
            });
            let details = match &row.state {
                State::Waiting { job, cause } => {
                    let (terms, index, cause) =
                        (cluster.terms_of(cluster.waiting[*job].request), *cause, &causes[*cause]);
                    let why: &String =
                        of_causes[index].get_or_init(|| format!("{} {}", cause.code(), self.words.plain(cause, cause)));
                    format!("{why} {}", terms.places.iter().map(|place| &place.queue).format(" "))
                }
                State::Started(runs) => {
                    let places = runs.iter().flat_map(|run| &run.shares).flat_map(|share| [&share.host, &share.queue]);
                    places.chain(names.are_shown.then_some(&runs[0].name)).join(" ")
                }
            };
            format!("{} {owner} {details}", row.state.look().0)
        };
        let is_wanted = |row: &Row<'_>| {
            numbers.iter().all(|number| row.job.to_string().starts_with(number)) && words.are_in(|| describe(row))
        };
        let rows = waiting_rows(planned).chain(started_rows(cluster.running.iter())).filter(is_wanted).collect_vec();
        Some(self.query.page_of(&rows, size, |row| self.job_row(planned, row)))
    }

    pub(super) fn jobs_on(&self, planned: Planned<'_>, host: &Name) -> Value {
        let runs = planned.snapshot.cluster.running.iter().filter(|run| run.shares.iter().any(|it| it.host == *host));
        self.query.page_of(&started_rows(runs).collect_vec(), JOBS_ON_A_PAGE, |row| self.job_row(planned, row))
    }

    fn job_row(&self, planned: Planned<'_>, row: &Row<'_>) -> Value {
        let (cluster, (state, tone)) = (&planned.snapshot.cluster, row.state.look());
        let (why, on) = match &row.state {
            State::Waiting { job, cause } => {
                let cause = planned.plan.verdicts.causes[*cause].in_full(&cluster.waiting[*job], cluster);
                (Some(self.words.sentences(&[cause])), None)
            }
            State::Started(runs) => (None, Some(hosts(runs.iter().flat_map(|run| &run.shares).map(|it| &it.host)))),
        };
        context! {
            id => row.job.0,
            state,
            tone => tone.to_string(),
            tasks => row.tasks,
            slots => row.slots,
            age => self.words.age(row.since),
            why,
            on,
            ..self.owner(cluster, row.owner),
        }
    }

    fn owner(&self, cluster: &Cluster, owner: OwnerId) -> Value {
        let (owner, names) = (&cluster[owner], self.words.names);
        context! { user => names.user(&owner.user), account => owner.project.as_ref().map(|it| names.text(it)) }
    }

    pub(super) fn job(&self, subject: &str) -> Value {
        let (id, live, interruptions) = match self.planned.and_then(|it| Some((it, it.explain(subject)?))) {
            Some((planned, Explanation::Job(job))) => {
                (Some(job.job), Some((self.live_job(planned, &job), job.running_tasks > 0)), job.interruptions)
            }
            Some((_, Explanation::EndedJob(job))) => (Some(job.job), None, job.interruptions),
            _ => (subject.split(['.', '_', '[']).next().and_then(|id| id.parse().ok()).map(JobId), None, Vec::new()),
        };
        let has_run = live.as_ref().is_none_or(|(_, runs)| *runs);
        let cost = id.filter(|_| has_run).and_then(|id| self.job_cost(id));
        let is_booked = cost.as_ref().is_some_and(|cost| cost.get_attr("unknown").is_ok_and(|it| !it.is_true()));
        context! {
            id => id.map_or(subject.into(), |id| id.to_string()),
            missing => self.planned.is_some() && live.is_none() && interruptions.is_empty() && !is_booked,
            job => live.map(|(job, _)| job),
            interruptions => list(interruptions.iter().map(|it| self.words.markup(&explain::interruption(it)))),
            cost,
        }
    }

    fn live_job(&self, planned: Planned<'_>, job: &JobExplanation) -> Value {
        let (cluster, words) = (&planned.snapshot.cluster, &self.words);
        let runs = cluster.running.iter().filter(|run| run.job == job.job).collect_vec();
        let owner = cluster.waiting.iter().find(|it| it.id == job.job).map(|it| it.owner);
        let is_suspended = job.waiting.iter().all(|part| matches!(part.cause, Cause::Suspended { .. }));
        let (state, tone) = match job.running_tasks {
            0 if is_suspended => ("suspended", Tone::Orange),
            0 => ("waiting", Tone::Blue),
            _ => ("running", Tone::Green),
        };
        let waiting = job.waiting.iter().map(|part| {
            context! { tasks => count(part.tasks, "task"), why => words.about(&part.cause, &part.cause) }
        });
        let run = |run: &&Run| {
            context! {
                task => run.task,
                slots => run.slots(),
                on => hosts(run.shares.iter().map(|share| &share.host)),
                started => words.moment(run.started),
                limit => cluster[run.request].time_limit().map(|limit| words.moment(run.started + limit)),
            }
        };
        let fit = |verdict: &Verdict| {
            context! {
                names => hosts(verdict.names.iter()),
                slots => verdict.slots,
                idle => verdict.idle,
                fits => verdict.misfits.is_empty(),
                why => words.about(explain::fit(verdict), &verdict.misfits),
            }
        };
        let (types, more_types) = explain::types_worth_showing(job);
        context! {
            state,
            tone => tone.to_string(),
            name => runs.first().filter(|_| words.names.are_shown).map(|run| run.name.as_str()),
            owner => owner.or(runs.first().map(|run| run.owner)).map(|owner| self.owner(cluster, owner)),
            request => words.text(&job.request.join(", ")),
            waiting => list(waiting),
            waiting_since => job.waiting_since.map(|since| words.moment(since)),
            expected_start => job.expected_start.or(job.turn.map(|turn| turn.expected)).map(|at| words.moment(at)),
            launches_fail => job.launches_fail,
            turn => job.turn.map(|turn| context! { latest => turn.latest.map(|at| words.moment(at)) }),
            runs => list(runs.iter().take(RUNS_SHOWN).map(run)),
            tasks => runs.len(),
            near_miss => job.near_miss.as_ref().map(explain::near_miss),
            hosts => list(job.hosts.iter().take(GROUPS_SHOWN).map(fit)),
            more_hosts => job.hosts.iter().skip(GROUPS_SHOWN).map(|group| group.names.len()).sum::<usize>(),
            types => list(types.into_iter().map(fit)),
            more_types,
            steps => list(job.actions.iter().map(|it| words.about(step(it), it))),
        }
    }
}
