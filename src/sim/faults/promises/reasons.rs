//! Everything that a tick does or leaves must have a reason, and the reason must be true.

use itertools::Itertools;

use super::Checker;
use super::buying::LINGERS;
use super::truth::{is_too_old, machines_of, minimum};
use crate::config::{BlackHole, Config, Pool};
use crate::control::{Fate, Outcome, Tick};
use crate::model::{
    Action, Ending, InstanceState, Name, OperatorAction, Reason, Spread, Stage as NodeStage, Staleness, Step,
};
use crate::sim::World;
use crate::sim::faults::stage::Stage;
use crate::sim::machines::Machine;

impl Checker {
    pub fn tick_ended(&mut self, stage: &Stage, tick: &Tick) {
        let (plan, world) = (&tick.plan, &*stage.world());
        self.require(tick.failed() || world.installation.is_some(), 6, || "the queue is not set up".into());
        self.check_journal(world);
        let is_explained = |host: &&Name| tick.outcomes.iter().any(|it| it.step.action.host() == Some(host));
        let unexplained = self.tick.changed_hosts.iter().find(|host| !is_explained(host)).cloned();
        self.require(unexplained.is_none(), 7, || format!("{unexplained:?} was changed for no stated reason"));
        let mute = plan.nodes.iter().find(|node| node.reasons.is_empty());
        self.require(mute.is_none(), 7, || format!("there is no reason for {mute:?}"));
        let (explained, waiting) = (plan.waiting.iter().map(|group| group.tasks).sum::<u64>(), self.tick.waiting.len());
        self.require(explained >= waiting as u64, 7, || format!("{explained} of {waiting} waiting tasks have a cause"));
        if plan.alerts.iter().any(|alert| matches!(alert, Reason::ManyOrphans { .. })) {
            self.require(tick.outcomes.is_empty(), 2, || "it acts on a view that it calls suspect".into());
        }
        for outcome in &tick.outcomes {
            let step = &outcome.step;
            let is_true = self.is_true(stage, world, step);
            self.require(is_true, 7, || format!("it would {}, but it is not so that {}", step.action, step.reason));
        }
        for pool in &world.config.pools {
            self.check_shrinking(stage, world, pool, tick);
        }
        self.check_priorities(stage, world, tick);
    }

    fn is_true(&self, stage: &Stage, world: &World, step: &Step) -> bool {
        let machine = match &step.action {
            Action::Remove(removal) => world.machine_index(&removal.instance),
            Action::Quarantine { instance, .. } => instance.as_ref().and_then(|id| world.machine_index(id)),
            action => action.host().and_then(|host| world.hosts.get(host)?.machine),
        };
        match (&step.reason, machine) {
            // A rate that the site has set convicts whatever exceeds it.
            (Reason::BlackHole { .. }, _) if has_rates(&world.config) => true,
            // Nobody could tell that from a black hole, unless the same work also ran elsewhere.
            (Reason::BlackHole { .. }, _)
                if step.action.host().is_some_and(|host| several_users_fail_on(world, host)) =>
            {
                true
            }
            // Nor from one beside a peer whose jobs only seem to last, being dead or timed by a wrong clock.
            (Reason::BlackHole { .. }, _) if self.tick.ghosts || self.clock_has_jumped => true,
            (Reason::BlackHole { .. }, None) => self.static_has_failed,
            (Reason::BlackHole { .. }, Some(machine)) => stage.vitals[machine].black_hole,
            (Reason::InstanceGone { .. }, Some(machine)) => {
                // EC2 goes on reporting a stop for a while after somebody else has started the instance again.
                let (it, by_hand) = (&world.machines[machine], stage.vitals[machine].started_by_hand);
                it.ended.is_some() || (by_hand && self.tick.began - it.instance.launched <= stage.weather.lag)
            }
            (Reason::Outdated { why }, Some(machine)) => self.may_be_replaced(stage, world, machine, *why),
            _ => true,
        }
    }

    /// It is out of date, and a node of the new kind has joined.
    fn may_be_replaced(&self, stage: &Stage, world: &World, machine: usize, why: Staleness) -> bool {
        let old = &world.machines[machine];
        let Some(pool) = world.config.pool(&old.instance.tags.pool) else { return why == Staleness::PoolDeleted };
        let has_joined =
            |index, it: &Machine| self.joined.contains(&index) || it.instance.tags.first_launched.is_some();
        let mut successors = machines_of(world, &pool.name)
            .filter(|(index, it)| has_joined(*index, it) && stage.vitals[*index].image == pool.image);
        match why {
            Staleness::Image => stage.vitals[machine].image != pool.image && successors.next().is_some(),
            Staleness::TypeRemoved => {
                let lacks_type = pool.instance_type(&old.instance.instance_type).is_none();
                // One that lacks a host could never be given one.
                lacks_type
                    && (successors.next().is_some()
                        || !self.joined.contains(&machine)
                        || stage.vitals[machine].troubled)
            }
            Staleness::Age => {
                [self.tick.clock, stage.clock_in(world)].iter().any(|&clock| is_too_old(pool, old, clock))
                    && successors.any(|(_, new)| new.instance.first_launched() > old.instance.first_launched())
            }
            _ => false,
        }
    }

