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

/// A handle on a store and the layers around it. Clones are cheap, and share the store.
///
/// Every call treats an expired value as a missing one. A store's failure is always an error, never a
/// miss. The [manual](crate::manual::semantics) has the rules.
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
///
/// | To | Call |
/// |---|---|
/// | read | [`get`](Self::get), [`require`](Self::require), [`has`](Self::has), [`ttl`](Self::ttl), [`get_with_ttl`](Self::get_with_ttl), [`get_many`](Self::get_many) |
/// | write | [`set`](Self::set), [`delete`](Self::delete), [`take`](Self::take), [`expire`](Self::expire), [`copy`](Self::copy), [`rename`](Self::rename) |
/// | change shared state | [`increment`](Self::increment), [`update`](Self::update), [`atomic`](Self::atomic), [`lease`](Self::lease) |
/// | move large values | [`set_stream`](Self::set_stream), [`stream`](Self::stream), [`stream_with_ttl`](Self::stream_with_ttl) |
/// | find or remove many keys | [`keys`](Self::keys), [`tagged`](Self::tagged), [`delete_tagged`](Self::delete_tagged), [`clear`](Self::clear) |
/// | cache a source | [`get_or_load`](Self::get_or_load), [`get_many_or_load`](Self::get_many_or_load) |
/// | store typed values | [`keyspace`](Self::keyspace), [`keyspace_named`](Self::keyspace_named) |
/// | hear of expiries | [`expirations`](Self::expirations), [`groups`](Self::groups), [`delete_group`](Self::delete_group) |
/// | run the store | [`close`](Self::close), [`sweep`](Self::sweep) |
///
/// # Common errors
///
/// Any call that reaches the store can give these errors. Each method lists its own errors too.
///
/// | Error | Cause | Has a write taken effect? |
/// |---|---|---|
/// | [`TooLarge`](crate::Error::TooLarge) | A key has over 16 KiB. | no |
/// | [`Unavailable`](crate::Error::Unavailable) | The store cannot be reached. | no |
/// | [`Busy`](crate::Error::Busy) | Other writes have held the key for too long. | no |
/// | [`Overloaded`](crate::Error::Overloaded) | A `LoadShed` has refused the call. | no |
/// | [`Closed`](crate::Error::Closed) | The store was closed. | no |
/// | [`Unsupported`](crate::Error::Unsupported) | The store cannot do this. With no [`TtlLayer`](crate::TtlLayer), `Kv` refuses a TTL or a condition that nothing would enforce. | no |
/// | [`Damaged`](crate::Error::Damaged) | The stored data cannot be read. | no |
/// | [`Timeout`](crate::Error::Timeout) | A `Timeout` layer has ended the call. | perhaps |
/// | [`OutcomeUnknown`](crate::Error::OutcomeUnknown) | The reply to a write was lost. | perhaps |
/// | [`Partial`](crate::Error::Partial) | A write failed on some targets of a `Fanout`. | if the last target took it |
/// | [`Store`](crate::Error::Store) | The store failed in another way. | perhaps |
#[derive(Clone)]
pub struct Kv(pub(super) Arc<Stack<dyn Dispatch>>);

impl Kv {
    /// Wraps a store, or a stack of layers around a store.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Kv, TtlLayer, store::Memory}};
    /// let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// ```
    pub fn new(service: impl Store) -> Self {
        Self(Arc::new(Stack::new(service)))
    }

