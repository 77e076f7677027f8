//! A keyspace's subscriptions and groups.

use futures_util::TryStreamExt;
use serde::{Serialize, de::DeserializeOwned};

use super::{ExpiredEntry, Keyspace};
use crate::{
    client::{Call, Subscribe},
    protocol::{Expirations, GroupInfo, Response},
};

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Subscribes to the expiry events of this keyspace. Each keyspace has its own groups.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Events, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let layer = TtlLayer::new(Duration::from_secs(60)).events(Events::on_startup());
    /// # let kv = Kv::new(layer.layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// use futures_util::StreamExt;
    ///
    /// let mut events = scores.expirations().await?;
    /// scores.set("ada", &7).ttl(Duration::from_millis(20)).await?;
    /// let event = events.next().await.unwrap()?;
    /// assert_eq!((&*event.id(), event.value()?), ("ada", Some(7)));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::expirations`](crate::Kv::expirations).
    pub fn expirations(&self) -> Subscribe<'_, ExpiredEntry<T>>
    where
        T: 'static,
    {
        let typed = |events: Response| {
            Ok(Expirations::new(events.into_events()?.map_ok(ExpiredEntry::new)))
        };
        Subscribe::new(&self.kv, self.key(""), typed)
    }

    /// Lists this keyspace's groups, each with the number of events that it has yet to acknowledge.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Events, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let layer = TtlLayer::new(Duration::from_secs(60)).events(Events::on_startup());
    /// # let kv = Kv::new(layer.layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// let events = scores.expirations().group("worker").await?;
    /// assert_eq!(scores.groups().await?[0].name, "worker");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::groups`](crate::Kv::groups).
    pub fn groups(&self) -> Call<'_, Vec<GroupInfo>> {
        self.kv.groups_under(self.key(""))
    }

    /// Removes a group of this keyspace, and gives whether it existed. End the group's members first.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Events, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let layer = TtlLayer::new(Duration::from_secs(60)).events(Events::on_startup());
    /// # let kv = Kv::new(layer.layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// drop(scores.expirations().group("old-worker").await?);
    /// assert!(scores.delete_group("old-worker").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::delete_group`](crate::Kv::delete_group).
    pub fn delete_group(&self, name: impl Into<String>) -> Call<'_, bool> {
        self.kv.delete_group_under(self.key(""), name.into())
    }
}