    fn check_shrinking(&mut self, stage: &Stage, world: &World, pool: &Pool, tick: &Tick) {
        let nodes = || tick.plan.nodes.iter().filter(|node| node.pool == pool.name);
        let leaving = nodes()
            .filter(|node| matches!(node.stage, NodeStage::Ready | NodeStage::Draining))
            .filter(|node| node.reasons.iter().any(|reason| matches!(reason, Reason::Outdated { .. })))
            .count() as u32;
        self.require(leaving <= world.config.scale_down.replace_at_once, 5, || {
            format!("{leaving} nodes of pool {} are replaced at once", pool.name)
        });
        let idlers = tick.outcomes.iter().filter(|it| {
            matches!((&it.step.action, &it.step.reason, &it.result),
                (Action::Remove(removal), Reason::Idle { .. }, Fate::Done) if removal.pool == pool.name)
        });
        let (gone, before) = (idlers.count() as u32, self.tick.hosts.get(&pool.name).copied().unwrap_or(0));
        let least = minimum(pool, self.tick.clock).min(minimum(pool, stage.clock_in(world)));
        self.require(gone == 0 || before >= gone + least, 5, || format!("pool {} falls below {least}", pool.name));
    }

    /// No pool buys for jobs while one of a higher priority surely could.
    fn check_priorities(&mut self, stage: &Stage, world: &World, tick: &Tick) {
        let (config, budget) = (&world.config, &world.config.budget);
        let has_unlisted = tick.plan.nodes.iter().any(|node| node.reasons.contains(&Reason::NotListed));
        if tick.failed()
            || tick.outcomes.iter().any(Outcome::is_deferred)
            || has_unlisted
            || budget.max_cores.is_some()
            || budget.per_hour.is_some()
            || budget.per_month.is_some()
        {
            return;
        }
        let buyers = tick.outcomes.iter().filter_map(|it| match (&it.step.action, &it.step.reason) {
            (action, Reason::Demand { .. }) => config.pool(&action.order()?.pool),
            _ => None,
        });
        let is_paused = |request: &OperatorAction| matches!(request, OperatorAction::PauseLaunches { .. });
        let could_buy = |pool: &Pool| {
            let own = || machines_of(world, &pool.name);
            // A stopped instance that is no standby keeps its place until it is terminated.
            let is_being_removed = |it: &Machine| it.instance.tags.retired && it.instance.state != InstanceState::Gone;
            let present = own()
                .filter(|(_, it)| it.ended.is_none_or(|ended| world.now() - ended < LINGERS) || is_being_removed(it));

            (present.count() as u32) < pool.max_nodes
                && own().all(|(index, _)| !stage.vitals[index].troubled && !self.is_late(stage, world, pool, index))
                && !self.has_had_setback
                && !self.tick.unrestricted.contains(&pool.name)
                && !self.tick.requests_at_first.iter().any(is_paused)
                && !self.clock_has_jumped
                && pool.wait_for_static.is_none()
                // Its last places may be kept for a multi-host job.
                && self.tick.waiting.iter().all(|job| job.spec.spread == Spread::OneHost)
                && self.tick.waiting.iter().all(|job| self.may_buy_for(world, pool, job))
        };
        let passed_over = buyers
            .cartesian_product(&config.pools)
            .find(|(buyer, other)| other.priority > buyer.priority && could_buy(other));
        self.require(passed_over.is_none(), 7, || "a pool of a higher priority is passed over".into());
    }
}

fn has_rates(config: &Config) -> bool {
    let BlackHole { exit_rate, queues, hosts, .. } = &config.black_hole;
    exit_rate.is_some()
        || !queues.is_empty()
        || !hosts.is_empty()
        || config.pools.iter().any(|pool| pool.black_hole.is_some())
}

fn several_users_fail_on(world: &World, host: &Name) -> bool {
    let failures = world.accounting.iter().filter(|exit| exit.host == *host && exit.ending == Ending::Failed);
    !failures.map(|exit| &exit.user).all_equal()
}
