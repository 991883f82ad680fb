//! Who is charged for what, and what a budget of one's own stops.

use chrono_tz::Tz;

use super::*;
use crate::plan::cost::{By, Cost, Question, Tally};

/// A node of 4 slots and 16G that costs 60 an hour, so 1 a minute.
fn world(keys: &str) -> World {
    let mut world = World::new(&format!("pools: [{{ instance_types: [{{ name: m7i.xlarge, price: 60 }}] }}]\n{keys}"));
    world.plan();
    world
}

fn pass(world: &mut World, minutes: u32) {
    for _ in 0..minutes {
        world.wait("1m");
        world.plan();
        world.snapshot.exits.clear();
    }
}

/// The accounting tells of the job at the next tick.
fn account_for(world: &mut World, job: JobId, task: Option<u32>, user: &str, ran_for: &str) {
    let usage = TaskUsage { slots: 1, ..TaskUsage::default() };
    let accounted = Accounted { ended: Some(world.snapshot.now), usage, ..Accounted::default() };
    let (name, queue, host, ran_for) = ("job".into(), "all.q".into(), "node1".into(), ran_for.parse().unwrap());
    let (user, ending) = (user.into(), Ending::Succeeded);
    world.snapshot.exits.push(Exit { job, task, name, user, queue, host, ran_for, ending, accounted });
}

fn leave(world: &mut World, job: JobId) {
    world.cluster().running.retain(|run| run.job != job);
}

fn question(by: By) -> Question {
    Question { by, since: None, until: None, spread: false, job: None, zone: Tz::UTC }
}

/// Each page is handed over twice, as after a kill.
fn answer(world: &World, earlier: &[LedgerPage], question: Question) -> Cost {
    let mut tally = Tally::new(question);
    earlier
        .iter()
        .cloned()
        .chain(world.memory.ledger.pending_pages())
        .flat_map(|it| [it.clone(), it])
        .for_each(|it| tally.add(it));
    let cost = tally.finish(world.snapshot.now);
    let sum: f64 = cost.rows.iter().map(|row| row.amount.cost).sum();
    assert!((sum - cost.total).abs() < 1e-6, "{cost:?}");
    cost
}

fn rows(cost: &Cost) -> String {
    cost.rows.iter().map(|row| format!("{} {:.2}", row.name, row.amount.cost)).collect::<Vec<_>>().join(", ")
}

fn by_user(world: &World) -> String {
    rows(&answer(world, &[], question(By::User)))
}

#[test]
fn each_run_of_a_standby_has_its_own_boot_and_the_time_between_is_free() {
    let mut world = world("");
    world.add_booting("m7i.xlarge");
    for _ in 0..2 {
        let instance = &mut world.snapshot.instances[0];
        (instance.state, instance.launched, instance.ended) = (InstanceState::Alive, world.snapshot.now, None);
        pass(&mut world, 1);
        world.join(0);
        pass(&mut world, 2);
        world.cluster().hosts.clear();
        let instance = &mut world.snapshot.instances[0];
        (instance.state, instance.ended) = (InstanceState::Stopped, Some(world.snapshot.now));
        instance.tags.standby = Some(instance.launched);
        pass(&mut world, 10);
    }
    assert_eq!(by_user(&world), "(boot) 4.00, (idle) 2.00");
    assert_eq!(world.plan().spend.this_month.round(), 6.0);
}

#[test]
fn a_node_is_split_by_the_largest_share_and_the_rest_has_rows_of_its_own() {
    let mut world = world("");
    world.add_booting("m7i.xlarge");
    pass(&mut world, 1);
    world.join(0);
    pass(&mut world, 2);
    let [alice, bob] = [job(), job().by("bob").asks("mem=8G")].map(|spec| world.run(spec, "node1"));
    pass(&mut world, 8);
    for (job, user) in [(alice, "alice"), (bob, "bob")] {
        leave(&mut world, job);
        account_for(&mut world, job, Some(1), user, "8m");
    }
    pass(&mut world, 1);
    world.remove_all();
    pass(&mut world, 30);
    assert_eq!(by_user(&world), "bob 4.00, alice 2.00, (boot) 2.00, (idle) 3.00, (unused room) 2.00");
    assert_eq!(rows(&answer(&world, &[], Question { spread: true, ..question(By::Job) })), "2 8.67, 1 4.33");
    let whole = answer(&world, &[], question(By::Type));
    assert_eq!(rows(&whole), "m7i.xlarge 13.00");
    assert_eq!(whole.fixed_cluster.map(|it| (it.nodes, it.cost.round())), Some((1, 42.0)));
    assert!(world.memory.ledger.nodes.is_empty() && world.memory.ledger.tasks.is_empty());
}

