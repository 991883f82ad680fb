//! Reading the world into a snapshot, and making sure that it is ours.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use smol_str::format_smolstr;

use super::{Controller, Mode, Preview, Shapes};
use crate::head::Accounts;
use crate::model::{Catalogue, Cluster, Exit, Installation, Instance, InstanceId, Name, Shape, Snapshot};
use crate::plan::{self, Identity};
use crate::scheduler;

impl Controller {
    /// Changes nothing, in a dry run.
    pub fn preview(mut self) -> Result<Preview> {
        Ok(Preview { snapshot: self.observe()?, memory: self.memory, config: self.config })
    }

    /// With the membership of `groups`, and of those that jobs and the scheduler's rules name.
    pub fn preview_with_membership(mut self, accounts: Accounts<'_>, groups: &[Name]) -> Result<Preview> {
        let mut snapshot = self.observe()?;
        scheduler::read_membership(&mut *self.ports.scheduler, accounts, &mut snapshot.cluster, groups)
            .context("cannot read the Unix groups and the scheduler's limits on them")?;
        Ok(Preview { snapshot, memory: self.memory, config: self.config })
    }

    pub(super) fn observe(&mut self) -> Result<Snapshot> {
        if !self.loaded {
            self.memory = self.ports.store.load(self.mode == Mode::Act)?.unwrap_or_default();
            plan::forget_changed_pools(&self.config, &mut self.memory, self.ports.clock.now());
            if self.mode == Mode::Act {
                plan::interruptions::repeat_warnings(&mut self.memory.health);
            }
            self.loaded = true;
        }
        match self.mode {
            Mode::DryRun => self.memory.unsaved = self.ports.store.save_error(),
            Mode::Act if self.memory.unsaved.is_some() && self.memory.installation.is_some() => self.save(),
            Mode::Act => {}
        }
        let catalogue = self.ports.cloud.catalogue().context("cannot read the cloud")?;
        // Instances first: a host is then never seen before its instance could have been.
        let mut instances = self.ports.cloud.instances().context("cannot list the instances")?;
        let shapes = self.shapes_of(&catalogue, &instances);
        let mut cluster = self.ports.scheduler.observe(&shapes).context("cannot read the scheduler")?;
        ensure!(
            cluster.shape_offers.len() == shapes.len(),
            "cannot work out what the scheduler would offer on every instance type"
        );
        self.identify(&catalogue, &cluster, &instances)?;
        plan::restore_predecessors(&self.config, &mut cluster, &self.memory);
        plan::reconcile_listings(&mut cluster, &mut self.memory);
        let unknown = self.look_for_missing(&cluster, &mut instances)?;
        let operator_requests = self.ports.store.operator_requests()?;
        let exits = self.new_exits(&mut cluster);
        let mut snapshot = Snapshot {
            now: self.ports.clock.now(),
            goal: self.goal,
            cluster,
            catalogue,
            shapes,
            instances,
            unknown,
            exits,
            operator_requests,
        };
        self.bind_jobs_to_markets(&mut snapshot);
        Ok(snapshot)
    }

    /// As the scheduler knows them: not split by market.
    pub(super) fn shapes_of(&mut self, catalogue: &Arc<Catalogue>, instances: &[Instance]) -> Arc<[Shape]> {
        self.shapes.take_if(|shapes| !shapes.are_from(catalogue));
        self.shapes.get_or_insert_with(|| Shapes::new(&self.config, catalogue)).with_those_of(instances, &self.config)
    }

    fn identify(&mut self, catalogue: &Catalogue, cluster: &Cluster, instances: &[Instance]) -> Result<()> {
        let config = &self.config;
        let marked = cluster.installation.as_ref();
        let here = Installation {
            id: Name::default(),
            cluster: config.cluster.clone(),
            account: catalogue.account.clone(),
            region: config.cloud.region.clone(),
            state_dir: config.state_dir.clone(),
        };
        let identity =
            plan::identify(&here, cluster, &self.memory, instances).map_err(|why| anyhow!("refusing to act: {why}"))?;
        if let Some(marked) = marked.filter(|marked| marked.state_dir != here.state_dir)
            && self.ports.store.also_kept_in(&marked.state_dir, &marked.id)?
        {
            bail!(
                "refusing to act: this scheduler is managed from {}, and two state directories would mean two controllers; \
                 set state_dir to that, or move it",
                marked.state_dir.display()
            );
        }
        self.memory.installation = Some(match identity {
            Identity::Known(installation) => installation,
            Identity::New => Installation { id: format_smolstr!("{:016x}", self.ports.clock.random()), ..here },
            Identity::Forgotten(installation) => {
                tracing::warn!(
                    "there is no saved state for this installation, so it is rebuilt; launches wait {} \
                     for EC2 to list earlier ones",
                    config.cloud.listing_lag
                );
                self.memory.scale_down.history_lost = true;
                self.memory.inventory.launch_wait = config.cloud.listing_lag;
                self.memory.spend.this_month.incomplete = true;
                installation
            }
        });
        self.memory.mark_seen |= marked.is_some();
        Ok(())
    }

    /// An instance missing from a listing is not yet gone, so it is asked for by id.
    fn look_for_missing(&mut self, cluster: &Cluster, instances: &mut Vec<Instance>) -> Result<Vec<InstanceId>> {
        let listed: FxHashSet<&InstanceId> = instances.iter().map(|instance| &instance.id).collect();
        let named =
            cluster.hosts.iter().filter_map(|host| host.instance.as_ref()).chain(self.memory.inventory.nodes.keys());
        let mut missing: Vec<InstanceId> = named.filter(|id| !listed.contains(id)).unique().cloned().collect();
        if !missing.is_empty() {
            let found = self.ports.cloud.look_up(&missing).context("cannot look up instances")?;
            let known: FxHashSet<&InstanceId> = found.iter().map(|instance| &instance.id).collect();
            missing.retain(|id| !known.contains(id));
            instances.extend(found);
        }
        Ok(missing)
    }

    /// Scaling goes on without the accounting: only black holes would go unnoticed.
    fn new_exits(&mut self, cluster: &mut Cluster) -> Vec<Exit> {
        match self.ports.scheduler.exits(self.memory.exits_cursor.as_deref()) {
            Ok((exits, cursor)) => {
                self.memory.exits_cursor = Some(cursor);
                exits
            }
            Err(error) => {
                cluster
                    .warnings
                    .push(format!("black holes go unnoticed, because the accounting cannot be read: {error:#}"));
                Vec::new()
            }
        }
    }
}
