use std::{fmt, sync::Arc};

use bytes::Bytes;
use futures_core::Stream;
use tower::BoxError;

use super::{
    Call, Change, Get, Keys, Set, SetStream, Subscribe, dispatch::Dispatch, get::read_value,
    send::Stack,
};
use crate::protocol::{
    ByteStream, Error, Expiry, Guard, Key, Op, Remaining, Request, Response, Store, Value,
};

/// A handle on a store, whatever layers are around it. Clone it freely.
///
/// An expired value is exactly a missing one, to every call. A store's failure is always an error,
/// never a miss. Over a store with no [`TtlLayer`](crate::TtlLayer) it does what that store can,
/// and refuses a TTL or a condition that nothing would enforce.
///
/// ```
/// use std::time::Duration;
/// use tower::Layer;
/// use tower_ttl::{Kv, TtlLayer, store::Memory};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let kv = Kv::new(TtlLayer::new(Duration::from_secs(600)).layer(Memory::new()));
/// assert!(kv.set("seat:14C", "ada").if_absent().await?);
/// assert!(!kv.set("seat:14C", "bob").if_absent().await?);
/// assert_eq!(kv.take("seat:14C").await?.unwrap(), "ada");
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Kv(pub(super) Arc<Stack<dyn Dispatch>>);

impl Kv {
    /// Wraps a store, or a stack of layers around one.
    pub fn new(service: impl Store) -> Self {
        Self(Arc::new(Stack::new(service)))
    }

    /// Stores a value, with the layer's default expiry unless you set one.
    #[inline]
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl Into<Bytes>) -> Set<'_> {
        Set(Call::new(self, Request::set(&key, value.into()), written))
    }

    /// The live value. This renews an idle deadline.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Get<'_> {
        Get::new(self, Key::new(key))
    }

    /// The live value, or [`Error::KeyNotFound`].
    pub async fn require(&self, key: impl AsRef<[u8]>) -> Result<Bytes, Error> {
        let mut get = self.get(key);
        (&mut get).await?.ok_or(Error::KeyNotFound { key: get.key })
    }

    /// Removes the live value and gives it. Of racing callers, exactly one gets it.
    pub async fn take(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>, Error> {
        read_value(self.dispatch(Op::Take { key: Key::new(key) }.into())).await
    }

    /// Whether there is a live value.
    pub fn has(&self, key: impl AsRef<[u8]>) -> Call<'_, bool> {
        Call::new(self, Op::Has { key: Key::new(key) }, |answer| match answer {
            Response::Present => Ok(true),
            other => Ok(other.into_value()?.is_some()),
        })
    }

    /// Removes a value, and gives whether a live one was there.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Change<'_> {
        Change(Call::new(self, Request::delete(&key), Response::into_committed))
    }

    /// Copies a value with its deadline, or fails with [`Error::KeyNotFound`].
    pub async fn copy(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<(), Error> {
        let (from, to) = (Key::new(from), Key::new(to));
        self.transfer(from.clone(), Op::Copy { from, to }).await
    }

    /// Moves a value with its deadline, or fails with [`Error::KeyNotFound`].
    pub async fn rename(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<(), Error> {
        let (from, to) = (Key::new(from), Key::new(to));
        self.transfer(from.clone(), Op::Move { from, to }).await
    }

    /// How long the live value has left.
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Call<'_, Option<Remaining>> {
        Call::new(self, Op::Ttl { key: Key::new(key) }, |answer| match answer {
            Response::Remaining(remaining) => Ok(Some(remaining)),
            Response::Missing => Ok(None),
            other => Err(other.unexpected()),
        })
    }

    /// Gives the live value a new expiry, and gives whether there was one.
    pub fn expire(&self, key: impl AsRef<[u8]>, expiry: impl Into<Expiry>) -> Change<'_> {
        let expire = Request::from(Op::Expire { key: Key::new(key), guard: Guard::Always });
        Change(Call::new(self, expire.ttl(expiry), Response::into_committed))
    }

    /// Stores a stream. If it fails or is dropped, the old value stays.
    pub fn set_stream<S, E>(&self, key: impl AsRef<[u8]>, body: S) -> SetStream<'_>
    where
        S: Stream<Item = Result<Bytes, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let upload = Op::Upload { key: Key::new(key), body: ByteStream::new(body) };
        SetStream(Call::new(self, upload, written))
    }

    /// The live value as a stream, which may be read to its end after the deadline.
    pub fn stream(&self, key: impl AsRef<[u8]>) -> Call<'_, Option<ByteStream>> {
        Call::new(self, Request::get(&key), |found| Ok(found.into_value()?.map(Value::into_stream)))
    }

    /// The live keys that start with `prefix`, in any order.
    pub fn keys(&self, prefix: impl AsRef<[u8]>) -> Call<'_, Keys> {
        Call::new(self, Op::Keys { prefix: Key::new(prefix) }, |keys| keys.into_listing().map(Keys))
    }

    /// Removes every key.
    pub fn clear(&self) -> Call<'_, ()> {
        self.clear_prefix(Key::default())
    }

    pub(super) fn clear_prefix(&self, prefix: Key) -> Call<'_, ()> {
        Call::new(self, Op::Clear { prefix }, written)
    }

    /// Subscribes to the event that each entry makes when it expires. It needs
    /// [`TtlLayer::events`](crate::TtlLayer::events), and `docs/events.md` has the rules.
    pub fn expirations(&self) -> Subscribe<'_> {
        Subscribe::new(self, Key::default(), Response::into_events)
    }

    /// Reclaims all that is due now, and gives how many entries that was. The sweeper does this by
    /// itself, so only tests need it.
    pub fn sweep(&self) -> Call<'_, u64> {
        Call::new(self, Op::Sweep, Response::into_swept)
    }

    /// Ends the sweeper and closes the store, for every clone. Behind a `TtlLayer`, later calls
    /// fail with [`Error::Closed`].
    pub fn close(&self) -> Call<'_, ()> {
        Call::new(self, Op::Close, |_| Ok(()))
    }

    async fn transfer(&self, source: Key, op: Op) -> Result<(), Error> {
        let committed = Call::new(self, op, Response::into_committed).await?;
        committed.then_some(()).ok_or(Error::KeyNotFound { key: source })
    }
}

#[inline]
fn written(answer: Response) -> Result<(), Error> {
    answer.into_committed().map(drop)
}

impl fmt::Debug for Kv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kv").finish_non_exhaustive()
    }
}
