//! Removing nodes: close, read again, retire, deregister, and only then terminate.
//!
//! Each stage is done for all nodes at once, so that one read serves them all. A node that fails a
//! stage takes no further part, and the next tick picks it up wherever it stands.

use anyhow::{Context, Result, anyhow};

use super::Applier;
use crate::control::{Controller, Fate};
use crate::model::{Action, InstanceId, Life, Manner, Name, Reason, Removal, Step, Tag, Veto};
use crate::plan::{SecondRead, restore_predecessors};

/// The removals of one tick. Those with no fate yet are still going ahead.
struct Batch<'r> {
    removals: Vec<(&'r Removal, Option<Fate>)>,
}

impl<'r> Batch<'r> {
    fn going(&self) -> impl Iterator<Item = &'r Removal> {
        self.removals.iter().filter(|(_, fate)| fate.is_none()).map(|(removal, _)| *removal)
    }

    fn instances(&self) -> Vec<InstanceId> {
        self.going().filter(|removal| ends_instance(removal)).map(|removal| removal.instance.clone()).collect()
    }

    /// Runs one stage for each removal that is going ahead. An objection or an error stops it.
    fn stage(&mut self, mut work: impl FnMut(&'r Removal) -> Result<Option<Reason>>) {
        for (removal, fate) in self.removals.iter_mut().filter(|(_, fate)| fate.is_none()) {
            *fate = match work(removal) {
                Ok(objection) => objection.map(|objection| Fate::Stopped { objection }),
                Err(error) => Some(Err(error).into()),
            };
        }
    }

    /// The answer of a call that was made for all, or else the end of those that `needs` it.
    fn shared<T>(&mut self, answer: Result<T>, needs: impl Fn(&Removal) -> bool) -> Option<T> {
        answer
            .inspect_err(|error| {
                self.stage(|removal| if needs(removal) { Err(anyhow!("{error:#}")) } else { Ok(None) })
            })
            .ok()
    }
}

fn ends_instance(removal: &Removal) -> bool {
    removal.manner != Manner::HostOnly
}

fn registered_host(removal: &Removal) -> Option<&Name> {
    removal.host.as_ref().filter(|_| removal.registered)
}

