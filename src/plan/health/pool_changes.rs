//! What an edit of a pool does to all that was learnt about it. Only one that could fix its nodes ends a halt.

use std::collections::BTreeMap;
use std::fmt::Display;

use itertools::Itertools;

use super::pools::{ONE_AT_A_TIME_FROM, PAUSES};
use crate::config::{Config, InstanceType, MarketChoice, Pool, RootVolume};
use crate::model::{Memory, Name, PoolMemory, Refusal, Time, Trouble, TroubleKind};
use crate::plan::scale_down::rollout::digest;

const ANY: &[TroubleKind] = &[TroubleKind::Boot, TroubleKind::Jobs, TroubleKind::Deaths];

/// One thing that a pool's nodes are made from.
struct Setting {
    key: &'static str,
    could_fix: &'static [TroubleKind],
    /// Its digest is stored, so it must be written the same in every release.
    value: String,
}

pub fn forget_changed_pools(config: &Config, memory: &mut Memory, now: Time) {
    memory.pools.retain(|name, _| config.pool(name).is_some());
    // The cloud rounds launch times down to the second.
    let changed = Time::from_unix(now.unix());
    for pool in &config.pools {
        let settings = settings(config, pool);
        let digests: BTreeMap<Name, u32> = settings.iter().map(|it| (it.key.into(), digest(&it.value))).collect();
        let known = memory.pools.entry(pool.name.clone()).or_insert(PoolMemory { changed, ..PoolMemory::default() });
        // A setting that an earlier release did not store is adopted as it is.
        let is_edited = |it: &&Setting| known.settings.get(it.key).is_some_and(|old| *old != digests[it.key]);
        let edited = settings.iter().filter(is_edited).collect_vec();
        if !edited.is_empty() {
            let trouble = known.trouble.take().and_then(|trouble| {
                let could_fix = edited.iter().any(|setting| setting.could_fix.contains(&trouble.kind));
                if could_fix { another_try(trouble, changed) } else { Some(trouble) }
            });
            *known = PoolMemory { changed, trouble, boot_time: known.boot_time, ..PoolMemory::default() };
            let fixable = |refusal| matches!(refusal, Refusal::Configuration | Refusal::Unsupported);
            memory.backoffs.retain(|backoff| backoff.pool != pool.name || !fixable(backoff.refusal));
        }
        known.settings = digests;
    }
}

/// The pause or halt is over, but a pool that had to launch one node at a time does so until one works.
fn another_try(trouble: Trouble, now: Time) -> Option<Trouble> {
    let last = trouble.last.min(now - PAUSES[ONE_AT_A_TIME_FROM as usize - 1]);
    (trouble.waves >= ONE_AT_A_TIME_FROM).then_some(Trouble {
        waves: ONE_AT_A_TIME_FROM,
        last,
        rejection: None,
        ..trouble
    })
}

/// Sizes, prices, priorities and timers are left out: they change no node.
fn settings(config: &Config, pool: &Pool) -> Vec<Setting> {
    use TroubleKind::{Boot, Deaths, Jobs};
    let scheduler = &config.scheduler;
    let template = pool.launch_template.iter().flat_map(|it| [&it.id, &it.name, &it.version]).map(set);
    let command = scheduler.before_register.iter().flat_map(|it| [&it.program].into_iter().chain(&it.args));
    let market = match pool.market {
        MarketChoice::OnDemand => "on_demand",
        MarketChoice::PreferSpot => "prefer_spot",
        MarketChoice::Spot => "spot",
    };
    let all: [(_, &[_], _); _] = [
        ("instance_types", ANY, set(pool.instance_types.iter().map(|kind| instance_type(pool, kind)))),
        ("launch_template", ANY, list(template)),
        ("user_data", ANY, set(&pool.user_data_template)),
        ("vars", ANY, map(&pool.vars)),
        ("tags", ANY, map(&pool.tags)),
        ("subnets", ANY, set(&pool.subnets)),
        ("security_groups", ANY, set(&pool.security_groups)),
        ("instance_profile", ANY, set(&pool.instance_profile)),
        ("memory_reserve", ANY, set(pool.memory_reserve.map(|size| size.0))),
        ("queues", &[Boot, Jobs], set(&pool.queues)),
        ("hostgroup", &[Boot, Jobs], set(&pool.hostgroup)),
        ("boot_timeout", &[Boot], pool.boot_timeout.duration().as_millis().to_string()),
        ("scheduler.host_names", &[Boot], scheduler.host_names.of("short.full").into()),
        ("scheduler.hosts_file", &[Boot], set(scheduler.hosts_file.as_ref().map(|path| path.display()))),
        ("scheduler.before_register", ANY, list(command)),
        ("market", &[Deaths], market.into()),
        ("submit_hosts", &[Jobs], pool.submit_hosts.to_string()),
        ("placement_group", &[Jobs], set(&pool.placement_group)),
        (
            "black_hole",
            &[Jobs],
            list(pool.black_hole.iter().flat_map(|it| [it.exit_rate.jobs.into(), it.exit_rate.within.as_seconds()])),
        ),
        ("key_name", &[], set(&pool.key_name)),
        ("capacity_reservation", &[], set(&pool.capacity_reservation)),
        ("requires", &[], set(&pool.requires)),
    ];
    all.into_iter().map(|(key, could_fix, value)| Setting { key, could_fix, value }).collect()
}

fn instance_type(pool: &Pool, kind: &InstanceType) -> String {
    let volume = kind.root_volume.as_ref().or(pool.root_volume.as_ref()).into_iter().flat_map(|volume| {
        let RootVolume { size, kind, iops, throughput, encrypted, device } = volume;
        [set(size.map(|size| size.0)), set(kind), set(iops), set(throughput), set(encrypted), set(device)]
    });
    let image = kind.image.as_ref().or(pool.image.as_ref());
    list([kind.name.to_string(), set(image), set(kind.slots), map(&kind.resources), list(volume)])
}

fn list(items: impl IntoIterator<Item: Display>) -> String {
    format!("[{}]", items.into_iter().format("\0"))
}

/// A list whose order does not matter, or a value that may be left out.
fn set(items: impl IntoIterator<Item: Display>) -> String {
    list(items.into_iter().map(|item| item.to_string()).sorted())
}

fn map<T: Display>(entries: &BTreeMap<T, T>) -> String {
    list(entries.iter().flat_map(|(key, value)| [key, value]))
}
