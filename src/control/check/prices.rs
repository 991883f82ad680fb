//! The choice of instance types, and their prices.

use itertools::Itertools;

use super::split_off_fix;
use crate::config::{Config, Pool};
use crate::model::{Catalogue, Findings, Money, PriceList, Shape, Span, Time, some_of};

/// A typed price is doubted if it is this many times AWS's, or this many times less.
const FAR: f64 = 1.25;
const LIST_LASTS: Span = Span::hours(24 * 90);
const GENERAL_FIX: &str = "correct that, and check again";

pub fn check_types_and_prices(config: &Config, catalogue: &Catalogue, now: Time, findings: &mut Findings) {
    let prices = &catalogue.prices;
    if config.prices.fetch || config.prices.file.is_some() {
        let (problem, fix) = match (&prices.failure, &prices.list) {
            (Some(failure), _) => {
                let (problem, fix) = split_off_fix(failure, GENERAL_FIX);
                (Some(problem.into()), fix)
            }
            (None, Some(list)) if now - list.fetched > LIST_LASTS => {
                (Some(format!("they are from {}", list.fetched)), "save `gridtide prices` as prices.file again")
            }
            _ => (None, ""),
        };
        findings.advise("AWS's prices are known and up to date", problem, fix);
    }
    for pool in &config.pools {
        findings.prefix = format!("pool {}: ", pool.name);
        let shapes = check_choice(config, pool, catalogue, findings);
        check_priced(config, &shapes, catalogue, findings);
        if let Some(list) = prices.list.as_ref().filter(|_| !config.has_foreign_currency()) {
            check_typed(config, pool, list, findings);
        }
    }
    findings.prefix.clear();
}

fn check_choice(config: &Config, pool: &Pool, catalogue: &Catalogue, findings: &mut Findings) -> Vec<Shape> {
    let choices = config.choices(pool, catalogue);
    let named = choices.iter().filter(|it| it.named);
    let unused = named.filter_map(|it| Some(format!("{} is left out: {}", it.instance_type, it.shape.as_ref().err()?)));
    let idle = pool.patterns_without_a_match(catalogue).into_iter().map(|pattern| format!("{pattern} matches no type"));
    let problem = Some(unused.chain(idle).join("; ")).filter(|problem| !problem.is_empty());
    findings.advise("every entry of instance_types is used", problem, "correct or remove the entry");
    choices.into_iter().filter_map(|it| it.shape.ok()).collect()
}

fn check_priced(config: &Config, shapes: &[Shape], catalogue: &Catalogue, findings: &mut Findings) {
    const TESTED: &str = "every instance type has a price";
    let (budget, why) = (&config.budget, catalogue.prices.why_unpriced());
    let (cause, fix) = split_off_fix(&why, GENERAL_FIX);
    let unpriced = shapes.iter().filter(|shape| shape.price.is_none()).map(|shape| &shape.instance_type).collect_vec();
    let problem = |effect| {
        (!unpriced.is_empty()).then(|| format!("no price is known for {}, so {effect}: {cause}", some_of(&unpriced)))
    };
    if !budget.is_in_money() {
        return findings.advise(TESTED, problem("cost is counted in cores"), fix);
    }
    findings.require(TESTED, problem("the budget allows no such node"), fix);
    if budget.count_volumes {
        let problem = "the size or the price of the root volume is not known, so the budget allows no such node";
        let fix = "give root_volume a size and a type, see that AWS's prices are used, or remove budget.count_volumes";
        let lacking = shapes.iter().any(|shape| shape.volume_price.is_none());
        findings.require("every root volume has a price", lacking.then_some(problem), fix);
    }
}

fn check_typed(config: &Config, pool: &Pool, list: &PriceList, findings: &mut Findings) {
    let typed = pool.instance_types.iter().filter_map(|kind| Some((&kind.name, kind.price?))).collect_vec();
    let far = typed.iter().filter_map(|&(name, typed)| {
        let listed = config.discounted_list_price(pool, name, list)?;
        let is_far = typed > listed * FAR || typed < listed / FAR;
        is_far.then(|| format!("{name} is typed as {typed} and listed at {:.4}", Money(listed, Some(list.currency))))
    });
    let problem = Some(far.collect_vec()).filter(|far| !far.is_empty()).map(|far| some_of(&far));
    let fix = "correct the price, or remove it to use AWS's; if it is right, set a discount or prices.currency";
    if !typed.is_empty() {
        findings.advise("the typed prices are close to AWS's", problem, fix);
    }
}
