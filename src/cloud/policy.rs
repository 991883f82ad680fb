//! The IAM policy for one configuration, made from the template in `deploy/`. It needs no call to AWS.

use anyhow::Result;
use itertools::{Itertools, chain};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{Config, IMAGE_PARAMETER, Pool};

pub const TEMPLATE: &str = include_str!("../../deploy/iam-policy.json");

/// By how their regions' names start. The other regions are in `aws`.
const PARTITIONS: [(&str, &str); 7] = [
    ("cn-", "aws-cn"),
    ("us-gov-", "aws-us-gov"),
    ("us-iso-", "aws-iso"),
    ("us-isob-", "aws-iso-b"),
    ("eu-isoe-", "aws-iso-e"),
    ("us-isof-", "aws-iso-f"),
    ("eusc-", "aws-eusc"),
];

/// What the policy depends on, and the configuration does not say.
#[derive(Debug, Default)]
pub struct Details {
    /// Without it any account is written, which grants no more: a role cannot act in another's.
    pub account: Option<String>,
    /// Names or ARNs. Without any, each role is taken to be named like its instance profile.
    pub node_roles: Vec<String>,
    pub kms_keys: Vec<String>,
    /// Those that launch templates name.
    pub image_parameters: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Policy {
    version: String,
    statement: Vec<Statement>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Statement {
    sid: String,
    effect: String,
    action: Vec<String>,
    resource: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    condition: Option<Value>,
}

fn allow(sid: &str, actions: &[&str], resources: Vec<String>, condition: Option<Value>) -> Option<Statement> {
    let (sid, action) = (sid.into(), actions.iter().map(ToString::to_string).collect());
    (!resources.is_empty()).then(|| Statement {
        sid,
        effect: "Allow".into(),
        action,
        resource: json!(resources),
        condition,
    })
}

struct Scope<'a> {
    config: &'a Config,
    details: &'a Details,
    partition: &'static str,
    account: &'a str,
}

pub fn finished(config: &Config, details: &Details) -> Result<String> {
    let region = &config.cloud.region;
    let partition = PARTITIONS.iter().find(|(start, _)| region.starts_with(start)).map_or("aws", |(_, name)| name);
    let scope = Scope { config, details, partition, account: details.account.as_deref().unwrap_or("*") };
    // The cluster's name is last, because it may hold one of the other words.
    let filled = TEMPLATE
        .replace("arn:aws:", &format!("arn:{partition}:"))
        .replace("ACCOUNT", scope.account)
        .replace("REGION", region)
        .replace("\"CLUSTER\"", &json!(config.cluster).to_string());
    let mut policy: Policy = serde_json::from_str(&filled)?;
    policy.statement.retain(|statement| statement.action != ["iam:PassRole"]);
    policy.statement.retain(|statement| config.uses_standbys() || !statement.sid.ends_with("Standbys"));
    policy.statement.extend(chain!(scope.roles(), scope.spot(), scope.parameters(), scope.keys()));
    Ok(serde_json::to_string_pretty(&policy)? + "\n")
}

/// What the policy had to guess, as advice to the reader.
pub fn assumptions(config: &Config, details: &Details) -> Vec<String> {
    let of_pool = |pool: &Pool| {
        let role = match (&pool.instance_profile, &pool.launch_template) {
            _ if !details.node_roles.is_empty() => None,
            (Some(profile), _) => Some(format!(
                "the policy takes the nodes' role to be named {}, like its instance profile; if it is not, add --node-role",
                last_part(profile)
            )),
            (None, Some(_)) => Some("if its launch template has an instance profile, add --node-role".to_owned()),
            (None, None) => None,
        };
        let image = (boots_from_template(pool) && details.image_parameters.is_empty()).then(|| {
            "if its launch template takes the image from an SSM parameter of yours, add --image-parameter".to_owned()
        });
        chain!(role, image).map(|advice| format!("pool {}: {advice}", pool.name)).collect_vec()
    };
    let keys = (details.kms_keys.is_empty() && !config.pools.iter().any(may_encrypt)).then(|| {
        "if the image, or the account by default, encrypts volumes with a KMS key of yours, add --kms-key".to_owned()
    });
    config.pools.iter().flat_map(of_pool).chain(keys).collect()
}

fn may_encrypt(pool: &Pool) -> bool {
    let mut volumes = pool.entries().filter_map(|entry| pool.root_volume_of(entry));
    pool.launch_template.is_some() || volumes.any(|volume| volume.encrypted == Some(true))
}

fn last_part(name_or_arn: &str) -> &str {
    name_or_arn.rsplit('/').next().unwrap_or_default()
}

fn boots_from_template(pool: &Pool) -> bool {
    pool.entries().any(|entry| pool.image_of(entry).is_none())
}

impl Scope<'_> {
    fn roles(&self) -> Option<Statement> {
        let Self { partition, account, .. } = self;
        let mut roles = self.details.node_roles.iter().map(String::as_str).collect_vec();
        if roles.is_empty() {
            roles.extend(self.config.pools.iter().filter_map(|pool| pool.instance_profile.as_deref()).map(last_part));
        }
        let arns = roles.into_iter().flat_map(|role| match role.starts_with("arn:") {
            true => vec![role.to_owned()],
            // A role's ARN holds its path, and its name is unique whatever that is.
            false => {
                ["", "*/"].map(|path| format!("arn:{partition}:iam::{account}:role/{path}{}", last_part(role))).into()
            }
        });
        let services = chain!(["ec2.amazonaws.com"], (*partition == "aws-cn").then_some("ec2.amazonaws.com.cn"));
        let condition = json!({ "StringEquals": { "iam:PassedToService": services.collect_vec() } });
        allow("GiveNodesTheirRole", &["iam:PassRole"], arns.unique().collect(), Some(condition))
    }

