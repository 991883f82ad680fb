//! A cluster and a cloud that change only when a test says so.

use std::path::Path;
use std::sync::Arc;

use serde_yaml::Value;
use smol_str::format_smolstr;

use super::*;
use crate::config::Config;
use crate::plan;

/// 2026-01-15, at noon.
const START: Time = Time::from_unix(1_768_478_400);

const DEFAULTS: &str = "
cluster: test
scheduler: { kind: gridengine }
cloud: { region: us-east-1 }
pools: [{}]";

const POOL_DEFAULTS: &str = "
name: general
queues: [all.q]
max_nodes: 100
image: ami-0123456789abcdef0
subnets: [subnet-a, subnet-b]
memory_reserve: 0G
instance_types: [{ name: m7i.xlarge }]";

#[derive(Clone)]
pub struct World {
    pub config: Config,
    pub snapshot: Snapshot,
    pub memory: Memory,
    jobs: u64,
}

fn fill_in(value: &mut Value, defaults: &str) {
    for (key, default) in serde_yaml::from_str::<serde_yaml::Mapping>(defaults).unwrap() {
        value.as_mapping_mut().unwrap().entry(key).or_insert(default);
    }
}

impl World {
    /// `yaml` has the keys that differ from [`DEFAULTS`], and in each pool from [`POOL_DEFAULTS`].
    pub fn new(yaml: &str) -> Self {
        let mut file = serde_yaml::from_str(if yaml.is_empty() { "{}" } else { yaml }).unwrap();
        fill_in(&mut file, DEFAULTS);
        file["pools"].as_sequence_mut().unwrap().iter_mut().for_each(|pool| fill_in(pool, POOL_DEFAULTS));
        let config = Config::parse(&serde_yaml::to_string(&file).unwrap(), Path::new("test.yaml")).unwrap();

        let types = config.pools.iter().flat_map(|pool| &pool.instance_types);
        let catalogue = Catalogue {
            account: "123456789012".into(),
            types: types.map(|it| (it.name.clone(), resources::hardware(&it.name))).collect(),
            zones: [("subnet-a".into(), "us-east-1a".into()), ("subnet-b".into(), "us-east-1b".into())].into(),
            ..Catalogue::default()
        };
        let installation = Some(Installation {
            id: "0123456789abcdef".into(),
            cluster: config.cluster.clone(),
            account: catalogue.account.clone(),
            region: config.cloud.region.clone(),
            state_dir: config.state_dir.clone(),
        });
        let shapes = config.shapes(&catalogue);
        let shape_offer = |shape: &Shape| resources::shape_offer(shape, &config.pool(&shape.pool).unwrap().queues);
        let cluster = Cluster {
            installation: installation.clone(),
            resources: resources::all(),
            shape_offers: shapes.iter().map(shape_offer).collect(),
            ..Cluster::default()
        };
        let snapshot = Snapshot {
            now: START,
            goal: Goal::Serve,
            cluster,
            catalogue: Arc::new(catalogue),
            shapes: shapes.into(),
            instances: Vec::new(),
            unknown: Vec::new(),
            exits: Vec::new(),
            operator_requests: Vec::new(),
        };
        let mut memory = Memory { installation, mark_seen: true, ..Memory::default() };
        plan::forget_changed_pools(&config, &mut memory, START);
        Self { config, snapshot, memory, jobs: 0 }
    }

    /// One pool, with these entries under `instance_types`.
    pub fn with_types(types: &str) -> Self {
        Self::new(&format!("pools: [{{ instance_types: [{types}] }}]"))
    }

    pub fn plan(&mut self) -> Outcome {
        let plan = plan::plan(&self.config, &self.snapshot, &mut self.memory);
        Outcome { plan, waiting: self.snapshot.cluster.waiting.iter().map(|job| job.id).collect() }
    }

    pub fn wait(&mut self, span: &str) {
        self.snapshot.now = self.snapshot.now + span.parse::<Span>().unwrap();
    }

    pub fn request_now(&mut self, kind: OperatorAction) {
        self.snapshot.operator_requests.push(OperatorRequest {
            kind,
            by: "root".into(),
            why: None,
            at: self.snapshot.now,
        });
    }

    pub fn cluster(&mut self) -> &mut Cluster {
        &mut self.snapshot.cluster
    }

    pub fn host(&mut self, name: &str) -> &mut Host {
        self.cluster().hosts.iter_mut().find(|host| host.name == name).expect("a host of this world")
    }

    /// A host in `all.q`.
    pub fn add_static(&mut self, name: &str, slots: u32, settings: &str) -> &mut Host {
        self.add_host(name.into(), None, resources::offer(&["all.q".into()], slots, settings))
    }

    /// A node that has joined. They are called `node1`, `node2` and so on.
    pub fn add_node(&mut self, instance_type: &str) -> Name {
        let name = self.add_booting(instance_type);
        self.join(self.snapshot.instances.len() - 1);
        name
    }

