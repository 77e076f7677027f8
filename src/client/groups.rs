//! Listing and deleting the groups of subscribers.

use super::{Call, Kv};
use crate::protocol::{GroupInfo, Key, Op, Response, Subscription};

impl Kv {
    /// Lists the groups of subscribers, including those of keyspaces. Each comes with the number of
    /// events that it has yet to acknowledge.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Events, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let layer = TtlLayer::new(Duration::from_secs(60)).events(Events::on_startup());
    /// # let kv = Kv::new(layer.layer(Memory::new()));
    /// let events = kv.expirations().group("worker").await?;
    /// let groups = kv.groups().await?;
    /// assert_eq!((groups[0].name.as_str(), groups[0].backlog), ("worker", 0));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn groups(&self) -> Call<'_, Vec<GroupInfo>> {
        self.groups_under(Key::default())
    }

    /// Removes a group, so that the log keeps no more events for it. The result says whether the group
    /// existed. Remove a keyspace's group through that keyspace.
    ///
    /// End the group's members first. A member that is still reading makes the group anew, and gets
    /// [`Error::EventsLost`](crate::Error::EventsLost).
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Events, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let layer = TtlLayer::new(Duration::from_secs(60)).events(Events::on_startup());
    /// # let kv = Kv::new(layer.layer(Memory::new()));
    /// drop(kv.expirations().group("old-worker").await?);
    /// assert!(kv.delete_group("old-worker").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors).
    pub fn delete_group(&self, name: impl Into<String>) -> Call<'_, bool> {
        self.delete_group_under(Key::default(), name.into())
    }

    pub(super) fn groups_under(&self, prefix: Key) -> Call<'_, Vec<GroupInfo>> {
        Call::new(self, Op::Groups { prefix }, |answer| match answer {
            Response::Groups(groups) => Ok(groups),
            other => Err(other.unexpected()),
        })
    }

    pub(super) fn delete_group_under(&self, prefix: Key, name: String) -> Call<'_, bool> {
        let group = Subscription { prefix, group: Some(name), ..Subscription::default() };
        Call::new(self, Op::DeleteGroup(Box::new(group)), Response::into_committed)
    }
}
