//! `gridtide init`

mod draft;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use itertools::Itertools;
use serde::Serialize;

use self::draft::{Draft, Network};
use super::output::say;
use super::{Global, environment};
use crate::cloud;
use crate::config::{Config, ConfigError, SchedulerKind, SshSettings};
use crate::head::{self, Head, Local, Probe};
use crate::model::{Name, Span};
use crate::scheduler::{self, Survey, dialect};

const USER_DATA: &str = "user-data.sh";

pub const PATIENCE: Span = Span::seconds(30);

/// Read the scheduler, and write a commented configuration for it
///
/// It writes the file that -c names and, beside it, the nodes' user data and the environment for the
/// systemd service. On an EC2 instance, the region, subnet and security groups are by default that
/// instance's own. A required value that it cannot find is written as FILL_IN. It changes nothing in
/// the scheduler, and needs no AWS credentials.
#[derive(Debug, clap::Args, Serialize)]
#[command(after_help = "Examples:
  gridtide init
  gridtide init --region us-east-1 --image ami-0123456789abcdef0 --subnet subnet-0123456789abcdef0
  gridtide init --instance-type 'c7i.*' --instance-type r7i.4xlarge --monthly-budget 2000
  gridtide init -c gridtide.yaml --ssh gridtide@head.example.org")]
pub struct Args {
    /// The kind of scheduler [default: the one that answers]
    #[arg(long, value_name = "KIND")]
    scheduler: Option<SchedulerKind>,
    /// Reach the head node by ssh
    #[arg(long, value_name = "[USER@]HOST")]
    ssh: Option<String>,
    /// The cluster's name in the instances' tags [default: the scheduler's name for it]
    #[arg(long, value_name = "NAME")]
    cluster: Option<Name>,
    /// A queue or partition to launch nodes for; repeatable [default: the scheduler's default]
    #[arg(long = "queue", value_name = "NAME", value_delimiter = ',')]
    queues: Vec<Name>,
    /// The most nodes that may run at once
    #[arg(long, value_name = "N", default_value_t = 10)]
    max_nodes: u32,
    /// The most vCPUs that may run at once [default: 256, unless you give --instance-type]
    #[arg(long, value_name = "N")]
    max_cores: Option<u32>,
    /// The most that nodes may cost in a calendar month, in AWS's currency
    #[arg(long, value_name = "AMOUNT")]
    monthly_budget: Option<f64>,
    /// Where the state is kept, on the head node [default: /var/lib/gridtide]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Overwrite existing files
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    #[serde(flatten)]
    cloud: CloudArgs,
}

#[derive(Debug, clap::Args, Serialize)]
#[command(next_help_heading = "AWS settings")]
struct CloudArgs {
    /// The AWS region [default: AWS_REGION, AWS_DEFAULT_REGION, or the head's own]
    #[arg(long)]
    region: Option<Name>,
    /// The nodes' machine image
    #[arg(long, value_name = "AMI")]
    image: Option<String>,
    /// A subnet from which nodes can reach the head node; repeatable [default: the head's own]
    #[arg(long = "subnet", value_name = "ID", value_delimiter = ',')]
    subnets: Vec<String>,
    /// A security group for the nodes; repeatable [default: the head's own]
    #[arg(long = "security-group", value_name = "ID", value_delimiter = ',')]
    security_groups: Vec<String>,
    /// An instance type or a pattern, and a type's price per hour; repeatable [default: the C, M and R families]
    #[arg(long = "instance-type", value_name = "TYPE[=PRICE]", value_parser = priced)]
    instance_types: Vec<(String, Option<f64>)>,
    /// The nodes' IAM instance profile
    #[arg(long, value_name = "NAME")]
    instance_profile: Option<String>,
    /// The nodes' EC2 key pair
    #[arg(long, value_name = "NAME")]
    key_name: Option<String>,
}

