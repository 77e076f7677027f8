//! Several writes that are all made, or none.

use std::{fmt, sync::Arc};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;

use super::{Kv, prepared::AtomicCall};
use crate::protocol::{Error, Op};

impl Kv {
    /// Starts a write of several keys that makes all its changes or none. The result says whether every
    /// condition held, and so whether the changes were made.
    ///
    /// The conditions are checked at one instant. An `expire` also needs its key to be live. A `delete`
    /// with no condition does not. On a Redis Cluster, the keys need the same `{tag}`. On a plain
    /// store, the write is atomic only within one service, and not through a crash.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower::Layer;
    /// # use tower_ttl::{Kv, TtlLayer, store::Memory};
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(600)).layer(Memory::new()));
    /// kv.set("{show7}14D", "bob").await?;
    /// let held = kv
    ///     .atomic()
    ///     .with(kv.set("{show7}14C", "ada").if_absent())
    ///     .with(kv.set("{show7}14D", "ada").if_absent())
    ///     .await?;
    /// assert!(!held && !kv.has("{show7}14C").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidCall`] for over 1,000 calls, two calls on one key, or a call of another `Kv`.
    /// - [`Error::TooLarge`] if the values add up to over 256 MiB.
    /// - [`Error::Unsupported`] if the store cannot write these keys at once.
    /// - The errors of each call.
    pub fn atomic(&self) -> Atomic<'_> {
        Atomic { kv: self, calls: Vec::new() }
    }
}

/// A [`Kv::atomic`], yet to be awaited.
#[must_use = "a call does nothing until it is awaited"]
pub struct Atomic<'a> {
    kv: &'a Kv,
    calls: Vec<AtomicCall<'a>>,
}

impl<'a> Atomic<'a> {
    /// Adds a `set`, a `delete` or an `expire` that has not been awaited, also a keyspace's.
    pub fn with(mut self, call: impl Into<AtomicCall<'a>>) -> Self {
        self.calls.push(call.into());
        self
    }

    /// Adds each of `calls`, as [`with`](Self::with) does.
    pub fn with_all(self, calls: impl IntoIterator<Item: Into<AtomicCall<'a>>>) -> Self {
        calls.into_iter().fold(self, Self::with)
    }
}

impl<'a> IntoFuture for Atomic<'a> {
    type Output = Result<bool, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { kv, calls } = self;
        async move {
            if !calls.iter().all(|call| Arc::ptr_eq(&call.kv.0, &kv.0)) {
                return Err(Error::invalid_call("an `atomic` has a call of another `Kv`"));
            }
            if calls.is_empty() {
                return Ok(true);
            }
            kv.send_prepared(calls, |requests| Some(Op::Atomic(requests).into())).await
        }
        .boxed()
    }
}

impl fmt::Debug for Atomic<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Atomic").field("calls", &self.calls.len()).finish_non_exhaustive()
    }
}
