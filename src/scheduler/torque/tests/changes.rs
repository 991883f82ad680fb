//! What the adapter changes in Torque, and what it refuses to.

use std::sync::Mutex;

use itertools::Itertools;

use super::stand_in::{StandIn, World};
use super::*;
use crate::scheduler::Registration;
use crate::scheduler::contract::{NONE, OneHost, failures};
use crate::scheduler::many_hosts;

/// Longer than the 20 letters that `diagnose -n` shows by default.
const HOST: &str = "ip-10-0-0-1.ec2.internal";

fn installation() -> Installation {
    let [id, cluster, account, region] = ["0123456789abcdef", "lab", "1234", "us-east-1"].map(Name::from);
    Installation { id, cluster, account, region, state_dir: "/srv/it's \"odd\", #1; x".into() }
}

fn register(torque: &mut dyn Scheduler, host: &str, instance: &str) -> Result<()> {
    torque.register_one(Registration {
        market: crate::model::Market::OnDemand,
        host: &host.into(),
        instance: &InstanceId(instance.into()),
        shape: &shape(),
    })
}

fn with_a_node() -> (StandIn, Box<dyn Scheduler>, Name) {
    let site = StandIn::new();
    let mut torque = site.connect(&config(""));
    register(&mut *torque, HOST, "i-1").unwrap();
    site.world().settle();
    (site, torque, HOST.into())
}

fn gate_and_queue_state(site: &StandIn) -> (Gate, QueueState) {
    let host = &site.observe().hosts[0];
    (host.gate, host.offer.queue_instances[0].state)
}

#[test]
fn set_up_and_tear_down_converge_from_any_cut_and_restore_the_site() {
    for cut in 0..6 {
        let site = StandIn::new();
        site.world().change("set server comment = \"ask Ann,  she's in\",resources_max.walltime=48:00:00");
        site.world().change("set queue batch is_transit = False");
        let (before, mut torque) = (site.world().clone(), site.connect(&config("")));
        let mut cut_and_repeat = |step: &dyn Fn(&mut dyn Scheduler) -> Result<()>| {
            site.world().cut_after = Some(cut);
            let _ = step(&mut *torque);
            site.world().cut_after = None;
            step(&mut *torque).unwrap();
        };
        cut_and_repeat(&|torque| torque.set_up(&installation(), &[]));
        let (cluster, queue) = (site.observe(), site.world().objects["queue batch"].clone());
        assert_eq!((cluster.installation, cluster.setup_changes), (Some(installation()), Vec::new()));
        assert_eq!([&queue["is_transit"], &queue["resources_max.walltime"]], ["True", "48:00:00"]);
        cut_and_repeat(&|torque| torque.tear_down());
        assert_eq!(*site.world(), before, "cut after {cut}");
    }
}

#[test]
fn a_copied_limit_follows_the_servers_until_the_site_sets_its_own() {
    let site = StandIn::new();
    let mut torque = site.connect(&config(""));
    let mut limit_after = |directive: &str| {
        site.world().change(directive);
        torque.set_up(&installation(), &[]).unwrap();
        site.world().objects["queue batch"]["resources_max.mem"].clone()
    };
    assert_eq!(limit_after("set server resources_max.mem = 10gb"), "10gb");
    assert_eq!(limit_after("set server resources_max.mem = 20gb"), "20gb");
    assert_eq!(limit_after("set queue batch resources_max.mem = 5gb"), "5gb");
    torque.tear_down().unwrap();
    assert_eq!(site.world().objects["queue batch"]["resources_max.mem"], "5gb");
}

#[test]
fn marks_of_a_newer_format_or_another_installation_are_refused() {
    let (site, mut torque, _) = with_a_node();
    torque.set_up(&installation(), &[]).unwrap();
    let other = Installation { id: "f".repeat(16).into(), ..installation() };
    assert!(failure(torque.set_up(&other, &[])).contains("belongs to installation 0123456789abcdef"));
    for place in ["server comment".into(), format!("node {HOST} requestid"), format!("node {HOST} note")] {
        let before = site.world().clone();
        site.world().change(&format!("set {place}=gridtide.2.x"));
        assert!(failure(torque.observe(&[])).contains("newer gridtide"), "{place}");
        *site.world() = before;
    }
}

