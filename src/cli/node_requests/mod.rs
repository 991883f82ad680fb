//! `gridtide pin`, `unpin`, `drain`, `remove` and `release`. Each leaves operator requests for the next tick, so
//! none needs the lock or a running daemon. Each checks all its hosts before it changes anything.

mod selection;

use anyhow::{Result, ensure};
use itertools::Itertools;

pub use self::selection::Selection;
use self::selection::Target;
use super::output::say;
use super::{Global, Wiring};
use crate::cloud;
use crate::model::{InstanceId, Name, OperatorAction, OperatorRequest, Reason, Tag};
use crate::report::clause;

#[derive(Debug, clap::Args)]
pub struct Signed {
    #[command(flatten)]
    selection: Selection,
    /// A note on why, which `status` and `history` show, and for a drain on Slurm also `sinfo -R`
    #[arg(long, value_name = "TEXT")]
    why: Option<Name>,
}

/// Remove nodes once they are empty or, with --force, unreachable ones together with their jobs
#[derive(Debug, clap::Args)]
pub struct RemoveArgs {
    #[command(flatten)]
    signed: Signed,
    /// Terminate an unreachable node even though the scheduler lists jobs on it; they are requeued or deleted
    #[arg(long)]
    force: bool,
}

/// The hosts that a command is about.
struct Targets {
    wiring: Wiring,
    all: Vec<Target>,
}

impl Targets {
    fn find(selection: &Selection, global: &Global) -> Result<Self> {
        let wiring = global.wiring()?;
        Ok(Self { all: selection.find(&wiring)?, wiring })
    }

    fn instances(&self) -> Result<Vec<InstanceId>> {
        self.all.iter().map(|target| Ok(target.node()?.instance.clone())).collect()
    }

    /// Returns their signature, if there is any request.
    fn request(&self, kinds: impl IntoIterator<Item = OperatorAction>, why: Option<Name>) -> Result<Option<Name>> {
        let mut kinds = kinds.into_iter().peekable();
        let Some(first) = kinds.peek() else { return Ok(None) };
        let (signed, store) = (self.wiring.sign(first.clone(), why), self.wiring.store());
        kinds.try_for_each(|kind| store.request(&OperatorRequest { kind, ..signed.clone() }))?;
        Ok(Some(signed.signature()))
    }

    /// The tag keeps a pin even if the whole state directory is lost.
    fn tag_pins(&self, instances: &[InstanceId], by: Option<Name>) -> Result<()> {
        cloud::connect(&self.wiring.config, &self.wiring.lists)?.tag(instances, &Tag::Pinned(by))
    }

    fn say_of_each(&self, sentence: impl Fn(&Target) -> String) -> Result<()> {
        match self.all.is_empty() {
            true => say("The pool has no nodes, so nothing is changed."),
            false => say(self.all.iter().map(sentence).join("\n")),
        }
    }
}

fn reasons(target: &Target) -> impl Iterator<Item = &Reason> {
    target.node.iter().flat_map(|node| &node.reasons)
}

impl Selection {
    pub fn unpin(self, global: &Global) -> Result<()> {
        let targets = Targets::find(&self, global)?;
        let (instances, store) = (targets.instances()?, targets.wiring.store());
        targets.tag_pins(&instances, None)?;
        instances.into_iter().try_for_each(|instance| store.withdraw(&OperatorAction::Pin { instance }))?;
        targets.say_of_each(|target| match reasons(target).any(|reason| matches!(reason, Reason::Pinned { .. })) {
            true => format!("{} is not pinned any more.", target.host),
            false => format!("{} is not pinned.", target.host),
        })
    }
}

impl Signed {
    pub fn pin(self, global: &Global) -> Result<()> {
        let targets = Targets::find(&self.selection, global)?;
        targets.all.iter().try_for_each(|target| target.living().map(drop))?;
        let instances = targets.instances()?;
        let by =
            targets.request(instances.iter().cloned().map(|instance| OperatorAction::Pin { instance }), self.why)?;
        if let Err(error) = targets.tag_pins(&instances, by) {
            tracing::warn!(
                "the node is pinned, but its instance could not be tagged, so only state_dir records the pin: {error:#}"
            );
        }
        targets
            .say_of_each(|it| format!("{0} is pinned. Run `gridtide unpin {0}` to allow its removal again.", it.host))
    }

    pub fn drain(self, global: &Global) -> Result<()> {
        let targets = Targets::find(&self.selection, global)?;
        targets
            .request(targets.instances()?.into_iter().map(|instance| OperatorAction::Drain { instance }), self.why)?;
        targets.say_of_each(|target| {
            let kept = reasons(target).find(|it| matches!(it, Reason::Pinned { .. } | Reason::RemovalsPaused { .. }));
            let kept = kept.map(|reason| format!(" For now it stays, because {}.", clause(reason))).unwrap_or_default();
            format!("{} will be closed to new jobs at the next tick, and removed once it is empty.{kept}", target.host)
        })
    }

    pub fn release(self, global: &Global) -> Result<()> {
        let targets = Targets::find(&self.selection, global)?;
        let nodes: Vec<_> =
            targets.all.iter().filter(|target| target.node.is_some()).map(Target::living).try_collect()?;
        let store = targets.wiring.store();
        for node in nodes {
            store.withdraw(&OperatorAction::Drain { instance: node.instance.clone() })?;
            store.withdraw(&OperatorAction::ForceRemove { instance: node.instance.clone() })?;
        }
        targets.request(targets.all.iter().map(|it| OperatorAction::Release { host: it.host.clone() }), self.why)?;
        targets.say_of_each(|target| format!("Any quarantine or drain of {} ends at the next tick.", target.host))
    }
}

impl RemoveArgs {
    pub fn execute(self, global: &Global) -> Result<()> {
        if !self.force {
            return self.signed.drain(global);
        }
        let targets = Targets::find(&self.signed.selection, global)?;
        let instances = targets.instances()?;
        for Target { host, reachable, .. } in &targets.all {
            ensure!(
                !reachable,
                "{host} is reachable, so its jobs are still running; delete them, or run `gridtide drain {host}`"
            );
        }
        targets
            .request(instances.into_iter().map(|instance| OperatorAction::ForceRemove { instance }), self.signed.why)?;
        targets.say_of_each(|Target { host, .. }| {
            format!(
                "{host} will be terminated at the next tick unless it responds again first; its jobs are then \
                 requeued or deleted."
            )
        })
    }
}