    /// An instance without a host, in the first pool that has its type.
    pub fn add_booting(&mut self, instance_type: &str) -> Name {
        let shape = self.snapshot.shapes.iter().find(|shape| shape.instance_type == instance_type).unwrap();
        let (pool, instance_type, subnet) = (shape.pool.clone(), instance_type.into(), Some("subnet-a".into()));
        self.add_instance(&Order { pool, instance_type, subnet, market: Market::OnDemand, count: 1, job: None })
    }

    /// Plans, and launches what the plan orders. No other action is carried out.
    pub fn plan_and_launch(&mut self) -> Outcome {
        let outcome = self.plan();
        for order in outcome.orders().flat_map(|order| std::iter::repeat_n(order, order.count as usize)) {
            self.add_instance(order);
        }
        outcome
    }

    /// Ends every node, as a removal does.
    pub fn remove_all(&mut self) {
        self.cluster().hosts.clear();
        for instance in &mut self.snapshot.instances {
            (instance.state, instance.tags.retired) = (InstanceState::Gone, true);
        }
    }

    /// Gives the instance at `index` its host.
    pub fn join(&mut self, index: usize) -> &mut Host {
        let Instance { id, instance_type, dns_name, tags, .. } = self.snapshot.instances[index].clone();
        let shape = self.snapshot.shape_index(&tags.pool, &instance_type).unwrap();
        self.add_host(dns_name.unwrap(), Some(id), self.snapshot.cluster.shape_offers[shape].clone())
    }

    fn add_instance(&mut self, order: &Order) -> Name {
        let number = self.snapshot.instances.len() + 1;
        let name = format_smolstr!("node{number}");
        let installation = self.memory.installation.as_ref().unwrap().id.clone();
        self.snapshot.instances.push(Instance {
            id: InstanceId(format_smolstr!("i-{number:04}")),
            instance_type: order.instance_type.clone(),
            zone: self.snapshot.catalogue.zone_of(order.subnet.as_ref()).cloned().unwrap_or_default(),
            market: order.market,
            state: InstanceState::Alive,
            state_reason: None,
            launched: self.snapshot.now,
            dns_name: Some(name.clone()),
            address: None,
            interrupted: false,
            noticed: None,
            ended: None,
            reclaimed: false,
            status: Default::default(),
            tags: Tags { installation, pool: order.pool.clone(), job: order.job, ..Tags::default() },
        });
        name
    }

    fn add_host(&mut self, name: Name, instance: Option<InstanceId>, offer: Offer) -> &mut Host {
        let (gate, clients, hosts) = (Gate::Open, Vec::new(), &mut self.cluster().hosts);
        hosts.push(Host {
            name,
            instance,
            reachable: true,
            gate,
            half_registered: false,
            occupied: false,
            clients,
            offer,
        });
        hosts.last_mut().unwrap()
    }

    pub fn submit(&mut self, spec: JobSpec) -> JobId {
        self.jobs += 1;
        let (id, since) = (JobId(self.jobs), self.snapshot.now);
        let (owner, request) = spec.enter(&mut self.cluster().tables);
        let extra = (spec.extra != JobExtra::default()).then(|| Box::new(spec.extra));
        self.cluster().waiting.push(Job { id, owner, request, tasks: spec.tasks, since, extra });
        id
    }

    /// Submits a job, and starts all its tasks on one host.
    pub fn run(&mut self, spec: JobSpec, host: &str) -> JobId {
        let (tasks, id) = (spec.tasks, self.submit(spec));
        (0..tasks).for_each(|_| self.start(id, host));
        id
    }

    /// Starts one waiting task in the host's first queue.
    pub fn start(&mut self, id: JobId, host: &str) {
        let (started, cluster) = (self.snapshot.now, self.cluster());
        let job = cluster.waiting.iter_mut().find(|job| job.id == id).expect("a waiting job");
        job.tasks -= 1;
        let Job { owner, request, tasks, .. } = *job;
        cluster.waiting.retain(|job| job.tasks > 0);
        let Layout { slots, environment, .. } = cluster.terms_of(request).layouts[0].clone();
        let mut asks = cluster[request].asks.clone();
        asks.push(Ask::SLOT);

        let Offer { stock, queue_instances, .. } =
            &mut cluster.hosts.iter_mut().find(|it| it.name == host).unwrap().offer;
        for stock in stock.iter_mut().chain(&mut queue_instances[0].stock).chain(&mut cluster.shared) {
            let asked = asks.iter().filter(|ask| ask.resource == stock.resource);
            stock.free -= asked.map(|ask| ask.used(slots, true)).sum::<f64>();
        }
        let shares = [Share { host: host.into(), queue: queue_instances[0].queue.clone(), slots }].into();
        let (task, name, state, after) = (Some(tasks + 1), "job".into(), RunState::Running, Vec::new());
        cluster.running.push(Run { job: id, task, name, owner, request, state, started, environment, shares, after });
    }
}
