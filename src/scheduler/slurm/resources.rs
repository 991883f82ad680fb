//! The resources of a Slurm cluster, under the names that Slurm's accounting gives them.

use rustc_hash::FxHashMap;
use smol_str::format_smolstr;

use crate::model::{Name, Resource, ResourceId, Unit};

pub const MEMORY: ResourceId = ResourceId(2);
pub const DISK: ResourceId = ResourceId(3);
pub const FEATURES: ResourceId = ResourceId(4);

pub struct Resources {
    pub list: Vec<Resource>,
    ids: FxHashMap<Name, ResourceId>,
}

impl Default for Resources {
    fn default() -> Self {
        let fixed = [
            ("cpu", Unit::Count),
            ("time", Unit::Seconds),
            ("mem", Unit::Bytes),
            ("tmp", Unit::Bytes),
            ("constraint", Unit::Text),
        ];
        Self { list: fixed.map(|(name, unit)| Resource::new(name, unit)).into(), ids: FxHashMap::default() }
    }
}

impl Resources {
    /// Goes on from an earlier reading's list.
    pub fn resume(list: Vec<Resource>) -> Self {
        let ids = list.iter().zip(0..=u16::MAX).map(|(resource, id)| (resource.name.clone(), ResourceId(id))).collect();
        Self { list, ids }
    }

    pub fn gres(&mut self, name: &str) -> Option<ResourceId> {
        self.counted(format_smolstr!("gres/{name}"))
    }

    pub fn licence(&mut self, name: &str) -> Option<ResourceId> {
        self.counted(format_smolstr!("license/{name}"))
    }

    /// `None` once the ids have run out.
    pub fn counted(&mut self, name: Name) -> Option<ResourceId> {
        if let Some(id) = self.ids.get(&name) {
            return Some(*id);
        }
        let id = ResourceId(self.list.len().try_into().ok()?);
        self.list.push(Resource::new(name.clone(), Unit::Count));
        self.ids.insert(name, id);
        Some(id)
    }
}
