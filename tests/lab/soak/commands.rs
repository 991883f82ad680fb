//! What users and the administrator type, on each scheduler.

use super::week::{Job, Size};
use crate::harness::Scheduler;

/// Arguments: the job's name, and its seconds. A start without an end was cut short.
pub const JOB: &str = r#"task=$1.${SLURM_ARRAY_TASK_ID:-${SGE_TASK_ID:-1}} began=$EPOCHREALTIME hosts=$HOSTNAME
[[ -z $PE_HOSTFILE ]] || hosts=$(cut -d ' ' -f 1 "$PE_HOSTFILE")
((${SLURM_JOB_NUM_NODES:-1} == 1)) || hosts=$(scontrol show hostnames)
echo start "${task/undefined/1}" "$began" "${SLURM_JOB_ID:-$JOB_ID}" $hosts >>ledger
sleep "$2" && echo end "${task/undefined/1}" "$began" "$EPOCHREALTIME" >>ledger"#;

/// Each job that Grid Engine is sending, with its time of dispatch, a host, and its slots there.
pub const TRANSFERS: &str =
    r#"qstat -f -s r -u '*' | awk 'sub(/.*@/, "", $1) {host = $1; next} $5 ~ /^R?t$/ {print $1 "/" $7, host, $8}'"#;

/// Something that the administrator does, and later takes back.
#[derive(Debug, Clone)]
pub struct Change {
    pub make: String,
    /// Succeeds for as long as nobody else has taken it back.
    pub stands: String,
    pub undo: String,
}

impl Scheduler {
    /// Prints the job's id. With `-w e`, Grid Engine checks a job as it does those of DRMAA.
    pub fn submission(self, job: &Job, after: Option<&str>) -> String {
        let Job { name, tasks, seconds, .. } = job;
        let size = match job.size {
            Size::OneHost(1) => self.pick("", "--mem 1G").into(),
            Size::OneHost(slots) => self.pick(format!("-pe smp {slots}"), format!("-c {slots} --mem {slots}G")),
            Size::WholeNode => self.slots_on_one_host(4),
            Size::Parallel(slots) => self.pick(format!("-pe mpi {slots}"), format!("-n {slots} --mem-per-cpu 1G")),
            Size::TwoWholeNodes => self.pick("-pe mpi 8", "-N 2 --exclusive").into(),
        };
        let throttle = job.throttle.map(|most| format!("{}{most}", self.pick(" -tc ", "%"))).unwrap_or_default();
        let options = [
            Some(size),
            (*tasks > 1).then(|| format!("{} 1-{tasks}{throttle}", self.pick("-t", "-a"))),
            job.limit_minutes.map(|limit| self.pick(format!("-l h_rt={}", limit * 60), format!("-t {limit}"))),
            Some(
                if job.rerunnable { self.pick("-r y", "--requeue") } else { self.pick("-r n", "--no-requeue") }.into(),
            ),
            after.map(|id| format!("{}{id}", self.pick("-hold_jid ", "-d afterany:"))),
        ];
        let submit = self.pick("qsub -terse -cwd -j y -w e -S /bin/bash -N", "sbatch --parsable -J");
        let options: Vec<String> = options.into_iter().flatten().collect();
        format!("cd $LAB_DIR; {submit} {name} -o /dev/null {} job {name} {seconds}", options.join(" "))
    }

    /// Prints the id and the name of each.
    pub fn waiting_jobs(self) -> &'static str {
        self.pick(r#"qstat -u '*' -s p | awk '$5 ~ /^R?qw?$/ { print $1, $3 }'"#, "squeue -h -t PD -o '%F %j'")
    }

