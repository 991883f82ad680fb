//! What users and administrators do to the world in tests.

use super::World;
use super::world::Event;
use crate::model::{JobId, Name, QueueState};

impl World {
    pub fn set_held(&mut self, job: JobId, held: bool) {
        self.waiting.get_mut(&job).expect("a waiting job").held = held;
        self.unsettled = true;
    }

    /// It keeps its room.
    pub fn suspend(&mut self, job: JobId) {
        let now = self.now();
        let run = self.running.get_mut(&job).expect("a running job");
        if let Some(ends) = run.ends.take() {
            self.events.remove(&(ends, Event::JobEnds(job)));
            run.spec.run_time = ends - now;
            run.suspended_since = Some(now);
        }
    }

    pub fn resume(&mut self, job: JobId) {
        let now = self.now();
        let run = self.running.get_mut(&job).expect("a running job");
        if run.suspended_since.take().is_some() {
            self.events.insert((*run.ends.insert(now + run.spec.run_time), Event::JobEnds(job)));
        }
    }

    pub fn set_state(&mut self, host: &Name, state: QueueState) {
        self.hosts[host].state = state;
        self.unsettled = true;
    }
}