#[test]
fn a_new_node_is_not_taken_for_offline_and_cannot_be_closed_yet() {
    let site = StandIn::new();
    let mut torque = site.connect(&config(""));
    register(&mut *torque, HOST, "i-1").unwrap();
    assert!(failure(torque.close_one(&HOST.into())).contains("so new"));
    assert_eq!(
        (gate_and_queue_state(&site), site.observe().hosts[0].reachable),
        ((Gate::Open, QueueState::Open), false)
    );
}

#[test]
fn a_node_is_closed_only_once_maui_has_seen_it_drained() {
    let (site, mut torque, host) = with_a_node();
    torque.close_one(&host).unwrap();
    assert_eq!(gate_and_queue_state(&site), (Gate::Ajar, QueueState::Open));
    site.world().settle();
    assert_eq!(gate_and_queue_state(&site), (Gate::Closed, QueueState::Open));
    torque.deregister_one(&host).unwrap();
    torque.deregister_one(&host).unwrap();
    assert!(site.observe().hosts.is_empty());
}

#[test]
fn a_node_beyond_mauis_truncated_table_is_asked_for_by_name() {
    let (site, mut torque, host) = with_a_node();
    torque.close_one(&host).unwrap();
    let mut torque = adapter(&config(""), move |command| match command.to_string().as_str() {
        "diagnose -n -v" => Ok(Answer::ok("NOTE:     node list truncated\n\nTotal Nodes: 1200\n")),
        _ => site.world().run(command),
    });
    assert_eq!(torque.recheck(&[host], false).unwrap().hosts[0].gate, Gate::Ajar);
}

#[test]
fn an_administrators_offline_outlasts_closing_and_opening() {
    for administrator_first in [true, false] {
        let (site, mut torque, host) = with_a_node();
        if !administrator_first {
            torque.close_one(&host).unwrap();
        }
        site.world().change(&format!("set node {HOST} state=offline,note='say \"disk\", state=free'"));
        let theirs = site.world().nodes.clone();
        torque.close_one(&host).unwrap();
        site.world().settle();
        assert_eq!(gate_and_queue_state(&site), (Gate::Closed, QueueState::Disabled));
        torque.open_one(&host).unwrap();
        assert_eq!(site.world().nodes, theirs);
        assert_eq!(site.observe().hosts[0].instance, Some(InstanceId("i-1".into())), "the note does not hold the id");
    }
}

#[test]
fn a_dead_node_stays_down_through_closing_and_opening() {
    let (site, mut torque, host) = with_a_node();
    site.world().nodes.get_mut(HOST).unwrap().dead = true;
    site.world().settle();
    torque.close_one(&host).unwrap();
    torque.open_one(&host).unwrap();
    assert!(!site.observe().hosts[0].reachable);
}

#[test]
fn commands_that_fail_with_status_0_are_caught() {
    let (site, _, host) = with_a_node();
    site.world().submit(1, "").holds = "Defer";
    let mut torque = adapter(&config(""), move |command| {
        let mut world = site.world();
        world.read_only = command.program != "qmgr";
        world.run(command)
    });
    assert!(failure(torque.close_one(&host)).contains("had no effect: Error marking node"));
    assert!(failure(torque.nudge(&[JobId(1)])).contains("invalid job expression"));
}

