//! Lines for `Lab::slurm_with`, for what the stock configuration lacks. Each ends in a newline.

/// Without it, a job that names no memory takes all of its node's.
pub const DEFAULT_MEMORY: &str = "DefMemPerCPU=100\n";

/// Writes `slurm/state/jobcomp.txt`, which `Lab::successes` reads.
pub const COMPLETION_LOG: &str = "JobCompType=jobcomp/filetxt\n";

/// Lets `lab black-hole` take effect.
pub const BLACK_HOLES: &str = "TaskProlog=/etc/slurm/task-prolog\n";

/// Lets `scontrol reboot` reboot an instance.
pub const REBOOTS: &str = "RebootProgram=/etc/slurm/reboot\n";
