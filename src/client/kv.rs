use std::{fmt, sync::Arc};

use super::{dispatch::Dispatch, stack::Stack};
use crate::protocol::Store;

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
/// | run the store | [`ping`](Self::ping), [`stats`](Self::stats), [`close`](Self::close), [`sweep`](Self::sweep) |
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
/// | [`Overloaded`](crate::Error::Overloaded) | A `LoadShed` has refused the call, or the store's queue has long been full. | no |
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
}

impl fmt::Debug for Kv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kv").finish_non_exhaustive()
    }
}