impl Applier<'_> {
    /// One fate for each step.
    pub(super) fn remove(&mut self, steps: &[Step]) -> Vec<Fate> {
        let removals = steps
            .iter()
            .filter_map(|step| if let Action::Remove(removal) = &step.action { Some((removal, None)) } else { None });
        let mut batch = Batch { removals: removals.collect() };
        batch.stage(|removal| Ok(self.ask_site(removal)));
        batch.stage(|removal| {
            registered_host(removal).map_or(Ok(()), |host| self.controller.ports.scheduler.close(host)).map(|()| None)
        });
        self.read_again(&mut batch);
        self.retire(&mut batch);
        batch.stage(|removal| self.deregister(removal).map(|()| None));
        self.terminate(&mut batch);
        batch.removals.into_iter().map(|(removal, fate)| self.conclude(removal, fate)).collect()
    }

    /// Before the host is closed, so that a slow command keeps no job waiting and the second read is last.
    fn ask_site(&mut self, removal: &Removal) -> Option<Reason> {
        let config = self.controller.config.clone();
        let command = config
            .scale_down
            .veto_command
            .as_ref()
            .filter(|_| matches!(removal.manner, Manner::Optional | Manner::Due))?;
        self.controller
            .memory
            .inventory
            .nodes
            .get(&removal.instance)
            .filter(|node| matches!(node.life, Life::Joined { .. }))?;
        let refusal = self.run_site_command(command, removal.host.as_ref()?, &removal.instance).err();
        let Controller { ports, memory, .. } = &mut *self.controller;
        let veto = refusal.map(|error| Veto { at: ports.clock.now(), said: format!("{error:#}").into() });
        memory.scale_down.nodes.update(&removal.instance, |node| node.veto.clone_from(&veto));
        veto.map(|veto| Reason::Veto { said: veto.said })
    }

    fn read_again(&mut self, batch: &mut Batch<'_>) {
        let Controller { config, ports, memory, .. } = &mut *self.controller;
        if batch.going().next().is_none() {
            return;
        }
        let hosts: Vec<Name> = batch.going().filter_map(|removal| removal.host.clone()).collect();
        let has_dependents = |removal: &Removal| {
            ends_instance(removal) && config.pool(&removal.pool).is_some_and(|pool| pool.keep_for_dependents)
        };
        let dependents = batch.going().any(has_dependents);
        let mut read = || -> Result<_> {
            let mut cluster =
                if hosts.is_empty() { Default::default() } else { ports.scheduler.recheck(&hosts, dependents)? };
            restore_predecessors(config, &mut cluster, memory);
            Ok((cluster, ports.store.operator_requests()?))
        };
        let Some((cluster, operator_requests)) =
            batch.shared(read().context("cannot read the scheduler again to confirm the removal"), |_| true)
        else {
            return;
        };
        // A job may have come and gone since the first read, and left files for its dependents.
        let exits = dependents.then(|| ports.scheduler.exits(memory.exits_cursor.as_deref())).transpose();
        let exits = batch.shared(
            exits.context("cannot read the scheduler's accounting, which keep_for_dependents needs"),
            has_dependents,
        );
        let exits = exits.flatten().unwrap_or_default().0;
        let second = SecondRead::new(config, &cluster, &exits, &operator_requests, ports.clock.now());
        batch.stage(|removal| Ok(second.objection(removal, memory)));
    }

    /// The tag is read back before going on. Were it still unseen after a crash, the instance would
    /// look newly booted, and be given jobs while a late terminate is on its way.
    fn retire(&mut self, batch: &mut Batch<'_>) {
        let ids = batch.instances();
        if ids.is_empty() {
            return;
        }
        // Noted first, because a tag may be set although its reply is lost.
        ids.iter().for_each(|id| self.controller.memory.inventory.nodes.entry(id.clone()).or_default().life.retire());
        self.controller.save();
        let Controller { ports, memory, .. } = &mut *self.controller;
        let tagged = ports.cloud.tag(&ids, &Tag::Retired).context("cannot tag its instance for termination");

        let Some(listed) = batch.shared(ports.cloud.look_up(&ids).context("cannot read its tags back"), ends_instance)
        else {
            return;
        };
        let installation = memory.installation.as_ref().map(|ours| &ours.id);
        batch.stage(|removal| {
            Ok(match listed.iter().find(|instance| instance.id == removal.instance).map(|instance| &instance.tags) {
                _ if !ends_instance(removal) => None,
                Some(tags) if Some(&tags.installation) != installation || tags.not_understood.is_some() => {
                    Some(Reason::Changed)
                }
                Some(tags) if tags.retired => None,
                _ => tagged.as_ref().map(|()| Some(Reason::NotRetiredYet)).map_err(|error| anyhow!("{error:#}"))?,
            })
        });
    }

    fn deregister(&mut self, removal: &Removal) -> Result<()> {
        let config = self.controller.config.clone();
        let Some(host) = removal.host.as_ref().filter(|_| removal.manner != Manner::Forced) else { return Ok(()) };
        if removal.registered {
            self.controller.ports.scheduler.deregister(host)?;
        }
        // A command that fails must not keep an instance running.
        if let Some(Err(error)) = config
            .scheduler
            .after_remove
            .as_ref()
            .map(|command| self.run_site_command(command, host, &removal.instance))
        {
            tracing::warn!(%host, "scheduler.after_remove failed: {error:#}");
        }
        Ok(())
    }

    fn terminate(&mut self, batch: &mut Batch<'_>) {
        let ids = batch.instances();
        if ids.is_empty() {
            return;
        }
        let mut answers = self.controller.ports.cloud.terminate(&ids).into_iter();
        batch.stage(|removal| {
            if ends_instance(removal) {
                answers.next().context("EC2's reply does not mention its instance")??;
                self.terminated.push(removal.instance.clone());
            }
            Ok(None)
        });
    }

    /// A host that was closed only to be checked is opened again as soon as it is known to be needed.
    fn conclude(&mut self, removal: &Removal, fate: Option<Fate>) -> Fate {
        let needed = |objection: &Reason| {
            !matches!(objection, Reason::NotClosedYet | Reason::NotRetiredYet | Reason::Changed | Reason::Veto { .. })
        };
        if let (Some(Fate::Stopped { objection }), Some(host)) = (&fate, registered_host(removal))
            && removal.manner == Manner::Optional
            && needed(objection)
            && let Err(error) = self.controller.ports.scheduler.open(host)
        {
            return Err(error.context(format!("it is needed ({objection}), but could not be reopened"))).into();
        }
        fate.unwrap_or(Fate::Done)
    }
}
