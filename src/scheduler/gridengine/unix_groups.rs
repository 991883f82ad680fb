//! Users' primary groups, which are all that Grid Engine's access lists look at.

use anyhow::Result;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::client::Client;
use crate::head::Accounts;
use crate::model::{Name, Owner, Tables};

#[derive(Debug, Default)]
pub struct UnixGroups(FxHashMap<Name, Option<Name>>);

impl UnixGroups {
    /// Gives every owner its group. Their ids stay as they are.
    pub fn fill(&mut self, client: &Client, tables: &mut Tables) -> Result<()> {
        let users = tables.owners.iter().map(|owner| owner.user.clone());
        let new = users.filter(|user| !self.0.contains_key(user)).unique().collect_vec();
        let groups = Accounts { head: &*client.head, timeout: client.timeout }.primary_groups(&new)?;
        self.0.extend(new.into_iter().map(|user| (user.clone(), groups.get(&user).cloned())));
        for owner in std::mem::take(&mut tables.owners).iter() {
            tables.owner(Owner { group: self.0[&owner.user].clone(), ..owner.clone() });
        }
        Ok(())
    }
}
