//! The cloud's part of `gridtide check`. Every call here reads, or is a dry run.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use aws_sdk_ec2::types::{
    Image, ImageState, IpPermission, ResponseLaunchTemplateData as TemplateData, SecurityGroup, Subnet,
};
use itertools::{Itertools, iproduct};

use super::api::MOST_FILTER_VALUES;
use super::catalogue::type_names;
use super::describe::architecture;
use super::failure::Failure;
use super::optional::GRANT;
use super::{Ec2, launch, tags, texts};
use crate::cloud::{Cloud, Launch};
use crate::config::{IMAGE_PARAMETER, InstanceType, MarketChoice, Pool};
use crate::model::{
    Catalogue, Finding, Findings, Hardware, InstanceState, JobId, Market, Name, Order, Refusal, StandbyTag, Tag,
};

impl Findings {
    fn permission<T>(&mut self, action: &str, dry_run: Result<T, Failure>) {
        self.test(&format!("ec2:{action} is allowed"), allowed(dry_run), GRANT);
    }
}

fn allowed<T>(dry_run: Result<T, Failure>) -> Result<(), Failure> {
    match dry_run {
        Err(failure) if failure.code() != "DryRunOperation" => Err(failure),
        _ => Ok(()),
    }
}

impl Ec2 {
    pub fn check(&mut self) -> Vec<Finding> {
        let mut findings = Findings::default();
        let fix =
            "give gridtide an instance role, AWS_PROFILE or keys, and check cloud.region and the network route to AWS";
        if findings.test("AWS accepts the credentials", self.account(), fix).is_some() {
            self.check_reading(&mut findings);
            self.check_rights_over_nodes(&mut findings);
            let selects = self.config.pools.iter().any(Pool::selects);
            let fix = format!("correct what EC2 names; if the call was denied, {GRANT}");
            let catalogue = selects.then(|| findings.test("the instance types can be listed", self.catalogue(), &fix));
            let catalogue = catalogue.flatten().unwrap_or_default();
            if self.config.cloud.spot_advisor.is_some() {
                let fix = "download the Spot Instance Advisor's data again, or remove cloud.spot_advisor";
                findings.test("the rates of spot interruptions can be read", self.interruption_rates(), fix);
            }
            for pool in &self.config.pools {
                findings.prefix = format!("pool {}: ", pool.name);
                self.check_pool(&self.with_examples(pool, &catalogue), &mut findings);
            }
        }
        findings.list
    }

    /// The other calls that only read are made in earnest for each pool.
    fn check_reading(&self, findings: &mut Findings) {
        let (api, ec2) = (&self.api, &self.api.ec2);
        findings.permission("DescribeInstances", api.call(ec2.describe_instances().dry_run(true).send()));
        let statuses = allowed(api.call(ec2.describe_instance_status().dry_run(true).send())).err();
        let problem = statuses.map(|failure| format!("no node is drained before EC2 retires it: {failure}"));
        findings.advise("ec2:DescribeInstanceStatus is allowed", problem, GRANT);
        if self.config.uses_spot() {
            let prices = api.call(ec2.describe_spot_price_history().dry_run(true).send());
            findings.permission("DescribeSpotPriceHistory", prices);
            let requests = api.call(ec2.describe_spot_instance_requests().dry_run(true).send());
            findings.permission("DescribeSpotInstanceRequests", requests);
        }
    }

    /// The policy grants these by the instance's tags, so an invented id would prove nothing.
    fn check_rights_over_nodes(&self, findings: &mut Findings) {
        let (api, ec2) = (&self.api, &self.api.ec2);
        let fix = "allow ec2:DescribeInstances, or upgrade gridtide if the tags are newer";
        let listed = findings.test("the cluster's instances can be read", self.list_cluster(), fix);
        let Some(node) = listed.into_iter().flatten().find(|node| node.state != InstanceState::Gone) else {
            let for_standbys = ["StopInstances", "StartInstances"].into_iter().filter(|_| self.config.uses_standbys());
            for action in ["CreateTags", "TerminateInstances", "GetConsoleOutput"].into_iter().chain(for_standbys) {
                findings.untested(
                    &format!("ec2:{action} is allowed"),
                    "this needs a running node; check again while there is one",
                );
            }
            return;
        };
        let id = node.id.0.as_str();
        let changes = [Tag::Retired, Tag::Pinned(None), Tag::Quarantined(None)].iter().flat_map(tags::change).collect();
        let tagging = ec2.create_tags().dry_run(true).resources(id).set_tags(Some(changes));
        findings.permission("CreateTags", api.call(tagging.send()));
        findings.permission(
            "TerminateInstances",
            api.call(ec2.terminate_instances().dry_run(true).instance_ids(id).send()),
        );
        findings
            .permission("GetConsoleOutput", api.call(ec2.get_console_output().dry_run(true).instance_id(id).send()));
        if self.config.uses_standbys() {
            let changes = tags::change(&Tag::Standby(Some(StandbyTag::default())));
            let tagging = ec2.create_tags().dry_run(true).resources(id).set_tags(Some(changes));
            for (tested, answer) in [
                ("instances can be tagged as standbys", allowed(api.call(tagging.send()))),
                (
                    "ec2:StopInstances is allowed",
                    allowed(api.call(ec2.stop_instances().dry_run(true).instance_ids(id).send())),
                ),
                (
                    "ec2:StartInstances is allowed",
                    allowed(api.call(ec2.start_instances().dry_run(true).instance_ids(id).send())),
                ),
            ] {
                let problem = answer.err().filter(Failure::is_denial).map(|it| format!("no standby can be kept: {it}"));
                findings.advise(tested, problem, GRANT);
            }
        }
    }

