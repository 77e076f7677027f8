//! Loading a value again before it expires, while its callers go on getting it.

use std::time::Duration;

use super::{cycles, options::LoadOptions, refresh_pauses::PAUSE};
use crate::{
    client::Kv,
    protocol::{Error, Expiry, Key},
    sync::{Progress, detach},
};

impl Kv {
    /// After a hit: runs `refresh` in the background if the value is past its share of the TTL.
    ///
    /// `own_expiry` is the one to use if the options have none. `refresh` is given the time left at
    /// which a value is due.
    pub(in crate::client) fn refresh_if_due<Fut>(
        &self,
        key: &Key,
        options: &LoadOptions,
        own_expiry: Option<Expiry>,
        refresh: impl FnOnce(Duration) -> Fut + Send + 'static,
    ) -> Result<(), Error>
    where
        Fut: Future<Output = Result<(), Error>> + Send,
    {
        options.validate()?;
        let Some(share) = options.refresh_after.filter(|_| !self.refreshes().is_paused(key)) else {
            return Ok(());
        };
        let (kv, key, expiry) = (self.clone(), key.clone(), options.expiry.or(own_expiry));
        drop(detach(Progress::committed(), async move {
            let (stack, refreshes) = (kv.capabilities().await?, kv.refreshes());
            let Some(Expiry::After(ttl)) = expiry.or(stack.default_expiry) else { return Ok(()) };
            let ttl = stack.max_ttl.map_or(ttl, |max| max.min(ttl));
            let low = Duration::try_from_secs_f64(ttl.as_secs_f64() * (1.0 - share)).unwrap_or(ttl);
            // A front tier answers most reads, so the TTL checks must not flood the shared store
            // either.
            let is_shared = kv.record_place().await?.is_some_and(|place| place.is_shared);
            if is_shared {
                refreshes.pause(&key, PAUSE);
            }
            let Some(left) = kv.remaining(&key).await?.and_then(|it| it.left()) else {
                return Ok(());
            };
            if left > low {
                if is_shared {
                    refreshes.pause(&key, left - low);
                }
                return Ok(());
            }
            refreshes.pause(&key, PAUSE);
            // A loader whose hit started this refresh does not wait for the refresh.
            if let Err(error) = cycles::run_as(Vec::new(), refresh(low)).await {
                tracing::warn!(%error, "a refresh failed");
            }
            let spare = kv.left_above(&key, low).await?;
            refreshes.pause(&key, if spare.is_some() { Duration::ZERO } else { PAUSE });
            Ok::<_, Error>(())
        }));
        Ok(())
    }
}
