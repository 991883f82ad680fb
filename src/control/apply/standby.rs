//! Stopping and starting standbys, so that no crash, lost reply or late call can cost a job or pass a cap.
//!
//! Each call is in the state before it is sent, and counts as unanswered until the cloud has answered it. While one is,
//! the planner sends no call of the other kind for that instance.

use anyhow::{Context, Result, anyhow};
use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Applier;
use super::batch::{Batch, UNMENTIONED};
use super::remove::Removals;
use crate::cloud::CallError;
use crate::control::{Controller, Fate};
use crate::model::{
    Action, InstanceId, Memory, Name, Order, PowerCall, Reason, Removal, StandbyPhase, StandbyRecord, StandbyTag,
    Start, Step, Tag, Time,
};
use crate::plan;

impl<'a> Applier<'a> {
    /// In place of retiring them. The tag is read back for the same reason.
    pub(super) fn tag_standbys(&mut self, batch: &mut Removals<'_>) {
        let going = batch.going().filter(|removal| removal.standby).collect_vec();
        if going.is_empty() {
            return;
        }
        let tag = |removal: &Removal| {
            let first_launched = self.instance(&removal.instance).map_or(removal.launched, |it| it.first_launched());
            StandbyTag { launched: removal.launched, first_launched }
        };
        let mut by_tag: IndexMap<StandbyTag, Vec<InstanceId>> = IndexMap::new();
        going.iter().for_each(|removal| by_tag.entry(tag(removal)).or_default().push(removal.instance.clone()));
        let Controller { ports, memory, .. } = &mut *self.controller;
        for removal in &going {
            let record = memory.inventory.standbys.entry(removal.instance.clone()).or_insert_with(started);
            if !record.phase.is_off_duty() {
                let (launched, since) = (removal.launched, ports.clock.now());
                *record = StandbyRecord { launched, since, changed: since, ..StandbyRecord::default() };
            }
        }
        self.controller.save();
        let Controller { ports, memory, .. } = &mut *self.controller;
        let mut errors: FxHashMap<&InstanceId, CallError> = FxHashMap::default();
        let mut failure = None;
        for (tag, ids) in &by_tag {
            // What has stopped one call would stop the others, each after its time-out.
            failure = failure.or_else(|| ports.cloud.tag(ids, &Tag::Standby(Some(*tag))).err().map(CallError::within));
            errors.extend(ids.iter().filter_map(|id| Some((id, failure.clone()?))));
        }
        let ids = by_tag.values().flatten().cloned().collect_vec();
        let Some(listed) =
            batch.shared(ports.cloud.look_up(&ids).context("cannot read its tags back"), |it| it.standby)
        else {
            return;
        };
        let listed: FxHashMap<_, _> = listed.iter().map(|instance| (&instance.id, instance)).collect();
        let ours = memory.installation.as_ref().map(|ours| ours.id.clone());
        batch.settle(|removal| match listed.get(&removal.instance) {
            _ if !removal.standby => None,
            Some(it) if Some(&it.tags.installation) != ours.as_ref() || it.tags.not_understood.is_some() => {
                Some(Fate::Stopped { objection: Reason::Changed })
            }
            Some(it) if it.standby_since() == Some(removal.launched) => None,
            _ => Some(match errors.remove(&removal.instance) {
                Some(error) => stop_failed(memory, removal, error, ports.clock.now()),
                None => Fate::Stopped { objection: Reason::NotTaggedYet },
            }),
        });
    }

    pub(super) fn stop(&mut self, batch: &mut Removals<'_>) {
        let ids = batch.going().filter(|it| it.standby).map(|removal| removal.instance.clone()).collect_vec();
        if ids.is_empty() {
            return;
        }
        let recorded = self.record_calls(&ids, PowerCall::Stop, |_, _| {});
        let Some(before) = batch.shared(recorded, |removal| removal.standby) else { return };
        let Controller { ports, memory, .. } = &mut *self.controller;
        let mut answers = ports.cloud.stop(&ids).into_iter().zip(before);
        batch.settle(|removal| {
            let Some((answer, before)) = removal.standby.then(|| answers.next())? else {
                return Some(Err(anyhow!(UNMENTIONED)).into());
            };
            note_answer(memory, &removal.instance, &answer, &before, ports.clock.now());
            let Err(error) = answer else {
                plan::note_standby_success(&mut memory.health, &removal.pool, PowerCall::Stop);
                return None;
            };
            Some(stop_failed(memory, removal, error, ports.clock.now()))
        });
    }

