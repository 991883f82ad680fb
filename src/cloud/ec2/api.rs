//! The SDK's clients, made synchronous.

use std::collections::HashSet;
use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_sdk_ec2::Client;
use aws_sdk_ec2::config::interceptors::BeforeTransmitInterceptorContextRef;
use aws_sdk_ec2::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_ec2::error::{BoxError, ProvideErrorMetadata, SdkError};
use aws_sdk_ec2::types::Filter;
use tokio::runtime::Runtime;

use super::failure::{Failure, operation};
use super::pace::Pace;
use crate::cloud::limits;
use crate::config::CloudSettings;

/// The most values that one call's filters may hold.
pub const MOST_FILTER_VALUES: usize = 200;

pub struct Api {
    pub ec2: Client,
    /// Makes one attempt. After a retry, a refusal would no longer mean that nothing was launched.
    pub launcher: Client,
    /// The same for stops and starts, where an attempt that was given up might arrive after the opposite call.
    pub one_attempt: Client,
    pub ssm: aws_sdk_ssm::Client,
    pub pace: Pace,
    pub sts: aws_sdk_sts::Client,
    pub launch_sent: SentFlag,
    runtime: Runtime,
}

pub fn from_environment(settings: &CloudSettings) -> Result<SdkConfig> {
    let mut loader = aws_config::defaults(behaviour()).region(Region::new(settings.region.to_string()));
    if let Some(client) = super::trust::http_client()? {
        loader = loader.http_client(client);
    }
    Ok(runtime()?.block_on(loader.load()))
}

/// Named, so that a newer SDK does not change retries and time-outs unasked.
pub fn behaviour() -> BehaviorVersion {
    BehaviorVersion::v2026_12_14()
}

pub fn runtime() -> Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start the AWS client")
}

impl Api {
    pub fn new(settings: &CloudSettings, sdk: &SdkConfig) -> Result<Self> {
        let whole = settings.timeout.duration();
        let timeouts =
            |attempt| TimeoutConfig::builder().operation_timeout(whole).operation_attempt_timeout(attempt).build();
        let sdk = sdk
            .to_builder()
            .behavior_version(behaviour())
            .region(Region::new(settings.region.to_string()))
            .retry_config(sdk.retry_config().cloned().unwrap_or_else(RetryConfig::standard))
            .timeout_config(timeouts(whole / 2))
            .build();
        let launch_sent = SentFlag::default();
        let once = aws_sdk_ec2::config::Builder::from(&sdk)
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts(whole));
        Ok(Self {
            ec2: Client::new(&sdk),
            launcher: Client::from_conf(once.clone().interceptor(launch_sent.clone()).build()),
            one_attempt: Client::from_conf(once.build()),
            ssm: aws_sdk_ssm::Client::new(&sdk),
            pace: Pace::new(),
            sts: aws_sdk_sts::Client::new(&sdk),
            launch_sent,
            runtime: runtime()?,
        })
    }

    pub fn call<T, E>(&self, request: impl Future<Output = Result<T, SdkError<E>>>) -> Result<T, Failure>
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let call = async {
            // The runtime stands still between calls. This lets it notice connections that were closed meanwhile.
            tokio::time::sleep(Duration::from_millis(1)).await;
            Box::pin(request).await.map_err(|error| Failure::new(&error))
        };
        // The SDK's own log can quote requests and replies, and so user data.
        let unlogged = || tracing::dispatcher::with_default(&tracing::Dispatch::none(), || self.runtime.block_on(call));
        self.pace.spend(operation::<E>(), limits::calls(operation::<E>()), 1, unlogged)
    }

    /// All pages or an error. The SDK's paginators take a token that repeats for the end of the list.
    pub fn pages<T, E, F>(
        &self,
        request: impl Fn(Option<String>) -> F,
        next_token: impl Fn(&T) -> Option<&str>,
    ) -> Result<Vec<T>, Failure>
    where
        E: ProvideErrorMetadata + Error + 'static,
        F: Future<Output = Result<T, SdkError<E>>>,
    {
        let (mut pages, mut seen, mut token) = (Vec::new(), HashSet::new(), None);
        loop {
            let page = self.call(request(token))?;
            token = next_token(&page).filter(|token| !token.is_empty()).map(str::to_owned);
            pages.push(page);
            match &token {
                None => return Ok(pages),
                Some(token) if seen.insert(token.clone()) => {}
                Some(_) => {
                    return Err(Failure::odd_reply::<E>("EC2 returned a page of results that it had returned before"));
                }
            }
        }
    }
}

pub fn filter<T: ToString>(name: &str, values: impl IntoIterator<Item = T>) -> Filter {
    Filter::builder().name(name).set_values(super::texts(values)).build()
}

/// Notes that a request went out, which the SDK's errors do not tell: lack of credentials looks like a lost reply.
#[derive(Debug, Clone, Default)]
pub struct SentFlag(Arc<AtomicBool>);

impl SentFlag {
    /// Whether one has since this was last asked.
    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}

impl Intercept for SentFlag {
    fn name(&self) -> &'static str {
        "SentFlag"
    }

    fn read_before_transmit(
        &self,
        _: &BeforeTransmitInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        self.0.store(true, Ordering::Relaxed);
        Ok(())
    }
}
