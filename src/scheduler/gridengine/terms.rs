//! Where and how a job may run: its parallel environment, queues, hosts and text requests.

use itertools::Itertools;

use super::qhost::Spellings;
use super::qstat::{Row, Want};
use super::settings::{Settings, spread};
use super::values::Range;
use crate::model::{Layout, Name, Pattern, Place, Relation, Spread, Terms};

pub struct ReadTerms {
    pub terms: Terms,
    /// A part that had to be left out.
    pub unreadable: Option<Name>,
    /// A request that matches no known parallel environment.
    pub unknown: Option<Name>,
}

pub fn read(row: &Row, settings: &Settings, spellings: &Spellings) -> ReadTerms {
    let mut read = ReadTerms { terms: Terms::on_one_host(1), unreadable: None, unknown: None };
    let mut queue_name = None;
    for (want, name, value) in row.wants() {
        let terms = &mut read.terms;
        let understood = match want {
            Want::Environment => layouts(name, value, settings).map(|(layouts, any_matches)| {
                terms.layouts = layouts;
                read.unknown = (!any_matches).then(|| name.into());
            }),
            Want::Queue => place(value, spellings).map(|place| terms.places.push(place)),
            Want::MasterQueue => place(value, spellings).map(|place| terms.leader_places.push(place)),
            Want::Resource => match settings.complexes.find(name) {
                Some(complex) if complex.exclusive => complex.amount(value).map(|on| terms.exclusive |= on != 0.0),
                Some(complex) if complex.is_text() => Pattern::parse(&complex.folded(value)).map(|pattern| {
                    match (complex.name(), complex.resource.relation) {
                        ("hostname", _) => terms.host = Some(spellings.pattern(pattern)),
                        ("qname", _) => queue_name = Some(pattern),
                        (_, Relation::Unequal) => terms.labels.push((complex.id, Pattern::Not(pattern.into()))),
                        _ => terms.labels.push((complex.id, pattern)),
                    }
                }),
                _ => Some(()),
            },
            Want::GrantedEnvironment | Want::Predecessor => Some(()),
        };
        if understood.is_none() {
            read.unreadable = Some(format!("its request {}", format!("{name:.100} {value:.100}").trim()).into());
        }
    }
    let terms = &mut read.terms;
    if !terms.places.is_empty() {
        // The master's queue need not be among those of `-q`.
        terms.places = terms.places.iter().chain(&terms.leader_places).unique().cloned().collect();
    }
    if let Some(queue) = queue_name {
        // `-l q=` narrows `-q`.
        for place in &mut terms.places {
            place.queue = Pattern::All(vec![place.queue.clone(), queue.clone()]);
        }
        if terms.places.is_empty() {
            terms.places.push(Place { queue, host: None });
        }
    }
    let of_places = terms.places.iter().chain(&terms.leader_places).filter_map(|place| place.host.as_ref());
    let literals = terms.host.iter().chain(of_places).flat_map(Pattern::literals);
    terms.named_hosts = literals.filter(|name| !name.starts_with('@')).unique().cloned().collect();
    read
}

/// `queue`, `queue@host` or `queue@@group`, each part a pattern.
fn place(text: &str, spellings: &Spellings) -> Option<Place> {
    let Some((queue, host)) = text.split_once('@') else {
        return Some(Place { queue: Pattern::parse(text)?, host: None });
    };
    let queue = Pattern::parse(if queue.is_empty() { "*" } else { queue })?;
    Some(Place { queue, host: Some(spellings.pattern(Pattern::parse(host)?)) })
}

/// One for each matching environment that can give a number of slots in `ranges`, and whether any
/// environment matches at all.
fn layouts(wanted: &str, ranges: &str, settings: &Settings) -> Option<(Vec<Layout>, bool)> {
    let (wanted, ranges) = (Pattern::parse(wanted)?, Range::list(ranges)?);
    let matching = settings.environments.iter().filter(|(name, _)| wanted.matches(name)).collect_vec();
    let layouts = matching.iter().filter_map(|(name, environment)| {
        let spread = spread(environment);
        let factor = if let Spread::PerHost(slots) = spread { slots } else { 1 };
        let slots = ranges.iter().filter_map(|range| range.least_multiple(factor)).min()?;
        Some(Layout { slots, spread, environment: Some((*name).clone()) })
    });
    Some((layouts.collect(), !matching.is_empty()))
}
