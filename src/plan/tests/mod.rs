//! Tests of the planner. Each builds a [`World`], plans it, and reads the [`Outcome`].

mod jobs;
mod outcome;
mod resources;
mod windows;
mod world;

mod buying;
mod capacity;
mod cores;
mod dependents;
mod explaining;
mod fitting;
mod heartbeat;
mod immediate_jobs;
mod ledger;
mod limits;
mod listings;
mod multi_host_jobs;
mod node_conditions;
mod odd_nodes;
mod prices;
mod properties;
mod requested_nodes;
mod rollouts;
mod sharing;
mod sick_nodes;
mod spot;
mod stalls;
mod summary;
mod unlike_pools;
mod upcoming;
mod user_view;
mod waiting;

use crate::model::*;
use jobs::{JobSpec, job};
use outcome::Outcome;
use world::World;