    /// The pool with each pattern replaced by one type that it selects: hundreds of dry runs would take minutes.
    fn with_examples(&self, pool: &Pool, catalogue: &Catalogue) -> Pool {
        let is_everywhere =
            |name: &&Name| pool.subnets.iter().all(|it| catalogue.offers(name, catalogue.zones.get(it)));
        let selected = self.config.choices(pool, catalogue).into_iter().filter(|it| !it.named && it.shape.is_ok());
        let selected = selected.map(|it| it.instance_type).filter(is_everywhere);
        let examples = selected.unique_by(|name| pool.instance_type(name).map(|kind| &kind.name));
        let entry =
            |name: &Name| InstanceType { name: name.clone(), ..pool.instance_type(name).cloned().unwrap_or_default() };
        Pool { instance_types: pool.names().chain(examples).map(entry).collect(), select: None, ..pool.clone() }
    }

    fn check_pool(&self, pool: &Pool, findings: &mut Findings) {
        let region = &self.config.cloud.region;
        let correct =
            |key: &str| format!("correct {key}, which must exist in {region}; if the call was denied, {GRANT}");
        let types = self.hardware(&type_names([pool]));
        let types = findings.test("the instance types exist", types, &correct("instance_types")).unwrap_or_default();
        let mut subnets = Vec::new();
        if !pool.subnets.is_empty() {
            let described = self.subnets(&pool.subnets);
            subnets = findings.test("the subnets exist", described, &correct("subnets")).unwrap_or_default();
        }
        if !pool.security_groups.is_empty() {
            let tested = "the security groups exist, in the subnets' VPC";
            findings.test(tested, self.groups_suit(pool, &subnets), &correct("security_groups"));
        }
        if !subnets.is_empty() && !types.is_empty() {
            let fix = "remove the instance type or the subnet from the pool, or give them pools of their own";
            findings.test("the types are offered in the subnets' zones", self.offered(pool, &subnets), fix);
        }
        let mut template = None;
        if pool.launch_template.is_some() {
            let read = findings.test("the launch template exists", self.template(pool), &correct("launch_template"));
            let Some(data) = read.flatten() else { return };
            let fix = "remove that from the launch template";
            findings.test("the launch template suits a pool", template_suits(pool, &data), fix);
            template = Some(data);
        }
        self.check_host_names(&subnets, template.as_ref(), findings);
        let image_of =
            |kind: &str| pool.image_of(kind).map(Name::as_str).or(template.as_ref().and_then(TemplateData::image_id));
        for id in type_names([pool]).into_iter().map(image_of).unique() {
            let tested = "the image suits the instance types";
            let behind =
                id.and_then(|id| id.strip_prefix(IMAGE_PARAMETER)).map(|parameter| self.image_behind(parameter));
            // EC2 may be able to read the parameter where this machine has no route to SSM.
            if let Some(Err(failure)) =
                behind.as_ref().filter(|it| it.as_ref().is_err_and(Failure::would_meet_any_call))
            {
                let fix = "give this machine a route to SSM, or no new image behind the parameter will replace a node";
                findings.advise("the image's parameter can be read", Some(failure.to_string()), fix);
                continue;
            }
            let image = behind.transpose().map_err(Into::into).and_then(|behind| self.image(behind.as_deref().or(id)));
            if let Some(image) = findings.test("the image exists", image, &correct("image")) {
                let its_types = types.iter().filter(|(name, _)| image_of(name) == id);
                findings.test(
                    tested,
                    image_suits(&image, its_types),
                    "give those instance types an image of their own",
                );
            }
        }
        for &market in pool.market.markets().iter().filter(|_| !types.is_empty()) {
            let fix = format!("correct what EC2 names; if the call was denied, {GRANT}, with iam:PassRole");
            let dry_runs = self.rehearse_launches(pool, &types, market, None);
            findings.test(&format!("ec2:RunInstances is allowed ({market})"), dry_runs, &fix);
            if pool.placement_group.is_some() {
                let problem =
                    self.rehearse_launches(pool, &types, market, Some(JobId(0))).err().map(|it| format!("{it:#}"));
                findings.advise(&format!("multi-host jobs can use the placement group ({market})"), problem, &fix);
            }
        }
    }

