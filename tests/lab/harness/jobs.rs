//! Jobs that run until the test lets them end. They report through files, whatever the scheduler.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;

use super::{Lab, Scheduler, short_name, wait_until};

const SCRIPT: &str = "#!/bin/sh
hostname >>started
until [ -e release ]; do sleep 0.5; done
hostname >>finished
";

#[derive(Debug)]
pub struct Job {
    pub id: String,
    directory: PathBuf,
}

impl Lab {
    /// Submits a job as `alice`, with the options of `qsub` or `sbatch`. It may be an array.
    #[track_caller]
    pub fn submit(&self, options: &str) -> Job {
        let directory = TempDir::with_prefix_in("job-", self.path("run")).unwrap().keep();
        fs::set_permissions(&directory, Permissions::from_mode(0o777)).unwrap();
        fs::write(directory.join("job.sh"), SCRIPT).unwrap();
        let submit = self.submit_command();
        let answer = self.run_as("alice", &format!("cd {}; {submit} {options} job.sh", directory.display()));
        Job { id: answer.chars().take_while(char::is_ascii_digit).collect(), directory }
    }

    /// It submits a script to run in the present directory, and prints the job's id.
    pub fn submit_command(&self) -> &'static str {
        match self.scheduler {
            Scheduler::GridEngine => "qsub -terse -cwd -j y",
            Scheduler::Slurm => "sbatch --parsable",
        }
    }

    /// The same for a script that runs as root, whose jobs a stock Grid Engine refuses.
    pub fn submit_command_for_alice(&self) -> String {
        format!("setpriv --reuid alice --regid alice --clear-groups {}", self.submit_command())
    }

    /// The job's state in the scheduler's own letters, such as `qw` or `PD`; empty once it has left.
    pub fn job_state(&self, id: &str) -> String {
        self.run(&self.scheduler.state_of(id))
    }

    /// Lets the job end, and waits until it has run to its end and left the scheduler.
    #[track_caller]
    pub fn finish(&self, job: &Job) {
        job.release();
        wait_until(&format!("job {} has left the scheduler", job.id), || self.job_state(&job.id).is_empty());
        assert!(!job.started_on().is_empty(), "job {} never ran", job.id);
        assert_eq!(job.finished_on().len(), job.started_on().len(), "job {} did not run to its end", job.id);
    }
}

impl Job {
    /// A short host name for each start of a task.
    pub fn started_on(&self) -> Vec<String> {
        self.hosts("started")
    }

    pub fn finished_on(&self) -> Vec<String> {
        self.hosts("finished")
    }

    /// Returns the host of its first task.
    #[track_caller]
    pub fn wait_for_start(&self) -> String {
        self.wait_for_tasks(1).remove(0)
    }

    #[track_caller]
    pub fn wait_for_tasks(&self, count: usize) -> Vec<String> {
        wait_until(&format!("job {} has started {count} of its tasks", self.id), || self.started_on().len() >= count);
        self.started_on()
    }

    /// Lets it end, now or as soon as it starts.
    pub fn release(&self) {
        fs::write(self.directory.join("release"), "").unwrap();
    }

    fn hosts(&self, file: &str) -> Vec<String> {
        let text = fs::read_to_string(self.directory.join(file)).unwrap_or_default();
        text.lines().map(short_name).collect()
    }
}
