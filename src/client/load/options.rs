//! The options of a load, and which failures it goes on after.

use std::time::Duration;

use tokio::time::Instant;

use super::timer::{deadline_in, until};
use crate::{
    protocol::{Error, Expiry, Labels, Limit},
    telemetry::Counter,
};

#[derive(Clone, Default)]
pub(in crate::client) struct LoadOptions {
    pub(in crate::client) expiry: Option<Expiry>,
    pub(in crate::client) labels: Option<Box<Labels>>,
    pub(in crate::client) jitter: f64,
    pub(in crate::client) strict: bool,
    pub(in crate::client) timeout: Option<Duration>,
}

impl LoadOptions {
    pub(in crate::client) fn add_tag(&mut self, tag: &[u8]) {
        let labels = self.labels.get_or_insert_default();
        **labels = labels.with_tag(tag);
    }

    pub(super) fn labels(&self) -> Labels {
        self.labels.as_deref().cloned().unwrap_or_default()
    }

    pub(super) fn validate(&self) -> Result<(), Error> {
        self.labels().check_limits()?;
        if (0.0..1.0).contains(&self.jitter) {
            return Ok(());
        }
        Err(Error::invalid_setting("jitter is a share of the TTL, at least 0 and below 1"))
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.timeout.and_then(deadline_in)
    }

    /// Runs a loader that no other caller shares, up to the time-out.
    pub(in crate::client) async fn limit<F: Future>(&self, loader: F) -> Result<F::Output, Error> {
        until(self.deadline(), loader).await
    }

    /// Gives `error` back if the caller must see it.
    pub(in crate::client) fn check(&self, error: &Error) -> Result<(), Error> {
        if self.strict || is_misuse(error) { Err(error.clone()) } else { Ok(()) }
    }

    /// As [`check`](Self::check), and reports an error that the caller will not see.
    pub(in crate::client) fn tolerate(&self, error: &Error) -> Result<(), Error> {
        self.check(error).inspect(|()| report(error))
    }
}

/// Logs and counts a failure that a load goes on after.
pub(super) fn report(error: &Error) {
    if matches!(error, Error::Decode { .. }) {
        tracing::warn!(%error, "a stored value is loaded again");
        Counter::LoadUndecodable.add(1);
    } else {
        tracing::warn!(%error, "a load goes on without the store");
        Counter::LoadStoreFailures.add(1);
    }
}

/// Whether the call itself is wrong. Going on would hide a cache that can never work.
fn is_misuse(error: &Error) -> bool {
    matches!(
        error,
        Error::TooLarge { limit: Limit::Key, .. }
            | Error::InvalidTtl { .. }
            | Error::InvalidSetting { .. }
            | Error::Unsupported { .. }
            | Error::Closed
    )
}
