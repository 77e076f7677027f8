//! The options of a load, and which failures it goes on after.

use std::time::Duration;

use tokio::time::Instant;
use tower::BoxError;

use super::timer::{deadline_in, until};
use crate::{
    protocol::{Cause, Error, Expiry, Labels, Limit},
    telemetry::Counter,
};

#[derive(Clone, Default)]
pub(in crate::client) struct LoadOptions {
    pub(in crate::client) expiry: Option<Expiry>,
    pub(in crate::client) labels: Option<Box<Labels>>,
    pub(in crate::client) jitter: f64,
    pub(in crate::client) strict: bool,
    pub(in crate::client) timeout: Option<Duration>,
    /// How long past its deadline a value may stand in for a load that fails.
    pub(in crate::client) stale_for: Option<Duration>,
    /// The share of the TTL after which a hit starts a load.
    pub(in crate::client) refresh_after: Option<f64>,
}

/// The methods that set the options of every kind of load, given the path to its `Kv`.
macro_rules! load_options {
    ($($kv:ident).+) => {
        /// Sets the expiry of a loaded value, in place of any other.
        pub fn ttl(mut self, expiry: impl Into<Expiry>) -> Self {
            // A loaded value is new, so `Keep` has no deadline to inherit.
            self.options.expiry = Some(expiry.into()).filter(|&expiry| expiry != Expiry::Keep);
            self
        }

        /// Gives a loaded value a tag, as [`Set::tag`](crate::client::Set::tag) does. A
        /// [`delete_tagged`](crate::Kv::delete_tagged) during the load keeps the value from being stored.
        pub fn tag(mut self, tag: impl AsRef<[u8]>) -> Self {
            self.options.add_tag(tag.as_ref());
            self
        }

        /// Shortens a relative TTL at random, by up to `share` of it, so that values that were loaded
        /// together do not all end together. `share` is at least 0 and below 1.
        pub fn jitter(mut self, share: f64) -> Self {
            self.options.jitter = share;
            self
        }

        /// Gives the store's error, rather than load without the store. Use this option if the
        /// source cannot bear the traffic that the store absorbs. In a keyspace, it also gives
        /// [`Error::Decode`] and [`Error::Encode`].
        pub fn strict(mut self) -> Self {
            self.options.strict = true;
            self
        }

        /// Waits for a loader, this caller's or another's, for at most `limit` after the miss, and then
        /// gives [`Error::Timeout`]. This caller's loader is then dropped, and all who wait for it get
        /// that error too. By default there is no limit.
        pub fn timeout(mut self, limit: Duration) -> Self {
            self.options.timeout = Some(limit);
            self
        }

        /// Gives the last loaded value if the load fails or times out, up to `grace` past its
        /// deadline. The source is then not asked again for a second.
        ///
        /// The store keeps a second copy for this, which no other call sees. A delete ends it, and so
        /// does any write through a `Kv` that uses this option. The layer's `max_ttl` caps it too.
        pub fn stale_if_error(mut self, grace: Duration) -> Self {
            self.$($kv).+.records().keep_stale();
            self.options.stale_for = Some(grace);
            self
        }
    };
}

pub(in crate::client) use load_options;

pub(in crate::client) fn load_error(error: BoxError) -> Error {
    Error::Load(Cause::new(error))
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
        if self.refresh_after.is_some_and(|share| !(share > 0.0 && share < 1.0)) {
            return Err(Error::invalid_setting("refresh_ahead takes a share above 0 and below 1"));
        }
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
    if matches!(error, Error::Decode { .. } | Error::Damaged { .. }) {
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
