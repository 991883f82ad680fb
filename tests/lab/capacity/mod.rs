//! `gridtide capacity`, held to its word by the schedulers and by its readers.

mod formats;
mod promise;

use serde_json::Value;

use crate::harness::Lab;

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/capacity");

impl Lab {
    /// The figures of the VO `atlas`, in all its queues.
    fn told_to_atlas(&self, options: &str) -> Value {
        self.gridtide_json(&format!("capacity --group atlas {options}"))["vos"][0].take()
    }
}
