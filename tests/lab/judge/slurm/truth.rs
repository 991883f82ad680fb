//! Slurm's own word on whether some nodes can run a job.
//!
//! The nodes are `CLOUD` nodes that never boot, so that a trial costs little. Slurm allocates them as it
//! does any other, and the job then waits for them as `CONFIGURING`.

use itertools::Itertools;

use super::site::Site;
use crate::harness::Lab;
use crate::judge::Truth;

/// Only a whole pass of backfill starts a heterogeneous job, so once this late one has its nodes, every
/// job before it has been tried.
const AWAIT_PASS: &str = "
last=$(sbatch --parsable -p other -t1 --mem=1 -c1 : -p other -t1 --mem=1 -c1 job.sh)
until [[ $(squeue -h -t all -j $last -o %T) == CONF* ]]; do ((SECONDS < 120)); sleep 0.5; done
scancel $last";

/// Backfill may keep nodes for a job that then does not start. The first such job has had its chance.
const FIRST_BLOCKER: &str = r#"squeue -h -p batch -t PENDING -S -p,i -O ArrayJobID,HetJobID,SchedNodes |
    awk '$3 != "(null)" || $2 != "N/A" { print $2 == "N/A" ? $1 : $2; exit }'"#;

/// A lab that has, for as long as this lives, `max_nodes` nodes of each of the site's types.
pub struct Trials<'a> {
    lab: &'a Lab,
    site: &'a Site,
}

impl<'a> Trials<'a> {
    pub fn begin(lab: &'a Lab, site: &'a Site) -> Self {
        let all = (0..site.members.len()).map(|index| format!("type{index}-[1-{}]", site.max_nodes)).join(",");
        let nodes = site.members.iter().enumerate().map(|(index, member)| {
            format!("NodeName=type{index}-[1-{}] {} State=CLOUD", site.max_nodes, site.node_settings(member))
        });
        // Without devices, Slurm never frees a GPU that has a model.
        let devices =
            site.members.iter().enumerate().filter(|(_, member)| member.kind.gpus > 0).map(|(index, member)| {
                let model = member.gpu_model.map(|model| format!("Type={model}")).unwrap_or_default();
                let files = format!("$LAB_DIR/slurm/dev/gpu[0-{}]", member.kind.gpus - 1);
                format!("NodeName=type{index}-[1-{}] Name=gpu {model} File={files}\n", site.max_nodes)
            });
        let devices: String = devices.collect();
        lab.run(&format!("cp /etc/slurm/slurm.conf slurm.conf.usual; cat >/etc/slurm/gres.conf <<END\n{devices}END"));
        lab.amend_slurm_conf(&format!(
            "NodeName=first CPUs=1 State=FUTURE\n{}\n{}\nNodeName=other[1-3] CPUs=1 RealMemory=100 State=CLOUD\nPartitionName=other Nodes=other[1-2]\n\
             SuspendProgram=/bin/true\nResumeProgram=/bin/true\nSuspendTime=3600\nResumeTimeout=3600\n\
             PrivateData=cloud\nSchedulerParameters=sched_interval=1,bf_interval=1,batch_sched_delay=0",
            nodes.format("\n"),
            // Slurm takes some defaults from a partition's first node, which is gridtide's tiny record.
            site.slurm_conf(&format!("first,{all}")),
        ));
        lab.run_as("alice", "printf '#!/bin/sh\\n' >job.sh");
        Self { lab, site }
    }

    /// Leaves Slurm with its usual settings, and no trace of the trials.
    pub fn end(self) {
        self.lab.run(
            "$LAB master stop; cp slurm.conf.usual /etc/slurm/slurm.conf; rm /etc/slurm/gres.conf
            rm -r slurm/state/{*_state*,hash.*,last_config_lite*} || :; $LAB master start",
        );
    }

    /// Each type alone and then all together, those without GPUs first.
    pub fn truths(&self, jobs: &[String]) -> Vec<Truth> {
        let Site { members, max_nodes, .. } = self.site;
        let mut truths = vec![Truth::CannotStart; jobs.len()];
        for (gpus, truth) in [(false, Truth::RunsWithoutGpus), (true, Truth::NeedsGpuNodes)] {
            let nodes_of = |wanted: &dyn Fn(usize) -> bool| {
                (0..members.len()).map(|index| if wanted(index) { *max_nodes } else { 0 }).collect_vec()
            };
            let new = (0..members.len()).filter(|&index| (members[index].kind.gpus > 0) == gpus).collect_vec();
            let together = (!new.is_empty()).then(|| nodes_of(&|index| gpus || new.contains(&index)));
            for nodes in new.iter().map(|&only| nodes_of(&|index| index == only)).chain(together).unique() {
                let open = truths.iter().positions(|truth| *truth == Truth::CannotStart).collect_vec();
                let starts = self.start_on(&nodes, &open.iter().map(|&job| &*jobs[job]).collect_vec());
                open.into_iter().zip(starts).filter(|(_, starts)| *starts).for_each(|(job, _)| truths[job] = truth);
            }
        }
        truths
    }

    /// Whether each job starts, on at most `max_nodes` out of so many nodes of each type.
    pub fn start_on(&self, nodes: &[u32], jobs: &[&str]) -> Vec<bool> {
        // Once it has been allocated, a node that never boots does not come back from a drain, so jobs exclude them.
        let unused = nodes.iter().enumerate().filter(|(_, count)| **count < self.site.max_nodes);
        let unused = unused.map(|(index, count)| format!("type{index}-[{}-{}]", count + 1, self.site.max_nodes));
        let exclude = format!("--exclude={}", unused.chain(["other3".into()]).format(","));
        let submit = jobs.iter().map(|options| {
            let components = options.split(" : ").map(|component| format!("{component} '{exclude}'")).join(" : ");
            format!("sbatch --parsable {components} job.sh 2>/dev/null || echo refused")
        });
        let output = self.lab.run_as(
            "alice",
            &format!(
                "{}
                while [[ $(squeue -h) ]]; do
                    {AWAIT_PASS}
                    started=$(squeue -h -p batch -t CONFIGURING -O ArrayJobID,HetJobID,NumNodes)
                    if [[ -z $started ]]; then
                        blocker=$({FIRST_BLOCKER})
                        [[ $blocker ]] || break
                        scancel $blocker
                        continue
                    fi
                    echo \"$started\"
                    scancel -Q $(awk '{{ print $2 == \"N/A\" ? $1 : $2 }}' <<<\"$started\" | sort -u)
                done
                scancel -Q -u alice",
                submit.format("\n")
            ),
        );
        let lines = output.lines().collect_vec();
        let (ids, started) = lines.split_at(jobs.len());
        let started = started.iter().map(|line| line.split_whitespace().collect_array().unwrap()).collect_vec();
        let starts = |id: &&str| {
            let components =
                started.iter().filter(|[job, whole, _]| job == id || whole == id).unique_by(|[job, ..]| job);
            let nodes = components.map(|[.., nodes]| nodes.parse::<u32>().unwrap()).sum();
            (1..=self.site.max_nodes).contains(&nodes)
        };
        ids.iter().map(starts).collect()
    }
}