    /// Stores a value. It gets the layer's default expiry, unless you call [`ttl`](Set::ttl). [`Set`]
    /// also has conditions and tags.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// let won = kv.set("seat:14C", "ada").ttl(Duration::from_secs(600)).if_absent().await?;
    /// assert!(won);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::TooLarge`] for a value of over 256 MiB, or a tag of over 1 KiB.
    /// - [`Error::InvalidCall`] for over 32 tags.
    /// - [`Error::InvalidTtl`] if the [`vars`](Set::vars) hold a bad TTL.
    /// - [`Error::Full`] if the store has no room.
    /// - The [common errors](crate::Kv#common-errors).
    #[inline]
    pub fn set(&self, key: impl AsRef<[u8]>, value: impl Into<Bytes>) -> Set<'_> {
        Set(Call::new(self, Request::set(&key, value.into()), written))
    }

    /// Gives the live value, or `None`. The read renews an idle value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// assert_eq!(kv.get("greeting").await?.unwrap(), "hello");
    /// assert_eq!(kv.get("farewell").await?, None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::TooLarge`] if the value is a stream of over 256 MiB. Read it with
    ///   [`stream`](Self::stream).
    /// - The [common errors](crate::Kv#common-errors).
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Get<'_> {
        Get::new(self, Key::new(key))
    }

    /// Gives the live value, and treats a miss as an error. In an axum handler, that error becomes a
    /// 404.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// assert!(matches!(kv.require("farewell").await, Err(Error::KeyNotFound { .. })));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::KeyNotFound`] if there is no live value.
    /// - The errors of [`get`](Self::get).
    pub async fn require(&self, key: impl AsRef<[u8]>) -> Result<Bytes, Error> {
        let mut get = self.get(key);
        (&mut get).await?.ok_or(Error::KeyNotFound { key: get.key })
    }

    /// Removes the live value and gives it. If several callers race, exactly one gets the value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("token", "ada").await?;
    /// assert_eq!(kv.take("token").await?.unwrap(), "ada");
    /// assert_eq!(kv.take("token").await?, None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`get`](Self::get). After an error that leaves the outcome open, the value may be
    /// gone.
    pub async fn take(&self, key: impl AsRef<[u8]>) -> Result<Option<Bytes>, Error> {
        read_value(self.dispatch(Op::Take { key: Key::new(key) }.into())).await
    }

    /// Gives whether the key has a live value. This call does not renew an idle value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// assert!(kv.has("greeting").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn has(&self, key: impl AsRef<[u8]>) -> Call<'_, bool> {
        Call::new(self, Op::Has { key: Key::new(key) }, |answer| match answer {
            Response::Present => Ok(true),
            other => Ok(other.into_value()?.is_some()),
        })
    }

    /// Removes a value, and gives whether a live value was there.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("seat:14C", "ada").await?;
    /// assert!(!kv.delete("seat:14C").if_equals("bob").await?);
    /// assert!(kv.delete("seat:14C").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Change<'_> {
        Change(Call::new(self, Request::delete(&key), Response::into_committed))
    }

    /// Copies a value with its deadline and its tags, and replaces any value under `to`.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("draft", "hello").await?;
    /// kv.copy("draft", "backup").await?;
    /// assert_eq!(kv.require("backup").await?, "hello");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::KeyNotFound`] if `from` has no live value. `to` then stays as it is.
    /// - [`Error::Full`] if the store has no room.
    /// - The [common errors](crate::Kv#common-errors).
    pub async fn copy(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<(), Error> {
        let (from, to) = (Key::new(from), Key::new(to));
        self.transfer(from.clone(), Op::Copy { from, to }).await
    }

    /// Moves a value with its deadline and its tags, and replaces any value under `to`.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("draft", "hello").await?;
    /// kv.rename("draft", "final").await?;
    /// assert!(kv.has("final").await? && !kv.has("draft").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::KeyNotFound`] if `from` has no live value. `to` then stays as it is.
    /// - [`Error::Full`] if the store has no room for both keys.
    /// - The [common errors](crate::Kv#common-errors).
    pub async fn rename(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<(), Error> {
        let (from, to) = (Key::new(from), Key::new(to));
        self.transfer(from.clone(), Op::Move { from, to }).await
    }

    /// Gives how long the live value has left, or `None` if there is no live value. This call does not
    /// renew an idle value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("code", "4711").ttl(Duration::from_secs(10)).await?;
    /// let left = kv.ttl("code").await?.unwrap().left();
    /// assert!(left.is_some_and(|left| left <= Duration::from_secs(10)));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Call<'_, Option<Remaining>> {
        Call::new(self, Op::Ttl { key: Key::new(key) }, |answer| match answer {
            Response::Remaining(remaining) => Ok(Some(remaining)),
            Response::Missing => Ok(None),
            other => Err(other.unexpected()),
        })
    }

    /// Gives the live value a new expiry. The result says whether there was a live value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Expiry, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("seat:14C", "ada").await?;
    /// assert!(kv.expire("seat:14C", Expiry::Never).await?);
    /// assert_eq!(kv.ttl("seat:14C").await?.unwrap().left(), None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Full`] if the store has no room.
    /// - The [common errors](crate::Kv#common-errors).
    pub fn expire(&self, key: impl AsRef<[u8]>, expiry: impl Into<Expiry>) -> Change<'_> {
        let expire = Request::from(Op::Expire { key: Key::new(key), guard: Guard::Always });
        Change(Call::new(self, expire.ttl(expiry), Response::into_committed))
    }

    /// Stores a stream of chunks as one value. If the stream fails or the call is dropped, the old
    /// value stays.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// let chunks = ["hel", "lo"].map(|chunk| Ok::<_, std::io::Error>(chunk.into()));
    /// kv.set_stream("file", futures_util::stream::iter(chunks)).await?;
    /// assert_eq!(kv.require("file").await?, "hello");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Body`] if `body` gives an error.
    /// - [`Error::InvalidContentType`] for a malformed [`content_type`](SetStream::content_type).
    /// - [`Error::TooLarge`] past the layer's [`max_stream_len`](crate::TtlLayer::max_stream_len). On a
    ///   store that keeps no streams, the limit is 256 MiB.
    /// - [`Error::InvalidTtl`] if the [`vars`](Set::vars) hold a bad TTL.
    /// - [`Error::Full`] if the store has no room.
    /// - The [common errors](crate::Kv#common-errors).
    pub fn set_stream<S, E>(&self, key: impl AsRef<[u8]>, body: S) -> SetStream<'_>
    where
        S: Stream<Item = Result<Bytes, E>> + Send + 'static,
        E: Into<BoxError> + 'static,
    {
        let upload = Op::Upload { key: Key::new(key), body: ByteStream::new(body) };
        SetStream(Call::new(self, upload, written))
    }

    /// Gives the live value as a stream of chunks, or `None`. A download that began in time finishes,
    /// even after the deadline. Add a [`range`](Call::range) to read a part of it.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// use futures_util::TryStreamExt;
    ///
    /// kv.set("file", "hello").await?;
    /// let chunks: Vec<_> = kv.stream("file").await?.unwrap().try_collect().await?;
    /// assert_eq!(chunks.concat(), b"hello");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors), from the call or from the stream. A download that
    /// fails ends with an error, so a short body never looks whole.
    pub fn stream(&self, key: impl AsRef<[u8]>) -> Call<'_, Option<ByteStream>> {
        Call::new(self, Request::get(&key), |found| Ok(found.into_value()?.map(Value::into_stream)))
    }

    /// Lists the live keys that start with `prefix`, in any order.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// use futures_util::TryStreamExt;
    ///
    /// kv.set("seat:14C", "ada").await?;
    /// let seats: Vec<_> = kv.keys("seat:").await?.try_collect().await?;
    /// assert_eq!(seats, ["seat:14C"]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Unsupported`] if the store cannot list its keys.
    /// - The [common errors](crate::Kv#common-errors), from the call or from the stream.
    pub fn keys(&self, prefix: impl AsRef<[u8]>) -> Call<'_, Keys> {
        Call::new(self, Op::Keys { prefix: Key::new(prefix) }, |keys| keys.into_listing().map(Keys))
    }

    /// Removes every key. The removal is not atomic, so a write that overlaps it may stay.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// kv.clear().await?;
    /// assert!(!kv.has("greeting").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Unsupported`] if the store can neither clear nor list its keys.
    /// - The [common errors](crate::Kv#common-errors). Some keys may be gone by then, so call it again.
    pub fn clear(&self) -> Call<'_, ()> {
        self.clear_prefix(Key::default())
    }

    pub(super) fn clear_prefix(&self, prefix: Key) -> Call<'_, ()> {
        Call::new(self, Op::Clear { prefix }, written)
    }

    /// Subscribes to the events that entries make when they expire. Turn events on with
    /// [`TtlLayer::events`](crate::TtlLayer::events). The [manual](crate::manual::events) has the
    /// rules.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Events, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let layer = TtlLayer::new(Duration::from_secs(60)).events(Events::on_startup());
    /// # let kv = Kv::new(layer.layer(Memory::new()));
    /// use futures_util::StreamExt;
    ///
    /// let mut events = kv.expirations().group("release-seats").await?;
    /// kv.set("seat:14C", "ada").ttl(Duration::from_millis(20)).await?;
    /// let event = events.next().await.unwrap()?;
    /// assert_eq!(event.key(), "seat:14C");
    /// event.ack().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::EventsOff`] if events are off.
    /// - [`Error::EventsLost`] from the stream, if the subscriber has missed events. The stream goes
    ///   on.
    /// - The [common errors](crate::Kv#common-errors).
    pub fn expirations(&self) -> Subscribe<'_> {
        Subscribe::new(self, Key::default(), Response::into_events)
    }

    /// Reclaims every expired entry now, and gives how many there were. The sweeper does this work in
    /// the background, so only tests need this call.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("greeting", "hello").await?;
    /// assert_eq!(kv.sweep().await?, 0);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn sweep(&self) -> Call<'_, u64> {
        Call::new(self, Op::Sweep, Response::into_swept)
    }

    /// Ends the sweeper and closes the store, for every clone. Behind a `TtlLayer`, later calls fail
    /// with [`Error::Closed`].
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.close().await?;
    /// assert!(matches!(kv.get("greeting").await, Err(Error::Closed)));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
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
