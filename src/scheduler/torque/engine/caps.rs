//! Caps on groups, users, accounts and classes, from `diagnose -g` and its kin.

use indexmap::IndexMap;

use crate::model::{Cap, Facet, Filter, Limit, LimitSet, Measure, Pattern, ResourceId};
use crate::scheduler::torque::request::MEMORY;

const FACETS: [(&str, Facet); 5] = [
    ("USER", Facet::User),
    ("GROUP", Facet::Group),
    ("ACCOUNT", Facet::Project),
    ("CLASS", Facet::Queue),
    ("QOS", Facet::Qos),
];

/// What a cap counts, and in what unit. Idle caps such as `MAXIJOB` stop nothing from running.
pub fn measure(cap: &str) -> Option<(Measure, f64)> {
    match cap {
        "MAXJOB" => Some((Measure::Jobs, 1.0)),
        "MAXPROC" => Some((Measure::Resource(ResourceId::SLOTS), 1.0)),
        "MAXNODE" => Some((Measure::Hosts, 1.0)),
        "MAXMEM" => Some((Measure::Resource(MEMORY), 1024.0 * 1024.0)),
        _ => None,
    }
}

/// One set for each kind of cap, in which `DEFAULT` serves each name that has none of its own.
pub fn parse(table: &str, facet: Facet) -> Vec<LimitSet> {
    let mut sets = IndexMap::<&str, Vec<Limit>>::new();
    let mut owner = "";
    for line in table.lines() {
        // An indented line goes on with the row above.
        if !line.starts_with(char::is_whitespace) {
            owner = line.split_whitespace().next().unwrap_or_default();
        }
        for (key, value) in line.split_whitespace().filter_map(|word| word.split_once('=')) {
            if let Some(limit) = limit(facet, owner, key, value) {
                sets.entry(key).or_default().push(limit);
            }
        }
    }
    let ordered = |mut rules: Vec<Limit>| {
        rules.sort_by_key(|rule| rule.filters[0].each);
        LimitSet { rules }
    };
    sets.into_values().map(ordered).collect()
}

/// `key` is like `MAXPROC` or `MAXPROC[CLASS:x]`, and `value` is `[USED:][SOFT,]HARD`.
fn limit(facet: Facet, owner: &str, key: &str, value: &str) -> Option<Limit> {
    let (cap, narrowed) = key.trim_end_matches(']').split_once('[').map_or((key, None), |(cap, to)| (cap, Some(to)));
    let (measure, unit) = measure(cap)?;
    // Jobs run up to the hard limit where there is room, which new nodes would make.
    let most = value.rsplit(':').next()?.split(',').filter_map(|number| number.parse::<u32>().ok()).max()?;
    let mut filters = vec![filter(facet, owner)];
    if let Some(to) = narrowed {
        let (kind, name) = to.split_once(':').unwrap_or((to, "DEFAULT"));
        filters.push(filter(FACETS.iter().find(|(word, _)| *word == kind)?.1, name));
    }
    let kind = FACETS.iter().find(|(_, known)| *known == facet)?.0;
    let name = format!("{kind}CFG[{owner}] {key}").into();
    (most > 0).then(|| Limit { name, filters, caps: vec![Cap::new(measure, f64::from(most) * unit)] })
}

fn filter(facet: Facet, name: &str) -> Filter {
    let each = name == "DEFAULT";
    Filter { facet, pattern: Pattern::word(if each { "*" } else { name }), each }
}
