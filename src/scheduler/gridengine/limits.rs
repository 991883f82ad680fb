//! Resource quota sets, `maxujobs` and the slots of parallel environments, as limits.

use itertools::Itertools;

use super::marks;
use super::object::{Object, assignments, is_true};
use super::qhost::Spellings;
use super::settings::Settings;
use crate::model::{Cap, Facet, Filter, Limit, LimitSet, Measure, Name, Pattern, ResourceId};

pub fn limits(settings: &Settings, spellings: &Spellings, warnings: &mut Vec<String>) -> Vec<LimitSet> {
    let single =
        |name: String, filter: Filter, cap: Cap| Limit { name: name.into(), filters: vec![filter], caps: vec![cap] };
    let mut sets: Vec<LimitSet> = Vec::new();
    if let Some(most) = settings.jobs_per_user {
        let each_user = Filter { facet: Facet::User, pattern: Pattern::word("*"), each: true };
        sets.push(single("maxujobs".into(), each_user, Cap::new(Measure::Jobs, most.into())).into());
    }
    for (name, environment) in &settings.environments {
        if let Ok(most) = environment.get("slots").parse::<u32>() {
            let filter = Filter { facet: Facet::Environment, pattern: Pattern::word(name.clone()), each: false };
            let cap = Cap::new(Measure::Resource(ResourceId::SLOTS), most.into());
            sets.push(single(format!("slots of PE {name}"), filter, cap).into());
        }
    }
    let mut reader = QuotaReader { settings, spellings, warnings };
    let in_force =
        |quota: &&Object| is_enabled(quota) && ![marks::QUOTA, marks::ACCESS_QUOTA].contains(&&*quota.name());
    sets.extend(settings.quotas.iter().filter(in_force).map(|quota| reader.set(quota)));
    sets
}

pub fn rules(quota: &Object) -> impl Iterator<Item = &str> {
    quota.0.iter().filter(|(key, _)| key == "limit").map(|(_, rule)| rule.as_str())
}

pub fn is_enabled(quota: &Object) -> bool {
    is_true(quota.get("enabled"))
}

/// A rule with single spaces, and none in its lists.
pub fn plain(rule: &str) -> String {
    rule.split(',').map(str::trim).join(",").split_whitespace().join(" ")
}

struct QuotaReader<'a> {
    settings: &'a Settings,
    spellings: &'a Spellings,
    warnings: &'a mut Vec<String>,
}

impl QuotaReader<'_> {
    fn set(&mut self, quota: &Object) -> LimitSet {
        LimitSet { rules: rules(quota).zip(1..).map(|(rule, number)| self.rule(&quota.name(), number, rule)).collect() }
    }

    /// `[name NAME] [users LIST] ... to RESOURCE=AMOUNT,...`
    fn rule(&mut self, set: &str, number: usize, text: &str) -> Limit {
        let mut limit = Limit { name: format!("{set}/{number}").into(), filters: Vec::new(), caps: Vec::new() };
        let text = plain(text);
        for (keyword, value) in text.split_whitespace().tuples() {
            match keyword {
                "name" => limit.name = format!("{set}/{value}").into(),
                "users" => limit.filters.push(self.filter(Facet::User, value)),
                "projects" => limit.filters.push(self.filter(Facet::Project, value)),
                "pes" => limit.filters.push(self.filter(Facet::Environment, value)),
                "queues" => limit.filters.push(self.filter(Facet::Queue, value)),
                "hosts" => limit.filters.push(self.filter(Facet::Host, value)),
                "to" => {
                    for (resource, most) in assignments(value) {
                        match self.cap(resource, most) {
                            Some(cap) => limit.caps.push(cap),
                            None => self.ignore(&limit.name, &format!("{resource}={most}")),
                        }
                    }
                }
                _ => self.ignore(&limit.name, &format!("{keyword} {value}")),
            }
        }
        limit
    }

    fn ignore(&mut self, rule: &str, part: &str) {
        self.warnings
            .push(format!("gridtide cannot follow `{part}` in the resource quota {rule}, and plans without it"));
    }

    /// An exclusion wins over any inclusion, and a list of exclusions alone lets in all others.
    fn filter(&self, facet: Facet, list: &str) -> Filter {
        let (mut included, mut excluded) = (Vec::new(), Vec::new());
        for entry in list.trim_matches(['{', '}']).split(',') {
            let side = if entry.starts_with('!') { &mut excluded } else { &mut included };
            side.push(self.entry(facet, entry.trim_start_matches('!')));
        }
        let either =
            |parts: Vec<Pattern>| parts.into_iter().exactly_one().unwrap_or_else(|parts| Pattern::Any(parts.collect()));
        let pattern = match (included.is_empty(), excluded.is_empty()) {
            (_, true) => either(included),
            (true, false) => Pattern::Not(either(excluded).into()),
            (false, false) => Pattern::All(vec![either(included), Pattern::Not(either(excluded).into())]),
        };
        Filter { facet, pattern, each: list.starts_with('{') }
    }

    fn entry(&self, facet: Facet, entry: &str) -> Pattern {
        match (facet, entry.strip_prefix('@')) {
            (Facet::User, Some(sets)) => {
                let named = |name: &Name| crate::model::wildcard_matches(sets, name);
                let members = self.settings.user_sets.iter().filter(|(name, _)| named(name)).flat_map(|(_, set)| set);
                Pattern::Any(members.cloned().map(Pattern::Word).collect())
            }
            (Facet::Host, _) => self.spellings.pattern(Pattern::word(entry)),
            _ => Pattern::word(entry),
        }
    }

    /// An amount, or a multiple of a host's value such as `$num_proc*2`.
    fn cap(&self, resource: &str, most: &str) -> Option<Cap> {
        let complex = self.settings.complexes.find(resource)?;
        let measure = Measure::Resource(complex.id);
        if !most.contains('$') {
            return Some(Cap::new(measure, complex.amount(most)?));
        }
        let (left, right) = most.split_once('*').unwrap_or((most, "1"));
        let (base, factor) = if left.starts_with('$') { (left, right) } else { (right, left) };
        let times = self.settings.complexes.find(base.strip_prefix('$')?)?.id;
        Some(Cap { measure, most: factor.parse().ok().filter(|factor: &f64| factor.is_finite())?, times: Some(times) })
    }
}