#[test]
fn shares_that_add_up_to_more_than_the_node_are_scaled_down() {
    let mut world = world("");
    world.add_node("m7i.xlarge");
    world.run(job().slots(3), "node1");
    world.run(job().by("bob").asks("mem=12G"), "node1");
    pass(&mut world, 10);
    assert_eq!(by_user(&world), "alice 5.00, bob 5.00");
    assert!((world.memory.ledger.spent[&Spender::User]["bob"].month - 5.0).abs() < 1e-9);
}

#[test]
fn brief_requeued_and_lingering_tasks_each_count_once() {
    let mut world = world("");
    world.add_node("m7i.xlarge");
    let [requeued, lingering, late] = ["alice", "bob", "carol"].map(|user| world.run(job().by(user), "node1"));
    pass(&mut world, 4);
    account_for(&mut world, JobId(99), None, "dave", "24s");
    account_for(&mut world, lingering, Some(1), "bob", "4m");
    leave(&mut world, late);
    account_for(&mut world, late, Some(1), "carol", "4m");
    let delayed = world.snapshot.exits.pop();
    // Slurm accounts for no attempt that it requeues, so this one is taken to have ended as the next began.
    let restarted = world.snapshot.now + Span::seconds(30);
    world.cluster().running.iter_mut().find(|run| run.job == requeued).unwrap().started = restarted;
    pass(&mut world, 2);
    world.snapshot.exits.extend(delayed);
    leave(&mut world, lingering);
    pass(&mut world, 14);
    assert_eq!(by_user(&world), "alice 5.00, bob 1.00, carol 1.00, dave 0.10, (unused room) 12.90");
    let of_job = answer(&world, &[], Question { job: Some(requeued), ..question(By::Job) });
    assert_eq!(of_job.job.unwrap().attempts, 2);
}

#[test]
fn a_requeued_attempt_ends_when_its_job_began_to_wait_again() {
    let mut world = world("");
    world.add_node("m7i.xlarge");
    let [requeued, _lost] = ["alice", "bob"].map(|user| world.run(job().by(user), "node1"));
    pass(&mut world, 4);
    world.cluster().running.clear();
    world.submit(job().blocked(Block::Held));
    let since = world.snapshot.now + Span::seconds(12);
    let again = &mut world.cluster().waiting[0];
    (again.id, again.since) = (requeued, since);
    pass(&mut world, 14);
    assert!(by_user(&world).starts_with("bob 1.12, alice 1.05, "), "{}", by_user(&world));
}

#[test]
fn an_attempt_that_no_tick_saw_does_not_replace_the_requeued_one_before_it() {
    for (accounts_later_start, attempts) in [(false, 2), (true, 1)] {
        let mut world = world("");
        world.cluster().quirks.accounts_later_start = accounts_later_start;
        world.add_node("m7i.xlarge");
        let id = world.run(job(), "node1");
        pass(&mut world, 1);
        leave(&mut world, id);
        world.wait("10s");
        world.plan();
        world.wait("20s");
        account_for(&mut world, id, Some(1), "alice", "10s");
        pass(&mut world, 14);
        let of_job = answer(&world, &[], Question { job: Some(id), ..question(By::Job) });
        assert_eq!(of_job.job.unwrap().attempts, attempts);
    }
}

#[test]
fn a_job_that_no_tick_saw_lies_on_its_hosts_as_the_accounting_says() {
    let mut world = world("");
    let hosts = [0; 2].map(|_| world.add_node("m7i.xlarge"));
    world.run(job().slots(3), &hosts[0]);
    pass(&mut world, 2);
    account_for(&mut world, JobId(99), None, "bob", "2m");
    let accounted = &mut world.snapshot.exits[0].accounted;
    (accounted.usage.slots, accounted.other_hosts) = (5, vec![hosts[1].clone()]);
    let share = |(host, slots)| HostShare { host, slots, resources: Vec::new() };
    accounted.by_host = hosts.into_iter().zip([1, 4]).map(share).collect();
    pass(&mut world, 1);
    assert!(by_user(&world).starts_with("bob 2.50, alice 2.25, "), "{}", by_user(&world));
}

