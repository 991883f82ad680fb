use super::*;
use crate::config::{Publish, parse_group_caps};
use crate::model::Time;
use crate::plan::capacity::{Bottleneck, QueueCapacity, VoCapacity};
use crate::report::CapacityReport;

fn figures() -> Figures {
    Figures {
        running: 5,
        running_slots: 9,
        waiting: 2,
        cap: Some(50),
        free_now: 3,
        free_after_growth: 41,
        estimated_response_s: Some(37),
        worst_response_s: None,
        limited_by: Bottleneck::Hosts,
        growth_limited_by: Bottleneck::Limit { limit: "quota/1".into() },
        windows: None,
    }
}

/// One VO in the queue `long`, whose groups have 4 and 1 running jobs.
fn capacity(publish: Publish, vo: &str, groups: [&str; 2]) -> Capacity {
    let queues = || vec![QueueCapacity { queue: "long".into(), figures: figures() }];
    let running_by_group = [(groups[0].into(), 4), (groups[1].into(), 1)].into();
    let vo = VoCapacity { vo: vo.into(), running_by_group, figures: figures(), queues: queues() };
    Capacity { at: Time::default(), publish, queues: queues(), vos: vec![vo] }
}

fn entry(dn: &str, glue: Glue, queue: &str, vo: Option<&str>) -> GlueEntry {
    GlueEntry { dn: dn.into(), glue, queue: queue.into(), vo: vo.map(Into::into) }
}

#[test]
fn each_entry_with_figures_gets_its_six_attributes() {
    let entries = [
        entry("GlueCEUniqueID=ce,o=grid", Glue::One, "long", None),
        entry("GlueCEUniqueID=gone,o=grid", Glue::One, "gone", None),
        entry("GLUE2ShareID=atlas,o=glue", Glue::Two, "long", Some("atlas")),
    ];
    insta::assert_snapshot!(ldif(&capacity(Publish::Now, "atlas", ["a", "b"]), &entries), @"
    dn: GlueCEUniqueID=ce,o=grid
    GlueCEStateRunningJobs: 5
    GlueCEStateWaitingJobs: 2
    GlueCEStateTotalJobs: 7
    GlueCEStateFreeJobSlots: 3
    GlueCEStateEstimatedResponseTime: 37
    GlueCEStateWorstResponseTime: 2146660842

    dn: GLUE2ShareID=atlas,o=glue
    GLUE2ComputingShareRunningJobs: 5
    GLUE2ComputingShareWaitingJobs: 2
    GLUE2ComputingShareTotalJobs: 7
    GLUE2ComputingShareFreeSlots: 3
    GLUE2ComputingShareEstimatedAverageWaitingTime: 37
    GLUE2ComputingShareEstimatedWorstWaitingTime: 2146660842
    ");
}

#[test]
fn a_vos_totals_less_its_running_jobs_are_the_published_slots() {
    let printed = |publish| vomaxjobs(&capacity(publish, "atlas", ["atlprd", "atlsgm"]));
    assert_eq!(printed(Publish::Now), "{'atlprd': 7, 'atlsgm': 1}\n");
    assert_eq!(printed(Publish::AfterGrowth), "{'atlprd': 45, 'atlsgm': 1}\n");
}

#[test]
fn names_stay_text() {
    let odd = "a': 1, \\}\n\u{1b}é";
    let capacity = capacity(Publish::Now, odd, [odd, "b"]);
    assert_eq!(parse_group_caps(&vomaxjobs(&capacity)).unwrap(), [(odd.into(), 7), ("b".into(), 1)].into());
    assert_eq!(dn_line("a=b\nc: d"), "dn:: YT1iCmM6IGQ=");
    assert_eq!(CapacityReport(&capacity).to_string().lines().count(), 5);
}