    pub fn running_jobs(self) -> &'static str {
        self.pick("qstat -u '*' -s r | awk 'NR > 2 { print $1, $3 }'", "squeue -h -t R -o '%i %j'")
    }

    /// Without a deleted Slurm node that has just joined again by itself, which is drained and has no reason.
    pub fn hosts(self) -> &'static str {
        self.pick("qconf -sel", "sinfo -a -h -N -o '%N %T %E' | awk '!/ drained.? none$/ { print $1 }'")
    }

    pub fn master_runs(self) -> &'static str {
        self.pick("pgrep -x sge_qmaster", "pgrep ^slurmctld")
    }

    /// Changes a setting that makes no difference to gridtide.
    pub fn reconfiguration(self, choice: usize) -> String {
        self.pick(
            format!("qconf -mattr queue notify 00:00:{} all.q; $LAB master reconfigure", 30 + choice % 30),
            format!("$LAB slurm-conf KillWait={}; $LAB master reconfigure", 30 + choice % 30),
        )
    }

    /// A killed slurmctld may start a job again where it still runs. That fails, and Slurm then holds the job.
    pub fn release_failed_launches(self) -> &'static str {
        self.pick(
            ":",
            "squeue -h -o '%i %r' | awk '/ launch.failed.requeued.held/ { print $1 }' | xargs -r scontrol release",
        )
    }

    pub fn requeue(self, id: &str) -> String {
        format!("{} {id}", self.pick("qmod -rj", "scontrol requeue"))
    }

    /// Slurm can also wait for the node's jobs first.
    pub fn reboot(self, name: &str, host: &str, gently: bool) -> Change {
        let running = "squeue -h -t R -o '%A %S'";
        let (make, undo) = match self {
            Self::GridEngine => (format!("$LAB reboot {host}"), ":".into()),
            Self::Slurm if gently => (format!("scontrol reboot ASAP nextstate=RESUME {host}"), ":".into()),
            // A slurmctld that restarts while the node is down never misses its jobs, so they are ended by hand.
            Self::Slurm => (
                format!("{running} -w {host} >run/{name}; $LAB reboot {host}"),
                format!("{running} | grep -Fxf run/{name} | cut -d ' ' -f 1 | xargs -r scancel"),
            ),
        };
        Change { make, stands: ":".into(), undo }
    }

    pub fn hold(self, id: &str) -> Change {
        Change {
            // It fails for an array's finished tasks, and still holds the others.
            make: format!("{} {id} || :", self.pick("qhold", "scontrol hold")),
            stands: self.pick(
                format!("! qstat -u '*' | awk '$1 == {id} {{ print $5 }}' | grep -x qw"),
                format!("! squeue -h -t PD -o '%F %Q' | grep '^{id} [1-9]'"),
            ),
            undo: self.release(id),
        }
    }

    pub fn drain(self, host: &str) -> Change {
        self.pick(
            Change {
                make: format!("qmod -d all.q@{host}"),
                stands: format!("! qselect -q all.q@{host} || qselect -q all.q@{host} -qs d"),
                undo: format!("qmod -e all.q@{host}"),
            },
            Change {
                make: format!("scontrol update NodeName={host} State=DRAIN Reason='new disk'"),
                stands: format!("! sinfo -a -h -N -o '%N %T' | grep '^{host} ' | grep -v drain"),
                undo: format!("scontrol update NodeName={host} State=RESUME"),
            },
        )
    }

    pub fn reservation(self, name: &str, host: &str, now: bool) -> Change {
        let start =
            if now { self.pick("", "now") } else { self.pick("-a $(date -d 2hours +%Y%m%d%H%M)", "now+2hours") };
        self.pick(
            Change {
                make: format!("qrsub -N {name} {start} -d 1800 -l h={host}"),
                stands: format!("qrstat -u '*' | grep ' {name} '"),
                undo: self.delete_reservation(name),
            },
            self.slurm_reservation(name, &format!("StartTime={start} Duration=30 Flags=ignore_jobs Nodes={host}")),
        )
    }

    /// Over all nodes, those that are yet to come included.
    pub fn maintenance(self, name: &str, now: bool) -> Change {
        let times = if now { r"year NONE\nweek off" } else { r"year $(date -d 30days +%-d.%-m.%Y)=off\nweek NONE" };
        let start = if now { "now" } else { "now+30days" };
        self.pick(
            Change {
                make: format!(
                    r#"printf "calendar_name {name}\n{times}\n" >run/{name}; qconf -Acal run/{name}
                    qconf -mattr queue calendar {name} all.q"#
                ),
                stands: format!("qconf -sq all.q | grep -E '^calendar +{name}\\b'"),
                undo: format!("qconf -mattr queue calendar NONE all.q; qconf -dcal {name}"),
            },
            self.slurm_reservation(name, &format!("StartTime={start} Duration=120 Flags=maint,ignore_jobs Nodes=ALL")),
        )
    }

    fn slurm_reservation(self, name: &str, settings: &str) -> Change {
        Change {
            make: format!("scontrol create reservation ReservationName={name} Users=root {settings}"),
            stands: format!("scontrol show reservation {name}"),
            undo: self.delete_reservation(name),
        }
    }

    /// A line for each attempt in the scheduler's accounting: task, end, whether it succeeded, id, and hosts.
    pub fn accounting(self) -> &'static str {
        self.pick(
            r#"awk -F : '!/^#/ { print $5 "." ($36 ? $36 : 1), $11, ($12 $13 == "00"), $6, $2 }' cell/common/accounting"#,
            r#"awk '{ delete is; for (n = 1; n <= NF; n++) { split($n, pair, "="); is[pair[1]] = pair[2] }
                print is["Name"] "." ("ArrayTaskId" in is ? is["ArrayTaskId"] : 1), is["EndTime"],
                    (is["JobState"] == "COMPLETED"), is["JobId"], is["NodeList"] }' slurm/state/jobcomp.txt |
            while read -r task end succeeded id hosts; do
                [[ $hosts != *[[,]* ]] || hosts=$(scontrol show hostnames "$hosts")
                echo "$task" "$(date -d "$end" +%s)" "$succeeded" "$id" $hosts
            done"#,
        )
    }
}
