//! Changing a value with a function, without losing a concurrent change.

use std::{fmt, time::Duration};

use bytes::Bytes;
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tokio::time::{sleep, timeout};

use super::Kv;
use crate::protocol::{Error, Expiry, Guard, Key, Op, Remaining, Request};

/// How long an update waits for its turn. The update that has the turn may never be polled again.
const MAX_WAIT_FOR_TURN: Duration = Duration::from_secs(1);
/// After this many lost races an update backs off, since the other writers are in other instances.
const ATTEMPTS_BEFORE_BACKOFF: u32 = 4;

impl Kv {
    /// Calls `change` with the live value or `None`, stores the result, and gives what was stored.
    ///
    /// If another write comes in between, `change` runs again on the newer value, so no update is lost.
    /// `change` should therefore have no side effects. A live value keeps its deadline and its tags. A
    /// new value gets the call's [`ttl`](Update::ttl), or else the layer's default.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower::Layer;
    /// # use tower_ttl::{Kv, TtlLayer, store::Memory};
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(600)).layer(Memory::new()));
    /// kv.set("trail", "a").await?;
    /// let trail = kv.update("trail", |old| [&old.unwrap_or_default()[..], b"b"].concat()).await?;
    /// assert_eq!(trail, "ab");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`get`](Self::get) and [`set`](Self::set).
    pub fn update<F, V>(&self, key: impl AsRef<[u8]>, change: F) -> Update<'_, F>
    where
        F: FnMut(Option<Bytes>) -> V,
        V: Into<Bytes>,
    {
        Update { kv: self, key: Key::new(key), expiry: None, change }
    }

    /// `change` gives the bytes to store, the expiry to use if they are a new value, and the result.
    pub(super) async fn update_entry<R>(
        &self,
        key: Key,
        mut change: impl FnMut(Option<(Bytes, Remaining)>) -> Result<(Bytes, Option<Expiry>, R), Error>,
    ) -> Result<R, Error> {
        let (mut lost, mut _turn) = (0_u32, None);
        loop {
            let old = match self.entry(key.clone(), false).await? {
                Some((value, remaining)) => Some((value.read().await?, remaining)),
                None => None,
            };
            let guard = old.as_ref().map_or(Guard::Absent, |(old, _)| Guard::equals(old.clone()));
            let (value, expiry, result) = change(old)?;
            let expiry = if guard == Guard::Absent { expiry } else { Some(Expiry::Keep) };
            let set = Request::from(Op::Set { key: key.clone(), value: value.into(), guard });
            let mut set = expiry.into_iter().fold(set, Request::ttl);
            set.extensions.keep_labels();
            if self.send(set).await?.into_committed()? {
                return Ok(result);
            }
            lost = lost.saturating_add(1);
            if lost == 1 {
                // Without turns, each of n racing updates would run about n times.
                _turn = timeout(MAX_WAIT_FOR_TURN, self.update_turn(&key).lock()).await.ok();
            } else if let Some(doublings) = lost.checked_sub(ATTEMPTS_BEFORE_BACKOFF) {
                sleep(Duration::from_millis(fastrand::u64(..=1 << doublings.min(5)))).await;
            }
        }
    }
}

/// A [`Kv::update`], yet to be awaited.
#[must_use = "a call does nothing until it is awaited"]
pub struct Update<'a, F> {
    kv: &'a Kv,
    key: Key,
    expiry: Option<Expiry>,
    change: F,
}

impl<F> Update<'_, F> {
    /// Sets the expiry of a new value, in place of the layer's default.
    pub fn ttl(self, expiry: impl Into<Expiry>) -> Self {
        Self { expiry: Some(expiry.into()), ..self }
    }
}

impl<'a, F, V> IntoFuture for Update<'a, F>
where
    F: FnMut(Option<Bytes>) -> V + Send + 'a,
    V: Into<Bytes>,
{
    type Output = Result<Bytes, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { kv, key, expiry, mut change } = self;
        let change = move |old: Option<(Bytes, Remaining)>| {
            let new: Bytes = change(old.map(|(old, _)| old)).into();
            Ok((new.clone(), expiry, new))
        };
        kv.update_entry(key, change).boxed()
    }
}

impl<F> fmt::Debug for Update<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Update").finish_non_exhaustive()
    }
}
