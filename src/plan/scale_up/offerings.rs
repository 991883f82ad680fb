//! Where each shape can be bought just now, and at what price; or why it cannot.

use crate::config::MarketChoice;
use crate::model::{Cause, Goal, JobId, Market, Name, OperatorAction, Order, Shape, Span};
use crate::plan::context::Context;
use crate::plan::health::{backoff, pools};

/// Where cost is counted in cores, a spot core counts as this much of one.
const SPOT_CORE: f64 = 0.4;

#[derive(Debug, Clone)]
pub struct Offering {
    pub shape: usize,
    pub subnet: Option<Name>,
    pub market: Market,
    /// For an hour, if it is known.
    pub price: Option<f64>,
    /// What the packer minimises: the price, or else cores.
    pub cost: f64,
}

impl Offering {
    pub fn order(&self, shapes: &[Shape], count: u32, job: Option<JobId>) -> Order {
        let Shape { pool, instance_type, .. } = &shapes[self.shape];
        Order {
            pool: pool.clone(),
            instance_type: instance_type.clone(),
            subnet: self.subnet.clone(),
            market: self.market,
            count,
            job,
        }
    }
}

/// What keeps a whole pool from launching.
pub fn launch_block(tick: &Context<'_>, pool: &Name) -> Option<Cause> {
    let covers = |named: &Option<Name>| named.as_ref().is_none_or(|named| named == pool);
    if tick.snapshot.goal == Goal::Empty {
        return Some(Cause::Emptying);
    }
    if let Some(request) = tick.request(|kind| matches!(kind, OperatorAction::PauseLaunches { pool } if covers(pool))) {
        return Some(Cause::LaunchesPaused { by: request.signature() });
    }
    if tick.cluster().unenforced.contains_key(pool) {
        return Some(Cause::NotEnforced { pool: pool.clone() });
    }
    if let Some(cause) = crate::plan::matching::windows::holding_pool(tick, pool) {
        return Some(cause);
    }
    if tick.memory.unsaved.is_some() {
        return Some(Cause::StateNotSaved);
    }
    if tick.memory.launch_wait > Span::ZERO {
        return Some(Cause::StateLost);
    }
    let Some(trouble) = tick.memory.pools.get(pool).and_then(|pool| pool.trouble.as_ref()) else {
        return crate::plan::operator::pace::launch_block(tick);
    };
    match pools::backs_off_until(trouble) {
        None => Some(Cause::PoolHalted { pool: pool.clone() }),
        Some(until) => {
            (!tick.timers.passed(until)).then(|| Cause::BackingOff { until, why: trouble.kind.to_string().into() })
        }
    }
}

/// What narrows the choice of an offering.
#[derive(Debug, Clone, Copy, Default)]
pub struct Wanted<'a> {
    pub zone: Option<&'a Name>,
    /// So many nodes at once, for this job.
    pub together: Option<(u32, JobId)>,
}

/// The best offering of one shape.
pub fn best(tick: &Context<'_>, index: usize, wanted: Wanted<'_>) -> Result<Offering, Cause> {
    let (shapes, catalogue) = (&tick.snapshot.shapes, &*tick.snapshot.catalogue);
    let shape = &shapes[index];
    let pool = tick.config.pool(&shape.pool).ok_or(Cause::NoPool)?;
    if let Some(cause) = launch_block(tick, &pool.name) {
        return Err(cause);
    }
    let is_priced = |shape: &Shape| shape.price.is_some() || is_quoted_spot(tick, shape);
    let in_money = *tick.all_priced.get_or_init(|| shapes.iter().all(is_priced));
    let mut obstacle = Cause::NoPool;
    for &market in pool.market.markets() {
        let subnets = pool.subnets.iter().map(Some).chain(pool.subnets.is_empty().then_some(None));
        let in_zone = subnets
            .filter(|&subnet| wanted.zone.is_none() || subnet.is_none() || catalogue.zone_of(subnet) == wanted.zone);
        let offerings = in_zone.map(|subnet| {
            let price = catalogue.price(shape, market, catalogue.zone_of(subnet));
            let cores = f64::from(shape.hardware.vcpus) * if market == Market::Spot { SPOT_CORE } else { 1.0 };
            // Even a free node costs something, so that no more of them are launched than needed.
            let cost = price.filter(|_| in_money).unwrap_or(cores).max(1e-6 * cores);
            Offering { shape: index, subnet: subnet.cloned(), market, price, cost }
        });
        let open = offerings.filter(|offering| {
            let order = offering.order(shapes, wanted.together.map_or(1, |it| it.0), wanted.together.map(|it| it.1));
            backoff::backing_off(tick, &order)
                .inspect(|it| obstacle = Cause::BackingOff { until: backoff::until(it), why: it.said.clone() })
                .is_none()
        });
        // Among equals the first subnet wins, which keeps a cluster in one zone.
        if let Some(offering) = open.min_by(|a, b| a.price.unwrap_or(a.cost).total_cmp(&b.price.unwrap_or(b.cost))) {
            return Ok(offering);
        }
    }
    Err(obstacle)
}

fn is_quoted_spot(tick: &Context<'_>, shape: &Shape) -> bool {
    tick.config.pool(&shape.pool).is_some_and(|pool| pool.market == MarketChoice::Spot)
        && tick.snapshot.catalogue.spot_prices.contains_key(&shape.instance_type)
}
