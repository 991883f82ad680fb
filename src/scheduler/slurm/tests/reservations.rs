//! Reservations of every node, and of licences.

use itertools::Itertools;

use super::Replay;
use crate::model::{Block, Cluster, JobId, Offer, Stock};

/// The recording, with other flags for the reservation `later`, which job 26 asks for.
fn with_reservation(flags: &str, active: bool, more: &[(&'static str, &str)]) -> Cluster {
    let replay = Replay::new().edit("PartitionName=(null) Flags=IGNORE_JOBS,SPEC_NODES", flags);
    // Job 26 is held in the recording.
    replay.edit("26¦PENDING¦¦n/a¦0¦", "26¦PENDING¦¦n/a¦1¦");
    // In a hundred days.
    let soon = chrono::Utc::now().timestamp() + 100 * 86_400;
    replay.edit("StartTime=4070908800", format!("StartTime={}", if active { 1 } else { soon }));
    more.iter().for_each(|(from, to)| drop(replay.edit(from, *to)));
    replay.observe().unwrap()
}

#[test]
fn a_reservation_of_all_nodes_or_of_a_partition_takes_in_new_nodes() {
    let windows = |offer: &Offer| {
        offer.traits.windows.iter().map(|it| if it.blocks_deletion { "holds" } else { "takes" }).join("")
    };
    for (flags, active, on_new_node, on_static, admits_its_job) in [
        ("PartitionName=(null) Flags=MAINT,SPEC_NODES", true, "", "", false),
        ("PartitionName=(null) Flags=MAINT,SPEC_NODES,ALL_NODES", true, "holds", "holds", true),
        ("PartitionName=(null) Flags=WEEKLY,SPEC_NODES,ALL_NODES", false, "takes", "takes", false),
        ("PartitionName=(null) Flags=SPEC_NODES,ALL_NODES,TIME_FLOAT", false, "holds", "holds", false),
        ("PartitionName=batch Flags=SPEC_NODES,PART_NODES", true, "holds", "holds", true),
        ("PartitionName=cloud Flags=SPEC_NODES,PART_NODES", true, "holds", "", false),
        ("PartitionName=(null) Flags=ANY_NODES", true, "", "", true),
        ("PartitionName=(null) Flags=ANY_NODES", false, "", "", false),
        ("PartitionName=(null) Flags=FLEX", false, "", "", true),
    ] {
        let cluster = with_reservation(flags, active, &[]);
        let block = cluster.waiting.iter().find(|job| job.id == JobId(26)).unwrap().block();
        let read = (windows(&cluster.shape_offers[0]), windows(&cluster.host("static").unwrap().offer), block);
        let expected = (on_new_node.into(), on_static.into(), (!admits_its_job).then_some(&Block::Reservation));
        assert_eq!(read, expected, "{flags} {active}");
        assert_eq!(cluster.warnings.concat().contains("floating reservation later"), flags.contains("TIME_FLOAT"));
    }
}

#[test]
fn reserved_licences_go_to_the_reservations_jobs_and_to_those_that_end_before_it() {
    let free_for = |cluster: &Cluster, id| {
        let job = cluster.waiting.iter().find(|job| job.id == JobId(id)).unwrap();
        let stocks = cluster[job.request].asks.iter().filter_map(|ask| Stock::find(&cluster.shared, ask.resource));
        stocks.map(|stock| stock.free).reduce(f64::min).unwrap()
    };
    let licences = [
        ("Licenses=(null) State=INACTIVE", "Licenses=lic:6 State=INACTIVE"),
        ("(null)¦big¦later¦", "lic¦big¦later¦"),
        // Job 7 has a time limit of a day, and job 19 has none.
        ("(null)¦big¦(null)¦alice¦alice¦(null)¦(null)¦threads", "lic¦big¦(null)¦alice¦alice¦(null)¦(null)¦threads"),
    ];
    for (active, counts, expected) in [
        (true, "Total=9 Used=1 Free=8 Reserved=6", [8.0, 2.0, 2.0]),
        (false, "Total=9 Used=1 Free=8 Reserved=0", [8.0, 8.0, 2.0]),
    ] {
        let edits = [&licences[..], &[("Total=2 Used=1 Free=1 Reserved=0", counts)]].concat();
        let cluster = with_reservation("PartitionName=(null) Flags=ANY_NODES", active, &edits);
        assert_eq!([26, 7, 19].map(|job| free_for(&cluster, job)), expected, "{active}");
    }
}