    /// An account's first spot launch makes the role that EC2 manages spot instances with.
    fn spot(&self) -> Option<Statement> {
        self.config.uses_spot().then_some(())?;
        let role = format!("arn:{}:iam::{}:role/aws-service-role/spot.amazonaws.com/*", self.partition, self.account);
        let condition = json!({ "StringEquals": { "iam:AWSServiceName": "spot.amazonaws.com" } });
        allow("LetEC2ManageSpot", &["iam:CreateServiceLinkedRole"], vec![role], Some(condition))
    }

    fn parameters(&self) -> Option<Statement> {
        let pools = &self.config.pools;
        let images = pools.iter().flat_map(|pool| pool.entries().filter_map(|entry| pool.image_of(entry)));
        let parameters = chain!(
            images.filter_map(|image| image.strip_prefix(IMAGE_PARAMETER)),
            self.details.image_parameters.iter().map(|given| given.trim_start_matches(IMAGE_PARAMETER)),
            pools.iter().any(boots_from_template).then_some("/aws/service/*"),
        );
        let arns = parameters.map(|parameter| self.parameter_arn(parameter)).unique();
        allow("ReadImageParameters", &["ssm:GetParameters"], arns.collect(), None)
    }

    /// A version or a label may follow after a colon, and is no part of the ARN. AWS's own have no account.
    fn parameter_arn(&self, parameter: &str) -> String {
        if parameter.starts_with("arn:") {
            return parameter.split(':').take(6).join(":");
        }
        let name = parameter.split(':').next().unwrap_or_default().trim_start_matches('/');
        let account = if name.starts_with("aws/service/") { "" } else { self.account };
        format!("arn:{}:ssm:{}:{account}:parameter/{name}", self.partition, self.config.cloud.region)
    }

    /// The configuration cannot say which key encrypts a volume, so unless one is given, any may be used through EC2.
    fn keys(&self) -> Vec<Statement> {
        let region = &self.config.cloud.region;
        let mut keys = self.details.kms_keys.clone();
        if keys.is_empty() && self.config.pools.iter().any(may_encrypt) {
            keys.push(format!("arn:{}:kms:{region}:{}:key/*", self.partition, self.account));
        }
        let through_ec2 = json!({ "kms:ViaService": format!("ec2.{region}.amazonaws.com") });
        let uses = ["kms:Decrypt", "kms:DescribeKey", "kms:GenerateDataKeyWithoutPlaintext", "kms:ReEncrypt*"];
        let for_volumes = json!({ "StringEquals": through_ec2, "Bool": { "kms:GrantIsForAWSResource": "true" } });
        chain!(
            allow("EncryptVolumes", &uses, keys.clone(), Some(json!({ "StringEquals": through_ec2 }))),
            allow("LetNodesUseTheirVolumes", &["kms:CreateGrant"], keys, Some(for_volumes)),
        )
        .collect()
    }
}
