//! From an order to a RunInstances request, and from its reply to an outcome.

use anyhow::{Context, Result};
use aws_sdk_ec2::operation::describe_launch_template_versions::DescribeLaunchTemplateVersionsError;
use aws_sdk_ec2::operation::run_instances::RunInstancesInput;
use aws_sdk_ec2::operation::run_instances::builders::RunInstancesInputBuilder;
use aws_sdk_ec2::types::{
    BlockDeviceMapping, CapacityReservationPreference, CapacityReservationSpecification, CapacityReservationTarget,
    ConnectionTrackingSpecificationRequest, EbsBlockDevice, EnaSrdSpecificationRequest, EnaSrdUdpSpecificationRequest,
    HttpTokensState, IamInstanceProfileSpecification, InstanceInterruptionBehavior, InstanceMarketOptionsRequest,
    InstanceMetadataOptionsRequest, InstanceNetworkInterfaceSpecification,
    LaunchTemplateInstanceNetworkInterfaceSpecification as TemplateInterface, LaunchTemplateSpecification,
    LaunchTemplateVersion, MarketType, Placement, ResourceType, ResponseLaunchTemplateData as TemplateData,
    ShutdownBehavior, SpotInstanceType, SpotMarketOptions, TagSpecification,
};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::failure::Failure;
use super::{Ec2, hpc, tags, texts};
use crate::cloud::{Launch, LaunchError};
use crate::config::{IMAGE_PARAMETER, InstanceType, LaunchTemplate, NodeFacts, Pool, RootVolume};
use crate::model::{InstanceId, Market, Name, Order, Refusal};

impl Ec2 {
    pub(super) fn run_instances(&self, launch: Launch<'_>) -> Result<Vec<InstanceId>, LaunchError> {
        let request = self.prepare(launch)?;
        let user_data = request.get_user_data().clone().filter(|data| !data.is_empty());
        let reply = self.api.call(request.send_with(&self.api.launcher));
        let was_sent = self.api.launch_sent.take();
        let reply = reply.map_err(|failure| {
            // EC2 quotes a value that it finds fault with.
            let told = failure.to_string();
            let message = user_data.map(|data| told.replace(&data, "(user data)")).unwrap_or(told);
            match failure.refusal() {
                _ if !was_sent => LaunchError::Refused { refusal: Refusal::Account, message },
                _ if failure.code().contains("Idempotent") => LaunchError::Spent(message),
                Some(refusal) => LaunchError::Refused { refusal, message },
                None => LaunchError::Unknown(message),
            }
        })?;
        let ids: Vec<_> =
            reply.instances().iter().filter_map(|it| Some(InstanceId(it.instance_id()?.into()))).collect();
        if ids.is_empty() {
            return Err(LaunchError::Unknown("RunInstances: the reply names no instance".into()));
        }
        Ok(ids)
    }

    fn prepare(&self, launch: Launch<'_>) -> Result<RunInstancesInputBuilder, LaunchError> {
        let wrong = |message| LaunchError::Refused { refusal: Refusal::Configuration, message };
        let name = &launch.order.pool;
        let pool = self.config.pool(name).ok_or_else(|| wrong(format!("there is no pool `{name}`")))?;
        let (pool, template) =
            self.settle(pool, &launch.order.instance_type).map_err(|failure| LaunchError::Refused {
                refusal: failure.refusal().unwrap_or(Refusal::Throttled),
                message: failure.to_string(),
            })?;
        request(&self.config.cluster, &pool, template.as_ref(), launch).map_err(|error| wrong(format!("{error:#}")))
    }

    /// The pool with the template's version and the type's image and root volume filled in, and the template.
    pub(super) fn settle(&self, pool: &Pool, instance_type: &str) -> Result<(Pool, Option<TemplateData>), Failure> {
        let mut settled = Pool { root_volume: pool.root_volume_of(instance_type).cloned(), ..pool.clone() };
        if let Some((template, version)) = settled.launch_template.as_mut().zip(self.known_template_version(pool)) {
            template.version = Some(version.to_string());
        }
        let template = self.template(&settled)?;
        let named = self.known_image(pool, instance_type).or(pool.image_of(instance_type));
        settled.instance_types =
            vec![InstanceType { name: instance_type.into(), image: named.cloned(), ..Default::default() }];
        let image = named.map(Name::as_str).or(template.as_ref().and_then(TemplateData::image_id));
        if let Some((volume, image)) = settled.root_volume.as_mut().filter(|it| it.device.is_none()).zip(image) {
            let image = match image.strip_prefix(IMAGE_PARAMETER) {
                Some(parameter) => self.image_behind(parameter)?,
                None => image.into(),
            };
            let images = self.api.call(self.api.ec2.describe_images().image_ids(image).send())?.images;
            volume.device = images.into_iter().flatten().find_map(|image| image.root_device_name);
        }
        Ok((settled, template))
    }

