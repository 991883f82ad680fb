//! The simulated scheduler keeps the same contract as the real ones.

use super::{shapes, sim};
use crate::model::{Ending, InstanceId, JobId, Market, Name, QueueState, Shape, Span, Tags};
use crate::scheduler::Scheduler;
use crate::scheduler::contract::{self, Action, Bench};
use crate::sim::machines::Ender;
use crate::sim::{JobSpec, Sim};

impl Bench for Sim {
    fn connect(&mut self) -> Box<dyn Scheduler> {
        Box::new(self.clone())
    }

    fn shape(&self) -> Shape {
        shapes(self).remove(0)
    }

    fn boot(&mut self) -> (Name, InstanceId) {
        let (shape, mut world) = (self.shape(), self.world());
        let index = world.launch(&shape, Market::OnDemand, "zone".into(), Tags::default());
        let instance = &world.machines[index].instance;
        (instance.dns_name.clone().unwrap(), instance.id.clone())
    }

    fn add_static_host(&mut self) -> Name {
        let shape = self.shape();
        self.world().add_host("static".into(), &shape, None);
        // So that only the name stands in the way of registering.
        (0..=0xbad).for_each(|_| drop(self.boot()));
        "static".into()
    }

    fn kill(&mut self, host: &Name) {
        let mut world = self.world();
        let machine = world.hosts[host].machine.unwrap();
        world.end_machine(machine, Ender::Cloud);
    }

    fn submit(&mut self, rerunnable: bool, on: Option<&Name>) -> JobId {
        let mut world = self.world();
        let job = world.submit(JobSpec { rerunnable, host: on.cloned(), ..JobSpec::new(1, Span::hours(1000)) });
        world.set_held(job, true);
        job
    }

    fn act(&mut self, job: JobId, action: Action) {
        let mut world = self.world();
        match action {
            Action::Release => world.set_held(job, false),
            Action::Suspend => world.suspend(job),
            Action::Resume => world.resume(job),
            Action::Finish(0) => world.end_job(job, Ending::Succeeded),
            Action::Finish(_) => world.end_job(job, Ending::Failed),
            Action::Delete => world.end_job(job, Ending::Stopped),
        }
    }

    fn set_disabled(&mut self, host: &Name, disabled: bool) {
        self.world().set_state(host, if disabled { QueueState::Disabled } else { QueueState::Open });
    }

    fn set_master_running(&mut self, running: bool) {
        self.world().master_is_up = running;
    }

    fn configuration(&mut self) -> String {
        let world = self.world();
        format!("{:?} {:?}", world.installation, world.hosts)
    }

    fn pause(&mut self) {
        let mut world = self.world();
        let later = world.now() + Span::seconds(10);
        world.advance_to(later);
    }
}

#[test]
fn the_simulated_scheduler_keeps_the_contract() {
    contract::check(&mut sim(&[4], ""));
}