#[test]
fn one_users_part_is_the_same_however_it_is_grouped() {
    let mut world = world("");
    world.add_node("m7i.xlarge");
    let [_, of_bob] = [job(), job().by("bob").slots(2)].map(|spec| world.run(spec, "node1"));
    pass(&mut world, 8);
    let of_alice = |question| {
        let mut tally = Tally::new(question).only_of(Some("alice".into()));
        world.memory.ledger.pending_pages().for_each(|page| tally.add(page));
        tally.finish(world.snapshot.now)
    };
    for (by, name) in [(By::User, "alice"), (By::Job, "1"), (By::Pool, "general"), (By::Day, "2026-01-15")] {
        let cost = of_alice(question(by));
        assert_eq!((rows(&cost), cost.total.round(), cost.fixed_cluster), (format!("{name} 2.00"), 2.0, None));
    }
    assert_eq!(rows(&of_alice(Question { spread: true, ..question(By::Type) })), "m7i.xlarge 2.67");
    assert_eq!(of_alice(Question { job: Some(of_bob), ..question(By::Job) }).job, None);
}

#[test]
fn the_turn_of_a_month_renews_the_budgets_and_splits_the_cost() {
    let mut world = world("budget: { users: { alice: { per_day: 5, per_month: 5 } } }");
    let midnight = world.snapshot.now.end_of_month();
    world.snapshot.now = midnight - Span::minutes(6);
    world.plan();
    world.add_node("m7i.xlarge");
    world.run(job().slots(4), "node1");
    pass(&mut world, 5);
    let topics: Vec<_> = world.plan().plan.alerts.iter().map(Reason::topic).collect();
    assert!(topics.len() == 2 && topics[0] != topics[1], "{topics:?}");
    pass(&mut world, 3);
    assert_eq!(world.plan().plan.budgets.iter().map(|it| it.spent.round()).collect::<Vec<_>>(), [2.0, 2.0]);
    let [old, new] = [(None, Some(midnight)), (Some(midnight), None)]
        .map(|(since, until)| rows(&answer(&world, &[], Question { since, until, ..question(By::User) })));
    assert_eq!((&*old, &*new), ("alice 6.00", "alice 2.00"));
}

#[test]
fn the_new_month_gets_only_its_own_part_of_the_time_between_two_ticks() {
    let mut world = world("");
    let midnight = world.snapshot.now.end_of_month();
    world.snapshot.now = midnight - Span::minutes(8);
    world.plan();
    (0..2).for_each(|_| _ = world.add_node("m7i.xlarge"));
    pass(&mut world, 4);
    let last_month = &mut world.snapshot.instances[1];
    (last_month.state, last_month.ended) = (InstanceState::Gone, Some(midnight - Span::minutes(1)));
    world.wait("7m");
    let spend = world.plan().spend;
    let ledger = answer(&world, &[], Question { since: Some(midnight), ..question(By::Pool) });
    assert_eq!([spend.this_month, ledger.total].map(f64::round), [3.0, 3.0]);
    assert!((spend.core_hours_this_month - ledger.core_hours).abs() < 1e-9, "{spend:?}");
}

#[test]
fn a_node_that_is_paid_for_beyond_its_end_is_no_part_of_the_peak_then() {
    for (billing, life, total) in [("per_second", "20s", 4.0), ("hourly", "5m", 240.0)] {
        let types = "instance_types: [{ name: m7i.xlarge, price: 60 }]";
        let mut world = World::new(&format!("pools: [{{ max_nodes: 2, billing: {billing}, {types} }}]"));
        for _ in 0..2 {
            (0..2).for_each(|_| _ = world.add_node("m7i.xlarge"));
            world.plan();
            world.wait(life);
            world.remove_all();
            world.plan();
        }
        let cost = answer(&world, &[], question(By::Pool));
        assert_eq!((cost.fixed_cluster.unwrap().nodes, cost.total.round()), (2, total), "{billing}");
    }
}