impl CloudArgs {
    /// What is not given is the head's own, if the head is this machine and in that region.
    fn network(&self, region: Option<Name>, is_on_head: bool) -> Network {
        let (subnets, security_groups) = (self.subnets.clone(), self.security_groups.clone());
        let mut network = Network { region, subnets, security_groups, found: Vec::new() };
        let lacks_any = network.region.is_none() || self.subnets.is_empty() || self.security_groups.is_empty();
        let own = (is_on_head && lacks_any).then(cloud::own_location).flatten();
        let Some(own) = own.filter(|own| network.region.as_ref().is_none_or(|region| *region == own.region)) else {
            return network;
        };
        network.found.extend(network.region.replace(own.region.clone()).is_none().then(|| own.region.to_string()));
        for (list, own) in
            [(&mut network.subnets, vec![own.subnet]), (&mut network.security_groups, own.security_groups)]
        {
            if list.is_empty() {
                network.found.extend_from_slice(&own);
                *list = own;
            }
        }
        network
    }
}

fn priced(text: &str) -> Result<(String, Option<f64>), &'static str> {
    let Some((name, price)) = text.split_once('=') else { return Ok((text.into(), None)) };
    let price = price.parse().ok().filter(|price: &f64| price.is_finite());
    Ok((name.into(), Some(price.ok_or("write the price as a plain number, as in m7i.xlarge=0.2016")?)))
}

impl Args {
    pub fn execute(self, global: &Global) -> Result<()> {
        let path = global.config_path();
        let ssh = self.ssh.as_deref().map(SshSettings::to);
        let head = head::reach(ssh.as_ref(), PATIENCE)?;
        let draft = self.draft(&head, ssh)?;
        let config = Arc::new(draft.validate(&path)?);
        let advice = dialect(draft.kind).setup_advice(&config, &head).context("cannot read the scheduler")?;

        let for_service = environment::file_beside(&path);
        let files = [
            (path.with_file_name(USER_DATA), dialect(draft.kind).user_data().to_owned()),
            (for_service.clone(), environment::render()),
            (path.clone(), draft.render()?),
        ];
        for (path, text) in files.iter().rev().filter(|_| !self.force) {
            let differs = std::fs::read(path).is_ok_and(|old| old != text.as_bytes());
            ensure!(
                !differs,
                "{} exists; add --force to overwrite it, or name a file in another directory with -c",
                path.display()
            );
        }
        for (path, text) in &files {
            let saved =
                if *path == for_service { environment::save(path, text) } else { Local.replace(path, text.as_bytes()) };
            saved.context("a file could not be written; run `gridtide init` as root, or name another file with -c")?;
        }
        say(next_steps(&draft, &files.iter().rev().map(|(path, _)| path.as_path()).collect_vec(), advice, global))
    }

    fn draft(&self, head: &Arc<dyn Head>, ssh: Option<SshSettings>) -> Result<Draft<'_>> {
        let kind = self.scheduler.map_or_else(|| detect(&**head), Ok)?;
        let mut bare = Config::bare(kind)?;
        let survey = dialect(kind).survey(&Arc::new(bare.clone()), head).context("cannot read the scheduler")?;
        bare.scheduler.policy_engine = survey.policy_engine;
        let mut scheduler = scheduler::connect(&Arc::new(bare.clone()), head)?;
        let reading = scheduler.observe(&[]).context("cannot read the scheduler")?;
        let probe = Probe { head: &**head, timeout: PATIENCE };

