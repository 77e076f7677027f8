//! The requests that a load makes besides its caller's read.

use std::time::Duration;

use bytes::Bytes;

use super::options::LoadOptions;
use crate::{
    client::Kv,
    protocol::{Error, Key, Op, Remaining, Request, Response},
    telemetry::Counter,
};

impl Kv {
    /// Sends one of a load's own requests. The request overrules no load and skips the front tiers.
    /// The metrics leave it out, since a load counts as one read.
    pub(super) async fn send_internal(&self, mut request: Request) -> Result<Response, Error> {
        request.extensions.mark_observed();
        request.extensions.bypass_copies();
        self.check_and_send(request).await
    }

    pub(super) async fn read_internal(&self, key: &Key) -> Result<Option<Bytes>, Error> {
        let found = self.send_internal(Request::get(key)).await?.into_value()?;
        self.breaker().record(&Ok(()));
        match found {
            Some(value) => value.read().await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn remaining(&self, key: &Key) -> Result<Option<Remaining>, Error> {
        match self.send_internal(Op::Ttl { key: key.clone() }.into()).await? {
            Response::Remaining(remaining) => Ok(Some(remaining)),
            Response::Missing => Ok(None),
            other => Err(other.unexpected()),
        }
    }

    /// By how much the remaining time of `key` exceeds `low`. `None` if it does not, or if the key
    /// is missing.
    pub(super) async fn left_above(
        &self,
        key: &Key,
        low: Duration,
    ) -> Result<Option<Duration>, Error> {
        let left = self.remaining(key).await?.map(|it| it.left().unwrap_or(Duration::MAX));
        Ok(left.filter(|&left| left > low).map(|left| left - low))
    }

    /// Whether a load should go straight to its loader, because the store keeps failing.
    #[inline]
    pub(in crate::client) fn skips_read(&self, key: &Key, options: &LoadOptions) -> bool {
        self.breaker().is_open() && !options.strict && !key.is_too_long() && self.still_fails(key)
    }

    #[cold]
    fn still_fails(&self, key: &Key) -> bool {
        let (kv, key) = (self.clone(), key.clone());
        self.breaker().probe(async move { kv.breaker().record(&kv.read_internal(&key).await) });
        // A store that answers at once has closed the breaker by now.
        let open = self.breaker().is_open();
        Counter::LoadStoreSkips.add(open.into());
        open
    }
}
