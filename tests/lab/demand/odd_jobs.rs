//! Jobs with odd bytes and values, and callers in odd places.

use super::*;

#[test]
#[ignore = "needs the lab: run tests/run"]
fn odd_jobs_are_reported_and_the_rest_served_alike_in_every_time_zone_and_locale() {
    let lab = Lab::gridengine();
    lab.install("scale_up: {min_wait: 1h}");
    let long_name = format!("-N {}", "x".repeat(500));
    let expected = [
        (r"-l arch=$'\e[31m\xff\x01'", "no_shape_fits"),
        ("-l 'arch=<a>&</job_list>'", "no_shape_fits"),
        (r"-l arch=$'a\nb'", "no_shape_fits"),
        ("-l h_vmem=1e400", "unreadable"),
        ("-l h_vmem=nan", "unreadable"),
        ("-pe smp 4294967295", "unreadable"),
        ("-a 203501010000", "start_time"),
        (r"-t 1-3 -v X=$'\e\xff</element>]]><!--&#0;'", "below_min_wait"),
        ("-t 1 -ac 'k=<![CDATA['", "below_min_wait"),
        (&long_name, "below_min_wait"),
    ];
    let ids = submit_all(&lab, &expected.map(|(options, _)| ("alice", options.into())));
    for (job, (options, code)) in explain_all(&lab, &ids).iter().zip(expected) {
        assert!(causes(job).into_keys().eq([code]), "{options}: {job}");
    }
    assert!(!lab.gridtide(&format!("explain {}", ids[0])).contains('\x1b'));

    let waiting = |environment: &str| {
        let plan = lab.run(&format!("{environment} '{BINARY}' -c gridtide.yaml plan --format json"));
        serde_json::from_str::<Value>(&plan).unwrap()["waiting"].take()
    };
    for environment in ["TZ=EAST-14 LC_ALL=de_DE.UTF-8", "TZ=WEST+11:30 LANG=tr_TR.ISO-8859-9 LANGUAGE=ja"] {
        assert_eq!(waiting(environment), waiting("TZ=UTC LC_ALL=C"), "{environment}");
    }
    lab.configure_quick("");
    let plan = lab.gridtide_json("plan");
    assert_eq!((&plan["actions"][0]["count"], &plan["actions"][0]["reason"]["slots"]), (&2.into(), &5.into()));
}