        // A scheduler that gridtide has already set up accepts only the same three again.
        let known = reading.installation.as_ref();
        let own_name = survey.name.clone().map_or_else(|| probe.host_name().map(Name::from), Ok)?;
        let region = ["AWS_REGION", "AWS_DEFAULT_REGION"].iter().find_map(|name| std::env::var(name).ok());
        let state_dir = self.state_dir.clone().or(known.map(|it| it.state_dir.clone())).unwrap_or(bare.state_dir);
        let queues = self.queues(kind, &survey, &reading.queues)?;
        let region = self.cloud.region.clone().or(known.map(|it| it.region.clone())).or(region.map(Name::from));
        Ok(Draft {
            flags: self,
            network: self.cloud.network(region, ssh.is_none()),
            heartbeat_file: probe.place_for_heartbeat(&probe.shares()?),
            kind,
            cluster: self.cluster.clone().or(known.map(|it| it.cluster.clone())).unwrap_or(own_name),
            state_dir: if ssh.is_some() { state_dir } else { std::path::absolute(state_dir)? },
            ssh,
            needs_hosts_file: scheduler.resolves_names() && !probe.searches_ec2_names()?,
            other_queues: reading.queues.iter().filter(|name| !queues.contains(name)).cloned().collect(),
            queues,
            static_hosts: reading.hosts.iter().filter(|host| host.instance.is_none()).count(),
            survey,
        })
    }

    fn queues(&self, kind: SchedulerKind, survey: &Survey, running_jobs: &[Name]) -> Result<Vec<Name>> {
        let mut known = [running_jobs, &survey.routing_queues].concat();
        if known.is_empty() && dialect(kind).starts_without_queues() {
            known.extend(survey.default_queue.iter().chain(&self.queues).cloned());
        }
        if let Some(unknown) = self.queues.iter().find(|name| !known.contains(name)) {
            bail!(ConfigError(format!("the scheduler has no queue {unknown}; use one of {}", known.join(", "))));
        }
        let default = survey.default_queue.iter().filter(|name| known.contains(name)).chain(&known).next();
        let default = default.context("the scheduler has no queue; create one first")?;
        Ok(if self.queues.is_empty() { vec![default.clone()] } else { self.queues.clone() })
    }
}

pub fn detect(head: &dyn Head) -> Result<SchedulerKind> {
    let ask = |&kind: &SchedulerKind| match dialect(kind).ping(PATIENCE).text(head) {
        Ok(_) => Ok(kind),
        Err(error) => Err(format!("  {kind}: {error}")),
    };
    let (found, silent): (Vec<_>, Vec<_>) = SchedulerKind::value_variants().iter().map(ask).partition_result();
    match found[..] {
        [kind] => Ok(kind),
        [] => bail!(
            "no scheduler answers; run this in a shell where the scheduler's commands work, or name the head node with --ssh\n{}",
            silent.join("\n")
        ),
        _ => bail!(ConfigError(format!(
            "more than one scheduler answers ({}); choose one with --scheduler",
            found.iter().join(" and ")
        ))),
    }
}

fn next_steps(draft: &Draft<'_>, files: &[&Path], advice: Option<String>, global: &Global) -> String {
    let option = global.config.as_ref().map(|path| format!(" -c {}", path.display())).unwrap_or_default();
    let gaps = match draft.gaps().join(", ") {
        none if none.is_empty() => none,
        gaps => format!("  replace FILL_IN in {}: {gaps}\n", files[0].display()),
    };
    let image = match draft.flags.cloud.image {
        None if draft.survey.is_packaged => {
            format!("  gridtide{option} print node-image >node-image.sh    # a script that makes the nodes' image\n")
        }
        _ => String::new(),
    };
    let found = match draft.network.found.join(", ") {
        none if none.is_empty() => none,
        found => format!("Its nodes go where this instance is: {found}.\n"),
    };
    let nodes = if draft.flags.max_nodes == 1 { "node" } else { "nodes" };
    let advice = advice.map(|advice| format!("First {advice}\n\n")).unwrap_or_default();
    format!(
        "Found {}, and wrote {}.\nThe pool serves {}, with at most {} {nodes}.\n{found}\n{advice}Next:\n{image}{gaps}  gridtide{option} print iam-policy    # attach it to this machine's role\n  gridtide{option} check\n  gridtide{option} types\n  gridtide{option} plan\n  gridtide{option} run    # or, as the package's service: systemctl enable --now gridtide",
        draft.survey.product,
        files.iter().map(|path| path.display()).join(", "),
        draft.queues.join(", "),
        draft.flags.max_nodes,
    )
}