    /// A node is launched at once for each standby that the cloud refuses to start.
    pub(super) fn start(&mut self, steps: &[&'a Step]) {
        let earlier = self.outcomes.len();
        self.in_batches(steps, Self::start_batch);
        let mut launches: Vec<Step> = Vec::new();
        for outcome in &self.outcomes[earlier..] {
            let (Action::Start(start), Fate::Stopped { objection: Reason::StandbyFailed { .. } }) =
                (&outcome.step.action, &outcome.result)
            else {
                continue;
            };
            let alike = launches.iter_mut().find_map(|step| match &mut step.action {
                Action::Launch(order) if (Order { count: 1, ..order.clone() }) == start.instead_of => Some(order),
                _ => None,
            });
            match alike {
                Some(order) => order.count += 1,
                None => launches.push(Step {
                    action: Action::Launch(start.instead_of.clone()),
                    reason: Reason::StandbyDidNotStart { instance: start.instance.clone() },
                }),
            }
        }
        if !launches.is_empty() {
            self.launch(&launches.iter().collect_vec());
        }
    }

    fn start_batch(&mut self, steps: &[&'a Step]) -> Vec<Fate> {
        let mut batch = Batch::of(steps.iter().filter_map(|step| match &step.action {
            Action::Start(start) => Some(start),
            _ => None,
        }));
        let jobs: IndexMap<_, _> = batch.going().map(|start| (start.instance.clone(), start.instead_of.job)).collect();
        let (ids, now) = (jobs.keys().cloned().collect_vec(), self.controller.ports.clock.now());
        let recorded = self.record_calls(&ids, PowerCall::Start, |id, record| {
            if record.phase.is_off_duty() {
                (record.phase, record.since) = (StandbyPhase::Starting { answered: false }, now);
                (record.begins_run, record.job) = (true, jobs[id]);
            }
        });
        let Some(before) = batch.shared(recorded, |_| true) else { return batch.fates() };
        // Capacity is short for one type in one zone, so only those share a call.
        let mut by_place: IndexMap<_, Vec<InstanceId>> = IndexMap::new();
        for id in &ids {
            by_place.entry(self.instance(id).map(|it| (&it.instance_type, &it.zone))).or_default().push(id.clone());
        }
        let Controller { ports, memory, .. } = &mut *self.controller;
        let mut answers: FxHashMap<_, _> =
            by_place.values().flat_map(|ids| ids.iter().zip(ports.cloud.start(ids))).collect();
        let (now, mut before, mut started) = (ports.clock.now(), before.into_iter(), Vec::new());
        batch.settle(|start| {
            let answer = answers.remove(&start.instance).unwrap_or_else(|| Err(CallError::Unknown(UNMENTIONED.into())));
            started.extend(answer.is_ok().then(|| start.instance.clone()));
            note_start(memory, start, answer, before.next()?, now)
        });
        if !started.is_empty() {
            plan::note_launched(&mut memory.health, &self.snapshot.catalogue, started.len() as u32, now);
            // Only for people: the tag does not apply to the new run in any case.
            let cleared = ports.cloud.tag(&started, &Tag::Standby(None));
            self.controller
                .log_once("standby tags", cleared.context("cannot clear the tag of a standby that was started"));
        }
        batch.fates()
    }

    /// Returns each record as it was, which it stays if the state cannot be saved.
    fn record_calls(
        &mut self,
        ids: &[InstanceId],
        call: PowerCall,
        change: impl Fn(&InstanceId, &mut StandbyRecord),
    ) -> Result<Vec<StandbyRecord>> {
        let Controller { ports, memory, .. } = &mut *self.controller;
        let note = |id: &InstanceId| {
            let record = memory.inventory.standbys.entry(id.clone()).or_default();
            let before = record.clone();
            record.unanswered = Some(call);
            record.note_change(ports.clock.now());
            change(id, record);
            before
        };
        let before = ids.iter().map(note).collect_vec();
        let Err(error) = ports.store.save(memory) else { return Ok(before) };
        memory.inventory.standbys.extend(ids.iter().cloned().zip(before));
        Err(error.context("the call cannot be recorded in the state, so it is not sent"))
    }
}

fn started() -> StandbyRecord {
    StandbyRecord { phase: StandbyPhase::Started, ..StandbyRecord::default() }
}

/// An answer says nothing about an earlier call that had none.
fn note_answer(
    memory: &mut Memory,
    id: &InstanceId,
    answer: &Result<(), CallError>,
    before: &StandbyRecord,
    now: Time,
) {
    let record = memory.inventory.standbys.entry(id.clone()).or_default();
    record.note_change(now);
    if !matches!(answer, Err(CallError::Unknown(_))) {
        record.unanswered = before.unanswered;
    }
}

/// What the cloud refuses is no failure of the tick: the next one terminates the instance.
fn stop_failed(memory: &mut Memory, removal: &Removal, error: CallError, now: Time) -> Fate {
    if matches!(error, CallError::Throttled(_) | CallError::Unknown(_)) {
        return Err(anyhow!(error)).into();
    }
    refused(memory, (&removal.instance, &removal.pool), PowerCall::Stop, &error, now)
}

/// Returns its fate, unless it has started.
fn note_start(
    memory: &mut Memory,
    start: &Start,
    answer: Result<(), CallError>,
    before: StandbyRecord,
    now: Time,
) -> Option<Fate> {
    note_answer(memory, &start.instance, &answer, &before, now);
    let record = memory.inventory.standbys.entry(start.instance.clone()).or_default();
    match answer {
        Err(error @ CallError::Unknown(_)) => Some(Err(anyhow!(error)).into()),
        Err(error @ CallError::Throttled(_)) if before.phase.is_off_duty() => {
            *record = before;
            Some(Fate::Stopped { objection: Reason::StandbyFailed { said: error.to_string().into() } })
        }
        Err(error) if before.phase.is_off_duty() => {
            *record = before;
            Some(refused(memory, (&start.instance, &start.instead_of.pool), PowerCall::Start, &error, now))
        }
        // After a refusal it counts as starting all the same, because the unanswered attempt may have better luck.
        answer => {
            if answer.is_ok() && !before.phase.is_off_duty() {
                record.since = now;
            }
            record.phase = StandbyPhase::Starting { answered: !matches!(answer, Err(CallError::Throttled(_))) };
            answer.err().map(|error| Err(anyhow!(error)).into())
        }
    }
}

fn refused(
    memory: &mut Memory,
    (id, pool): (&InstanceId, &Name),
    call: PowerCall,
    error: &CallError,
    now: Time,
) -> Fate {
    let said = Name::from(error.to_string());
    if matches!(error, CallError::Denied(_)) {
        plan::note_standby_trouble(&mut memory.health, pool, call, &said, now);
    }
    memory.inventory.standbys.entry(id.clone()).or_default().failure = Some(said.clone());
    Fate::Stopped { objection: Reason::StandbyFailed { said } }
}
