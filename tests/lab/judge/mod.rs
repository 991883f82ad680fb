//! The scheduler as judge. A seed draws a cluster and some jobs. The live scheduler says which of them
//! the pool's nodes could run, and gridtide must then take each from zero nodes and back.
//!
//! `GRIDTIDE_SEEDS=1000..1042` tries other seeds, and `JUDGE_LABS=2` so many of them side by side.

mod case;
mod gridengine;
mod slurm;
mod verdict;

use std::fmt::Debug;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::thread;

use fastrand::Rng;
use itertools::Itertools;

use self::verdict::Verdict;
use crate::harness::Lab;

const JOBS_FOR_EACH_SEED: usize = 12;
/// The percentage of cases that must be right.
const PASS_MARK: usize = 99;

/// A scheduler's settings and a pool's instance types, as one seed drew them.
trait Cluster: Debug {
    /// The options of `qsub` or `sbatch`, as shell words.
    fn draw_job(&self, rng: &mut Rng) -> String;

    /// For each job, what the live scheduler does with it when it has nodes of the pool's types.
    /// It must not ask gridtide.
    fn truths(&self, jobs: &[String]) -> Vec<Truth>;

    /// A lab with these settings and no nodes.
    fn start(&self) -> Lab;

    /// The `pools:` key of gridtide's configuration, as [`Lab::configure_quick`] takes it.
    fn pools(&self) -> String;

    fn has_gpus(&self, instance_type: &str) -> bool;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Truth {
    /// The scheduler refuses it or never starts it, whichever of the allowed nodes it has.
    CannotStart,
    /// It asks for no GPU, and starts on nodes that have none.
    RunsWithoutGpus,
    /// It starts, but only on nodes with GPUs.
    NeedsGpuNodes,
}

/// Tries the jobs of each seed, printing a line for each, and fails unless enough are right.
fn judge<C: Cluster>(usual_seeds: Range<u64>, draw_cluster: impl Fn(&mut Rng) -> C + Sync) {
    let labs = std::env::var("JUDGE_LABS").map_or(1, |labs| labs.parse().unwrap());
    let seeds = Mutex::new(crate::demand::seeds(usual_seeds));
    let (verdicts, broken) = (Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            // One lab that breaks must not lose the count of a long run.
            let tried = catch_unwind(AssertUnwindSafe(|| try_seed(seed, &draw_cluster, &verdicts)));
            broken.lock().unwrap().extend(tried.err().map(|_| seed));
        }
    };
    thread::scope(|scope| (0..labs).for_each(|_| drop(scope.spawn(work))));

    let (verdicts, broken) = (verdicts.into_inner().unwrap(), broken.into_inner().unwrap());
    let wrong = verdicts.iter().filter(|verdict| verdict.fault.is_some()).collect_vec();
    let runnable = verdicts.iter().filter(|verdict| verdict.truth != Truth::CannotStart).count();
    let right = verdicts.len() - wrong.len();
    println!("{right} of {} cases are right; {runnable} of the jobs can run", verdicts.len());
    assert!(broken.is_empty(), "the labs of seeds {broken:?} broke");
    let list = wrong.iter().join("\n");
    assert!(right * 100 >= verdicts.len() * PASS_MARK, "too many are wrong:\n{list}");
    assert!(wrong.iter().all(|verdict| verdict.is_contained()), "one is unexplained or costly:\n{list}");
    assert!(runnable > 0, "the generator drew no job that can run");
}

fn try_seed<C: Cluster>(seed: u64, draw_cluster: impl Fn(&mut Rng) -> C, verdicts: &Mutex<Vec<Verdict>>) {
    let mut rng = Rng::with_seed(seed);
    let cluster = draw_cluster(&mut rng);
    let jobs = (0..JOBS_FOR_EACH_SEED).map(|_| cluster.draw_job(&mut rng)).collect_vec();
    println!("seed {seed}: {cluster:?}");
    let truths = cluster.truths(&jobs);

    let lab = cluster.start();
    lab.install(&format!("{}\n{}", case::SETTINGS, cluster.pools()));
    let _daemon = lab.daemon("run");
    for (options, truth) in jobs.into_iter().zip_eq(truths) {
        let seen = case::run(&lab, &options, truth);
        let verdict = Verdict::new(seed, options, truth, seen, |instance_type| cluster.has_gpus(instance_type));
        println!("{verdict}");
        verdicts.lock().unwrap().push(verdict);
    }
}