    pub(super) fn template(&self, pool: &Pool) -> Result<Option<TemplateData>, Failure> {
        let Some(template) = &pool.launch_template else { return Ok(None) };
        let data = self.template_version(template)?.launch_template_data;
        data.map(Some).ok_or_else(|| Failure::odd_reply::<DescribeLaunchTemplateVersionsError>("it is empty"))
    }

    pub(super) fn template_version(&self, template: &LaunchTemplate) -> Result<LaunchTemplateVersion, Failure> {
        let request = self.api.ec2.describe_launch_template_versions().versions(version(template));
        let request =
            request.set_launch_template_id(template.id.clone()).set_launch_template_name(template.name.clone());
        let versions = self.api.call(request.send())?.launch_template_versions.unwrap_or_default();
        versions
            .into_iter()
            .next()
            .ok_or_else(|| Failure::odd_reply::<DescribeLaunchTemplateVersionsError>("no such version"))
    }
}

fn version(template: &LaunchTemplate) -> &str {
    template.version.as_deref().unwrap_or("$Default")
}

/// Nothing here may vary between calls: EC2 honours a client token only for the very same request.
pub fn request(
    cluster: &str,
    pool: &Pool,
    template: Option<&TemplateData>,
    launch: Launch<'_>,
) -> Result<RunInstancesInputBuilder> {
    let order = launch.order;
    let count = i32::try_from(order.count).context("too many instances are requested at once")?;
    let user_data = pool
        .render_user_data(&NodeFacts::new(cluster, launch.installation, launch.shape))
        .with_context(|| format!("cannot render the user data of pool {}", pool.name))?;
    let tags = tags::at_launch(cluster, pool, launch);
    let tagged = |kind| TagSpecification::builder().resource_type(kind).set_tags(Some(tags.clone())).build();
    let group = pool.placement_group.as_ref().filter(|_| order.job.is_some());
    let request = RunInstancesInput::builder()
        .client_token(launch.token.as_str())
        .instance_type(order.instance_type.as_str().into())
        .min_count(if order.job.is_some() { count } else { 1 })
        .max_count(count)
        .set_image_id(pool.image_of(&order.instance_type).map(Name::to_string))
        .set_block_device_mappings(pool.root_volume.as_ref().map(root_mapping).transpose()?)
        .set_capacity_reservation_specification(pool.capacity_reservation.as_deref().map(reservation))
        .set_launch_template(pool.launch_template.as_ref().map(template_reference))
        .set_iam_instance_profile(pool.instance_profile.as_deref().map(profile))
        .set_key_name(pool.key_name.clone())
        .set_placement(group.map(|group| placement(group)))
        .set_user_data(user_data.map(|text| BASE64_STANDARD.encode(text)))
        .set_instance_market_options((order.market == Market::Spot).then(one_time_spot))
        .metadata_options(InstanceMetadataOptionsRequest::builder().http_tokens(HttpTokensState::Required).build())
        .instance_initiated_shutdown_behavior(ShutdownBehavior::Terminate)
        .tag_specifications(tagged(ResourceType::Instance))
        .tag_specifications(tagged(ResourceType::Volume));
    let interfaces = template.map(TemplateData::network_interfaces).unwrap_or_default();
    Ok(hpc::equip(with_network(request, pool, order, interfaces), pool, launch.shape))
}

fn template_reference(template: &LaunchTemplate) -> LaunchTemplateSpecification {
    LaunchTemplateSpecification::builder()
        .set_launch_template_id(template.id.clone())
        .set_launch_template_name(template.name.clone())
        .version(version(template))
        .build()
}

/// A group that another account shares can be named only by its id.
fn placement(name_or_id: &str) -> Placement {
    let digits = name_or_id.strip_prefix("pg-").unwrap_or_default();
    let is_id = digits.len() == 17 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_id { Placement::builder().group_id(name_or_id) } else { Placement::builder().group_name(name_or_id) }.build()
}

fn root_mapping(volume: &RootVolume) -> Result<Vec<BlockDeviceMapping>> {
    let number = |number: u64| i32::try_from(number).unwrap_or(i32::MAX);
    let disk = EbsBlockDevice::builder()
        .delete_on_termination(true)
        .set_volume_size(volume.size.map(|size| number(size.0.div_ceil(1 << 30))))
        .set_volume_type(volume.kind.as_deref().map(Into::into))
        .set_iops(volume.iops.map(u64::from).map(number))
        .set_throughput(volume.throughput.map(u64::from).map(number))
        .set_encrypted(volume.encrypted);
    let device = volume.device.as_ref().context("the image's root device is unknown; set root_volume.device")?;
    Ok(vec![BlockDeviceMapping::builder().device_name(device).ebs(disk.build()).build()])
}