#[test]
fn a_node_that_is_open_static_or_holds_any_job_is_not_deleted() {
    let (site, mut torque, host) = with_a_node();
    assert!(failure(torque.deregister_one(&host)).contains("not offline"));
    torque.close_one(&host).unwrap();
    for state in ["R", "S", "E"] {
        site.world().submit(1, "").run_on(&format!("other/0+{HOST}/0-1")).set("job_state", state);
        assert!(failure(torque.deregister_one(&host)).contains("still holds a job"), "{state}");
        site.world().tasks.clear();
    }
    site.world().change("create node static np=8");
    assert!(failure(torque.deregister_one(&"static".into())).contains("static node"));
    assert!(failure(register(&mut *torque, "static", "i-2")).contains("static node"));
    assert!(failure(register(&mut *torque, HOST, "i-2")).contains("still the node of i-1"));
    assert_eq!(site.world().nodes.len(), 2);
}

#[test]
fn names_that_mean_many_nodes_or_more_directives_are_never_sent() {
    let mut torque = adapter(&config(""), |command| panic!("sent {command}"));
    for name in ["", "@", "@head", ":gpu", "all", "ALL", "-a", "a,b", "a b", "a;delete node b", "a\nb"] {
        let host = Name::from(name);
        for result in [
            torque.close_one(&host),
            torque.open_one(&host),
            torque.deregister_one(&host),
            register(&mut *torque, name, "i-1"),
        ] {
            assert!(failure(result).contains("cannot be used as a name"), "{name}");
        }
    }
    assert!(failure(register(&mut *torque, "10.0.0.1", "i-1")).contains("start with a letter"));
}

#[test]
fn a_node_joins_queues_that_are_tied_to_a_property_or_a_list_of_hosts() {
    let site = StandIn::new();
    site.world().change("set queue batch resources_default.neednodes=cloud,acl_hosts=static");
    site.world().add_queue("other", "resources_default.neednodes=bigmem");
    let mut torque = site.connect(&config(""));
    site.world().cut_after = Some(3);
    register(&mut *torque, HOST, "i-1").unwrap_err();
    site.world().cut_after = None;
    assert!(site.observe().hosts[0].half_registered);

    register(&mut *torque, HOST, "i-1").unwrap();
    site.world().settle();
    let host = site.observe().hosts.remove(0);
    assert_eq!(
        host.offer.queue_instances.iter().map(|queue_instance| &queue_instance.queue).collect::<Vec<_>>(),
        ["batch"]
    );
    assert!(!host.half_registered);
    torque.close_one(&host.name).unwrap();
    torque.deregister_one(&host.name).unwrap();
    assert_eq!(site.world().objects["queue batch"]["acl_hosts"], "static");
}

#[test]
fn eviction_requeues_what_may_be_rerun_and_ends_the_rest() {
    for (rerun_all, expected) in [(false, "1Q 3E 4R"), (true, "1Q 2Q 3Q 4R")] {
        let (site, mut torque, host) = with_a_node();
        site.world().submit(1, "").run_on(&format!("{HOST}/0")).set("job_state", "S");
        site.world().submit(2, "").run_on(&format!("{HOST}/1")).set("Rerunable", "False");
        site.world().submit(3, "").run_on(&format!("other/0+{HOST}/2")).set("Rerunable", "False");
        site.world().submit(4, "").run_on("other/1");
        site.world().nodes.get_mut(HOST).unwrap().dead = true;
        torque.close_one(&host).unwrap();
        torque.evict_one(&host, rerun_all).unwrap();
        assert_eq!(site.world().nodes[HOST].states, ["down", "offline"].into());
        let left: Vec<String> = site.world().tasks.iter().map(|task| task.id.clone() + task.get("job_state")).collect();
        assert_eq!(left.join(" "), expected);
    }
}

#[test]
fn a_nudge_lifts_deferrals_and_no_other_hold() {
    let site = StandIn::new();
    for (id, holds) in [("1", "Defer"), ("2", "System Defer"), ("3[1]", "Defer"), ("3[2]", "Batch"), ("11", "Defer")] {
        site.world().submit(id, "").holds = holds;
    }
    site.connect(&config("")).nudge(&[1, 2, 3].map(JobId)).unwrap();
    let holds: Vec<&str> = site.world().tasks.iter().map(|task| task.holds).collect();
    assert_eq!(holds, ["", "System Defer", "", "Batch", "Defer"]);
}

