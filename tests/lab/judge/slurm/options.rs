//! A job's options, drawn from all that `sbatch` has for resources, whether gridtide models them or not.

use fastrand::Rng;
use itertools::Itertools;

use super::site::Site;
use super::{one_in, pick};

pub fn draw(site: &Site, rng: &mut Rng) -> String {
    if one_in(rng, 12) {
        let components = pick(rng, &[2, 2, 3]);
        return (0..components).map(|_| component(site, rng, 2)).join(" : ");
    }
    let whole = [
        "--array=1-3",
        "--array=1-8%2",
        "--licenses=solver:1",
        "--licenses=solver:3",
        "--hold",
        "--begin=now+1day",
        "--nice=100",
        "--no-kill",
    ];
    let options = component(site, rng, 1);
    if one_in(rng, 8) { format!("{options} {}", pick(rng, &whole)) } else { options }
}

/// Each kind of option but the first is so many times `rarer` than usual.
fn component(site: &Site, rng: &mut Rng, rarer: u32) -> String {
    let has_gpus = site.members.iter().any(|member| member.kind.gpus > 0);
    type Draw = fn(&Site, &mut Rng) -> String;
    let kinds: [(u32, Draw); 9] = [
        (30, |site, rng| format!("-c{}", within(rng, site.most(|it| it.slots), &[1, 2, 2, 3, 3, 4, 6, 8, 12]))),
        (40, memory),
        (if has_gpus { 30 } else { 4 }, gpus),
        (25, processors),
        (15, constraint),
        (15, |_, rng| pick(rng, &["--exclusive", "--exclusive", "--exclusive=user", "-s", "--overcommit"]).into()),
        (if site.most(|it| it.kind.disk_gb as u32) > 0 { 10 } else { 2 }, |_, rng| {
            format!("--tmp={}", pick(rng, &["100M", "10G", "300G"]))
        }),
        (20, |_, rng| pick(rng, &["-t10", "-t90", "-t2-0", "-t300 --time-min=20"]).into()),
        (10, placement),
    ];
    let mut options = vec![tasks(site, rng)];
    for (percent, draw) in kinds {
        options.extend((rng.u32(..100 * rarer) < percent).then(|| draw(site, rng)));
    }
    options.retain(|option| !option.is_empty());
    if options.is_empty() { "-n1".into() } else { options.join(" ") }
}

/// Mostly a figure up to `most`, because a job that Slurm refuses tests little.
fn within(rng: &mut Rng, most: u32, figures: &[u32]) -> u32 {
    let modest = figures.partition_point(|figure| *figure <= most).max(1);
    if one_in(rng, 8) { pick(rng, figures) } else { pick(rng, &figures[..modest]) }
}

fn tasks(site: &Site, rng: &mut Rng) -> String {
    let slots = site.most(|member| member.slots);
    let tasks = within(rng, slots * 2, &[1, 2, 2, 3, 4, 5, 6, 8, 12, 20]);
    let nodes = within(rng, site.max_nodes, &[1, 1, 2, 2, 3, 4, 7]);
    let (range, per_node) = (format!("{nodes}-{}", nodes + rng.u32(1..=3)), within(rng, slots, &[1, 2, 3, 4, 8]));
    match rng.u32(..13) {
        0..=2 => String::new(),
        3..=5 => format!("-n{tasks}"),
        6 => format!("-N{nodes}"),
        7 | 8 => format!("-N{nodes} -n{}", tasks.max(nodes)),
        9 => format!("-N{range} -n{}", tasks.max(nodes)),
        10 => format!("-N{range}"),
        11 => format!("-N{nodes} --ntasks-per-node={per_node}"),
        _ => format!("-n{tasks} --ntasks-per-node={per_node}"),
    }
}

fn memory(site: &Site, rng: &mut Rng) -> String {
    let mib = site.most(|member| member.kind.gib * 1024);
    match rng.bool() {
        true => format!("--mem={}", within(rng, mib, &[0, 500, 3072, 7168, 8192, 12_288, 20_480, 51_200])),
        false => format!("--mem-per-cpu={}", within(rng, mib / 2, &[200, 1024, 2048, 3072, 5120, 10_240])),
    }
}

fn gpus(site: &Site, rng: &mut Rng) -> String {
    let models = site.members.iter().filter_map(|member| member.gpu_model).collect_vec();
    let model = rng.choice(models).filter(|_| one_in(rng, 3)).map_or(String::new(), |model| format!("{model}:"));
    let count = within(rng, site.most(|member| member.kind.gpus), &[0, 1, 1, 1, 1, 1, 2, 2, 4]);
    let gpus = match rng.u32(..10) {
        0..=2 => format!("--gres=gpu:{model}{count}"),
        3 | 4 => format!("--gpus={model}{}", count + rng.u32(..3)),
        5 => format!("--gpus-per-node={model}{count}"),
        6 | 7 => format!("--gpus-per-task={model}{count}"),
        8 => format!("--gpus-per-socket={model}{count} --sockets-per-node=1"),
        _ => format!("--ntasks-per-gpu={}", count.max(1)),
    };
    let tied = [
        "--cpus-per-gpu=2",
        "--cpus-per-gpu=6",
        "--mem-per-gpu=4G",
        "--mem-per-gpu=20G",
        "--ntasks-per-gpu=2",
        "--gres-flags=enforce-binding",
        "--gres-flags=disable-binding",
        "--gpu-bind=closest",
    ];
    if one_in(rng, 3) { format!("{gpus} {}", pick(rng, &tied)) } else { gpus }
}

fn processors(site: &Site, rng: &mut Rng) -> String {
    let (few, some) = (rng.u32(1..=2), within(rng, site.most(|member| member.slots) / 2, &[1, 2, 3, 4, 8]));
    match rng.u32(..11) {
        0 | 1 => format!("--threads-per-core={few}"),
        2 => format!("--cores-per-socket={some}"),
        3 => format!("--sockets-per-node={few}"),
        4 => format!("--ntasks-per-socket={some}"),
        5 => format!("--ntasks-per-core={few}"),
        6 | 7 => format!("--hint={}", pick(rng, &["nomultithread", "multithread", "compute_bound", "memory_bound"])),
        8 => format!("--extra-node-info=1:{some}:{few}"),
        9 => format!("--mincpus={}", some + 1),
        _ => format!("--{}-spec={few}", pick(rng, &["core", "thread"])),
    }
}

fn constraint(site: &Site, rng: &mut Rng) -> String {
    let features = site.members.iter().flat_map(|member| member.feature.into_iter().chain([member.kind.name]));
    let features = features.collect_vec();
    let (a, b, count) = (pick(rng, &features), pick(rng, &features), rng.u32(1..=2));
    match rng.u32(..9) {
        0 | 1 => format!("-C {a}"),
        2 => format!("-C '{a}|{b}'"),
        3 => format!("-C '{a}&{b}'"),
        4 => format!("-C '[{a}|{b}]'"),
        5 | 6 => format!("-C '{a}*{count}'"),
        7 => format!("-C '[{a}*{count}&{b}*1]'"),
        _ => format!("--prefer={a}"),
    }
}

fn placement(_: &Site, rng: &mut Rng) -> String {
    let options = [
        "--contiguous",
        "--spread-job",
        "--use-min-nodes",
        "--switches=1",
        "--distribution=cyclic",
        "--distribution=block:block",
        "--distribution=plane=2",
        "--mem-bind=local",
        "--wait-all-nodes=1",
    ];
    pick(rng, &options).into()
}
