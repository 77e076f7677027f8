//! Asking a store whether it serves, and how large it is.

use super::Kv;
use crate::protocol::{Error, Op, Request, Response, Stats};

/// The key that is read from a store which has no ping of its own. It is never written.
const PROBE_KEY: &str = "tower-ttl.ping";

impl Kv {
    /// Checks that the store can serve, for a readiness probe. It changes nothing.
    ///
    /// No front tier answers a ping: it reaches the last target of a
    /// [`Fanout`](crate::store::Fanout), and every primary of a Redis Cluster.
    ///
    /// ```
    /// use axum::{extract::State, http::StatusCode};
    /// use tower_ttl::Kv;
    ///
    /// async fn ready(kv: State<Kv>) -> StatusCode {
    ///     kv.ping().await.map_or(StatusCode::SERVICE_UNAVAILABLE, |()| StatusCode::OK)
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors), as a read would give them.
    pub async fn ping(&self) -> Result<(), Error> {
        match self.send(Op::Ping.into()).await {
            Ok(Response::Done) => Ok(()),
            Ok(Response::Unsupported) | Err(Error::Unsupported { .. }) => {
                let mut probe = Request::get(PROBE_KEY);
                probe.extensions.bypass_copies();
                // A probe must not count as a miss.
                probe.extensions.mark_observed();
                self.send(probe).await?.into_value().map(drop)
            }
            other => Err(other?.unexpected()),
        }
    }

    /// Gives what the store knows of its size. A figure that would need a scan is `None`.
    ///
    /// ```
    /// use tower_ttl::{Kv, store::Memory};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// let kv = Kv::new(Memory::new());
    /// kv.set("token", "ada").await?;
    /// assert_eq!(kv.stats().await?.entries, Some(1));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub async fn stats(&self) -> Result<Stats, Error> {
        Response::read_stats(self.send(Op::Stats.into()).await)
    }
}