    fn groups_suit(&self, pool: &Pool, subnets: &[Subnet]) -> Result<()> {
        let request = self.api.ec2.describe_security_groups().set_group_ids(texts(&pool.security_groups));
        let reply = self.api.call(request.send())?;
        // Traffic between adapters has no address, so only a rule that names the group itself admits it.
        let admits_itself = |group: &SecurityGroup| {
            let has_rule = |rules: &[IpPermission]| {
                let of_all = rules.iter().filter(|rule| rule.ip_protocol() == Some("-1"));
                of_all.flat_map(IpPermission::user_id_group_pairs).any(|peer| peer.group_id == group.group_id)
            };
            has_rule(group.ip_permissions()) && has_rule(group.ip_permissions_egress())
        };
        ensure!(
            !pool.efa || reply.security_groups().iter().any(admits_itself),
            "EFA needs a security group that allows all traffic to and from itself, and the pool has none"
        );
        for (group, subnet) in iproduct!(reply.security_groups(), subnets) {
            let [group_id, subnet_id] = [group.group_id(), subnet.subnet_id()].map(Option::unwrap_or_default);
            ensure!(group.vpc_id() == subnet.vpc_id(), "{group_id} and {subnet_id} are in different VPCs");
        }
        Ok(())
    }

    fn offered(&self, pool: &Pool, subnets: &[Subnet]) -> Result<()> {
        let mut missing = Vec::new();
        for names in type_names([pool]).chunks(MOST_FILTER_VALUES) {
            let zones = self.api.zones_by_type(Some(names))?;
            let is_offered = |(name, zone): &(&str, &str)| zones.get(*name).is_some_and(|zones| zones.contains(*zone));
            let wanted = iproduct!(names.iter().copied(), subnets.iter().filter_map(Subnet::availability_zone));
            missing.extend(wanted.filter(|pair| !is_offered(pair)).map(|(name, zone)| format!("{name} in {zone}")));
        }
        ensure!(missing.is_empty(), "EC2 does not offer {}", missing.iter().unique().join(", "));
        Ok(())
    }

    fn image(&self, id: Option<&str>) -> Result<Image> {
        let id = id.context("neither the pool nor its launch template names an image")?;
        let images = self.api.call(self.api.ec2.describe_images().image_ids(id).send())?.images.unwrap_or_default();
        let image = images.into_iter().next().with_context(|| format!("this account sees no image {id}"))?;
        ensure!(image.state() == Some(&ImageState::Available), "{id} is not available");
        Ok(image)
    }

    /// Each type and each subnet at least once, since a policy may name either.
    fn rehearse_launches(
        &self,
        pool: &Pool,
        types: &BTreeMap<Name, Hardware>,
        market: Market,
        job: Option<JobId>,
    ) -> Result<()> {
        let shapes = pool.instance_types.iter().filter_map(|kind| Some(pool.shape(kind, *types.get(&kind.name)?)));
        let mut subnets = pool.subnets.iter().cycle();
        let token = Name::from("gridtide-check");
        for shape in shapes.cycle().take(types.len().max(pool.subnets.len())) {
            let (instance_type, subnet) = (shape.instance_type.clone(), subnets.next().cloned());
            let order = Order { pool: pool.name.clone(), instance_type, subnet, market, count: 1, job };
            let launch = Launch { token: &token, installation: &token, order: &order, shape: &shape };
            let (pool, template) = self.settle(pool, &shape.instance_type)?;
            let request = launch::request(&self.config.cluster, &pool, template.as_ref(), launch)?.dry_run(true);
            // No right depends on the user data, and without it no reply can quote it.
            match allowed(self.api.call(request.set_user_data(None).send_with(&self.api.ec2))) {
                // For now the zone has no room, or the group is in another.
                Err(failure) if matches!(failure.refusal(), Some(Refusal::Capacity | Refusal::Placement)) => {}
                other => other?,
            }
        }
        Ok(())
    }
}

fn template_suits(pool: &Pool, template: &TemplateData) -> Result<()> {
    ensure!(template.disable_api_termination() != Some(true), "the launch template protects nodes from termination");
    let asks_for_spot = template.instance_market_options().and_then(|options| options.market_type());
    ensure!(
        asks_for_spot.is_none_or(|market| market.as_str() != "spot") || pool.market == MarketChoice::Spot,
        "the launch template asks for spot, so the pool could never launch on demand"
    );
    let fixed = template
        .network_interfaces()
        .iter()
        .any(|it| it.network_interface_id.is_some() || it.private_ip_address.is_some());
    ensure!(!fixed, "the launch template names a network interface or an address, which only one node can have");
    let has_own_groups = !template.security_group_ids().is_empty() || !template.security_groups().is_empty();
    ensure!(
        !(pool.efa && has_own_groups),
        "with efa, EC2 refuses the launch template's security groups; name them in the pool or in the template's interface"
    );
    Ok(())
}

fn image_suits<'a>(image: &Image, types: impl Iterator<Item = (&'a Name, &'a Hardware)>) -> Result<()> {
    let built_for = image.architecture().map_or("an unknown architecture", |name| name.as_str());
    let unfit = types.filter(|(_, hardware)| Some(hardware.architecture) != architecture(built_for));
    let unfit = unfit.map(|(name, _)| name).join(", ");
    ensure!(unfit.is_empty(), "the image is built for {built_for}, and cannot boot on {unfit}");
    Ok(())
}
