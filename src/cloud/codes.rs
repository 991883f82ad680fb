//! What EC2's names of types and states mean. It needs no SDK, so that saved snapshots can be read without one.

use crate::model::{Catalogue, Instance};

/// Works out the quota of each of its types.
pub fn assign_quotas(catalogue: &mut Catalogue) {
    catalogue.quotas = catalogue.types.keys().map(|name| (name.clone(), quota_group(name).into())).collect();
}

/// EC2 counts vCPUs against one quota for each group of families.
fn quota_group(instance_type: &str) -> &str {
    let family = instance_type.split(|letter: char| !letter.is_ascii_alphabetic()).next().unwrap_or_default();
    match family {
        "g" | "gr" | "vt" => "g",
        "p" | "f" | "x" | "u" | "inf" | "trn" | "dl" | "hpc" | "mac" => family,
        _ => "standard",
    }
}

/// Works out from its `state_reason` whether the cloud took it back.
pub fn note_reclaimed(instance: &mut Instance) {
    let code = instance.state_reason.as_deref().unwrap_or_default();
    instance.reclaimed = code.contains("SpotInstance") || code.contains("InsufficientInstanceCapacity");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_share_the_quotas_that_ec2_gives_them() {
        let groups = ["m7i.large", "c7a.xlarge", "g5.xlarge", "gr6.4xlarge", "p5.48xlarge", "hpc7a.12xlarge"];
        assert_eq!(groups.map(quota_group), ["standard", "standard", "g", "g", "p", "hpc"]);
    }
}