fn reservation(id_or_group: &str) -> CapacityReservationSpecification {
    let (target, specification) = (CapacityReservationTarget::builder(), CapacityReservationSpecification::builder());
    match id_or_group.starts_with("arn:") {
        // A group that is full would otherwise launch on demand, and the pool would never back off.
        true => specification
            .capacity_reservation_preference(CapacityReservationPreference::CapacityReservationsOnly)
            .capacity_reservation_target(target.capacity_reservation_resource_group_arn(id_or_group).build()),
        false => specification.capacity_reservation_target(target.capacity_reservation_id(id_or_group).build()),
    }
    .build()
}

fn profile(name_or_arn: &str) -> IamInstanceProfileSpecification {
    let profile = IamInstanceProfileSpecification::builder();
    if name_or_arn.starts_with("arn:") { profile.arn(name_or_arn) } else { profile.name(name_or_arn) }.build()
}

/// A persistent request would launch again behind gridtide's back.
fn one_time_spot() -> InstanceMarketOptionsRequest {
    let options = SpotMarketOptions::builder()
        .spot_instance_type(SpotInstanceType::OneTime)
        .instance_interruption_behavior(InstanceInterruptionBehavior::Terminate);
    InstanceMarketOptionsRequest::builder().market_type(MarketType::Spot).spot_options(options.build()).build()
}

/// EC2 refuses a subnet or groups for the instance beside interfaces, so then they go into the interfaces.
fn with_network(
    request: RunInstancesInputBuilder,
    pool: &Pool,
    order: &Order,
    interfaces: &[TemplateInterface],
) -> RunInstancesInputBuilder {
    let (subnet, groups) = (order.subnet.as_deref().map(str::to_owned), texts(&pool.security_groups));
    if interfaces.is_empty() || (subnet.is_none() && groups.is_none()) {
        return request.set_subnet_id(subnet).set_security_group_ids(groups);
    }
    interfaces.iter().map(restate).fold(request, |request, mut interface| {
        interface.subnet_id = subnet.clone().or(interface.subnet_id);
        interface.groups = groups.clone().or(interface.groups);
        request.network_interfaces(interface)
    })
}

/// The request's interfaces replace the template's. Fixed addresses and ids are dropped: they suit one instance only.
fn restate(from: &TemplateInterface) -> InstanceNetworkInterfaceSpecification {
    let express = from.ena_srd_specification().map(|express| {
        let udp = express.ena_srd_udp_specification().map(|udp| {
            EnaSrdUdpSpecificationRequest::builder().set_ena_srd_udp_enabled(udp.ena_srd_udp_enabled).build()
        });
        let request = EnaSrdSpecificationRequest::builder().set_ena_srd_enabled(express.ena_srd_enabled);
        request.set_ena_srd_udp_specification(udp).build()
    });
    let tracking = from.connection_tracking_specification().map(|tracking| {
        ConnectionTrackingSpecificationRequest::builder()
            .set_tcp_established_timeout(tracking.tcp_established_timeout)
            .set_udp_stream_timeout(tracking.udp_stream_timeout)
            .set_udp_timeout(tracking.udp_timeout)
            .build()
    });
    InstanceNetworkInterfaceSpecification::builder()
        .device_index(from.device_index.unwrap_or(0))
        .set_network_card_index(from.network_card_index)
        .set_interface_type(from.interface_type.clone())
        .set_description(from.description.clone())
        .set_subnet_id(from.subnet_id.clone())
        .set_groups(texts(from.groups()))
        .set_associate_public_ip_address(from.associate_public_ip_address)
        .set_associate_carrier_ip_address(from.associate_carrier_ip_address)
        .set_delete_on_termination(from.delete_on_termination)
        .set_secondary_private_ip_address_count(from.secondary_private_ip_address_count)
        .set_ipv4_prefix_count(from.ipv4_prefix_count)
        .set_ipv6_address_count(from.ipv6_address_count)
        .set_ipv6_prefix_count(from.ipv6_prefix_count)
        .set_primary_ipv6(from.primary_ipv6)
        .set_ena_queue_count(from.ena_queue_count)
        .set_ena_srd_specification(express)
        .set_connection_tracking_specification(tracking)
        .build()
}