type Commands = Arc<Mutex<Vec<String>>>;

/// With `count` nodes. `before` is called with each command before it runs.
fn with_nodes(count: usize, before: fn(&mut World, &str)) -> (StandIn, Box<dyn Scheduler>, Vec<Name>, Commands) {
    let (site, commands) = (StandIn::new(), Commands::default());
    let hosts = (0..count).map(|number| Name::from(format!("n{number}"))).collect_vec();
    let (world, noted) = (site.clone(), commands.clone());
    let mut torque = adapter(&config(""), move |command| {
        noted.lock().unwrap().push(command.to_string());
        before(&mut world.world(), &command.to_string());
        world.world().run(command)
    });
    assert_eq!(failures(many_hosts::register(&mut *torque, &hosts, &shape())), NONE);
    site.world().settle();
    (site, torque, hosts, commands)
}

#[test]
fn five_hundred_lost_nodes_cost_one_listing_of_jobs_to_free_and_one_to_delete() {
    let (site, mut torque, hosts, commands) = with_nodes(500, |_, _| ());
    let count = |starts: &[&str]| {
        let commands = std::mem::take(&mut *commands.lock().unwrap());
        let some = starts.iter().map(|start| commands.iter().filter(|it| it.starts_with(start)).count());
        some.chain([commands.len()]).collect_vec()
    };
    assert_eq!(count(&["qmgr -c create"]), [500, 502]);
    for (job, pair) in hosts.chunks(2).enumerate() {
        let rerunnable = if job % 2 == 0 { "True" } else { "False" };
        site.world().submit(job, "").run_on(&format!("{}/0+{}/0", pair[1], pair[0])).set("Rerunable", rerunnable);
    }
    site.world().nodes.values_mut().for_each(|node| node.dead = true);
    assert_eq!(failures(torque.close(&hosts)), NONE);
    assert_eq!(count(&["pbsnodes -x"]), [2, 12]);
    assert_eq!(failures(torque.evict(&hosts, false)), NONE);
    assert_eq!(count(&["qstat", "qrerun", "qdel -p"]), [1, 125, 125, 257]);
    assert_eq!(failures(torque.deregister(&hosts)), NONE);
    assert_eq!(count(&["qstat", "qmgr -c delete"]), [1, 500, 1003]);
    let world = site.world();
    assert_eq!((world.nodes.len(), world.tasks.len()), (0, 125));
}

#[test]
fn a_node_that_is_put_back_in_service_while_others_are_deleted_keeps_its_job() {
    let (site, mut torque, hosts, _) = with_nodes(4, |world, command| {
        if command == "qmgr -c delete node n0" {
            world.change("set node n1,n2 state-=offline");
            world.submit(1, "").run_on("n2/0");
            world.change("set node n2 state=offline");
        }
    });
    assert_eq!(failures(torque.close(&hosts)), NONE);
    assert_eq!(failures(torque.deregister(&hosts)), [1, 2]);
    let world = site.world();
    assert_eq!((world.nodes.len(), world.tasks.len()), (2, 1));
}

#[test]
fn a_node_that_goes_in_the_middle_of_a_change_fails_alone_and_a_silent_server_is_asked_once_more() {
    let (_, mut torque, hosts, commands) = with_nodes(50, |world, command| match command {
        "qmgr -c delete node n9" => world.server_down = true,
        _ if command.starts_with("qmgr -c set node") => _ = world.nodes.remove("n3"),
        _ => {}
    });
    assert_eq!(failures(torque.close(&hosts)), [3]);
    assert_eq!(failures(torque.deregister(&hosts)), (9..50).collect_vec());
    assert!(
        commands
            .lock()
            .unwrap()
            .ends_with(&["delete node n9", "list server total_jobs"].map(|it| format!("qmgr -c {it}")))
    );
}