#[test]
fn an_outage_is_a_gap_and_a_lost_state_books_nothing_twice() {
    let mut world = world("");
    world.add_node("m7i.xlarge");
    let unaccounted = world.run(job().slots(4), "node1");
    pass(&mut world, 5);
    leave(&mut world, unaccounted);
    world.wait("12h");
    let mut meanwhile = Tally::new(question(By::User));
    meanwhile.add_open(&world.memory.ledger, world.snapshot.now);
    assert_eq!(meanwhile.finish(world.snapshot.now).gaps.iter().map(|it| it.hours()).collect::<Vec<_>>(), [12.0]);
    pass(&mut world, 1);
    assert_eq!(by_user(&world), "alice 5.00, (gap) 721.00");
    assert_eq!(rows(&answer(&world, &[], question(By::Day))), "2026-01-15 720.00, 2026-01-16 6.00");
    let in_tokyo = Question { zone: Tz::Asia__Tokyo, ..question(By::Day) };
    assert_eq!(rows(&answer(&world, &[], in_tokyo)), "2026-01-15 180.00, 2026-01-16 546.00");

    let written = std::mem::take(&mut world.memory.ledger.unwritten);
    world.memory = Memory { installation: world.memory.installation.take(), ..Memory::default() };
    world.memory.inventory.launch_wait = Span::minutes(5);
    pass(&mut world, 4);
    let cost = answer(&world, &written, question(By::Pool));
    assert_eq!((rows(&cost), cost.gaps.len()), ("general 730.00".into(), 2));
}

#[test]
fn a_ledger_that_opens_late_starts_from_the_months_total() {
    let mut world = world("ledger_days: 0");
    world.add_node("m7i.xlarge");
    world.run(job().slots(4), "node1");
    pass(&mut world, 9);
    world.config.ledger_days = 400;
    pass(&mut world, 6);
    assert_eq!(by_user(&world), "alice 5.00, (before the ledger) 10.00");
    assert_eq!(world.plan().plan.spend.this_month.round(), 15.0);
}

#[test]
fn a_spent_budget_stops_launches_for_that_one_until_the_next_day() {
    let mut world = world("budget: { users: { '*': { per_day: 10 }, bob: { per_day: 99 } } }");
    world.add_node("m7i.xlarge");
    let running = world.run(job().slots(4), "node1");
    let alerts = |world: &mut World| world.plan().plan.alerts.iter().map(Reason::code).collect::<Vec<_>>();
    pass(&mut world, 7);
    assert_eq!(alerts(&mut world), [""; 0]);
    pass(&mut world, 2);
    assert_eq!(alerts(&mut world), ["budget_nearly_spent"]);
    pass(&mut world, 2);
    assert_eq!(alerts(&mut world), ["budget_spent"]);

    world.submit(job().slots(4));
    world.submit(job().slots(4).by("bob"));
    let causes =
        |world: &mut World| world.plan().plan.waiting.iter().map(|it| it.cause.to_string()).collect::<Vec<_>>();
    let stopped = "user alice has spent 11.00 of its 10 for the day (budget.users), \
                   so no node is launched for it until 2026-01-16T00:00:00Z";
    assert_eq!(causes(&mut world), [stopped.into(), Cause::NodeLaunching.to_string()]);
    assert!(world.plan().plan.actions.iter().all(|step| matches!(step.action, Action::Launch(_))), "no job is ended");

    leave(&mut world, running);
    world.wait("12h");
    assert_eq!(causes(&mut world), [Cause::NodeLaunching.to_string()]);
}

#[test]
fn a_pool_pays_for_its_idle_time_too() {
    let mut world = world("budget: { pools: { general: { per_month: 3 } } }\nscale_down: { idle_after: 1h }");
    world.add_node("m7i.xlarge");
    pass(&mut world, 4);
    world.submit(job().tasks(5));
    let plan = world.plan().plan;
    assert_eq!(
        plan.waiting.iter().map(|it| (it.cause.code(), it.tasks)).collect::<Vec<_>>(),
        [("fits_now", 4), ("budget_spent", 1)]
    );
}

#[test]
fn the_forecast_takes_the_mean_rate_or_the_running_jobs_limits_whichever_is_more() {
    let mut world = world("budget: { per_month: 1000 }");
    world.add_node("m7i.xlarge");
    pass(&mut world, 60);
    // 60 in the month's first 349 hours, with 395 to go.
    let calm = world.plan().plan;
    assert_eq!((calm.spend.forecast.map(f64::round), calm.alerts), (Some(128.0), vec![]));
    let unlimited = Ask::new(ResourceId::TIME, Window::LONGEST.as_seconds(), Charge::Compared);
    world.run(job().with(|job| job.asks.push(unlimited)), "node1");
    let limit = Ask::new(ResourceId::TIME, 20.0 * 3600.0, Charge::Compared);
    world.run(job().with(|job| job.asks.push(limit)), "node1");
    let sentences: Vec<_> = world.plan().plan.alerts.iter().map(Reason::to_string).collect();
    assert_eq!(sentences, ["the month is on course to cost 1260, and launches stop at budget.per_month of 1000"]);
}
