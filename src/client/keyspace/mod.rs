mod event;
mod json;
mod keyspaced;
mod load;
mod load_many;
mod many;
mod settings;
mod update;
mod writes;

use std::{fmt, sync::Arc};

use bytes::Bytes;
use futures_util::TryStreamExt;
use serde::{Serialize, de::DeserializeOwned};

use self::json::decode;
pub use self::{
    event::ExpiredEntry,
    keyspaced::Keyspaced,
    load::TypedLoad,
    load_many::TypedLoadMany,
    settings::KeyspaceSettings,
    update::TypedUpdate,
    writes::{TypedChange, TypedSet},
};
use super::{Call, Get, Kv, Subscribe};
use crate::protocol::{Error, Expirations, Expiry, GroupInfo, Guard, Key, Op, Remaining, Response};

/// A typed view of a [`Kv`]. Its values are JSON, under the keys `name:id`.
///
/// A write takes the first expiry that is given: the call's, [the value's](Keyspaced::ttl),
/// [the type's](Keyspaced::TTL), [the settings'](Self::settings), the layer's default. The
/// [manual](crate::manual::keyspaces) has the rules.
///
/// The examples of the methods use this keyspace:
///
/// ```
/// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
/// # #[tokio::main] async fn main() -> Result<(), Error> {
/// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
/// let scores = kv.keyspace_named::<u32>("score")?;
/// # Ok(()) }
/// ```
pub struct Keyspace<T> {
    kv: Kv,
    /// The name and a colon.
    prefix: Arc<str>,
    ttl_of: fn(&T) -> Option<Expiry>,
    type_ttl: Option<Expiry>,
    configured_ttl: Option<Expiry>,
    on_load: Option<fn(&mut T, Remaining)>,
}

impl Kv {
    /// Gives the keyspace of `T`, with the name and the expiry that `T` declares.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Cart(Vec<String>);
    ///
    /// impl tower_ttl::Keyspaced for Cart {
    ///     const KEYSPACE: &str = "cart";
    /// }
    ///
    /// kv.keyspace::<Cart>()?.set("ada", &Cart(vec!["tea".into()])).await?;
    /// assert_eq!(kv.require("cart:ada").await?, r#"["tea"]"#);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidSetting`] if the name is empty or holds a colon.
    pub fn keyspace<T: Keyspaced>(&self) -> Result<Keyspace<T>, Error> {
        Ok(Keyspace {
            ttl_of: T::ttl,
            type_ttl: T::TTL,
            on_load: T::ON_LOAD,
            ..self.keyspace_named(T::KEYSPACE)?
        })
    }

    /// Gives a keyspace of any serde type. This call ignores an implementation of [`Keyspaced`].
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert_eq!(kv.require("score:ada").await?, "7");
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidSetting`] if the name is empty or holds a colon.
    pub fn keyspace_named<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
    ) -> Result<Keyspace<T>, Error> {
        if name.is_empty() || name.contains(':') {
            return Err(Error::invalid_setting(format!(
                "the keyspace name {name:?} is empty or holds a colon, so it could overlap another"
            )));
        }
        let prefix = format!("{name}:").into();
        Ok(Keyspace {
            kv: self.clone(),
            prefix,
            ttl_of: |_| None,
            type_ttl: None,
            configured_ttl: None,
            on_load: None,
        })
    }
}

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// Applies settings, such as those from a config file.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// let settings = serde_json::from_str(r#"{ "ttl": "15m" }"#).unwrap();
    /// let scores = kv.keyspace_named::<u32>("score")?.settings(settings);
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn settings(self, settings: KeyspaceSettings) -> Self {
        Self { configured_ttl: settings.expiry, ..self }
    }

    /// Gives the keyspace's name.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// assert_eq!(scores.name(), "score");
    /// # Ok(()) }
    /// ```
    pub fn name(&self) -> &str {
        &self.prefix[..self.prefix.len() - 1]
    }

    /// Gives the live value, or `None`. The read renews an idle value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert_eq!(scores.get("ada").await?, Some(7));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] if the stored value is not a `T`. The value stays in the store.
    /// - The errors of [`Kv::get`].
    pub async fn get(&self, id: impl AsRef<str>) -> Result<Option<T>, Error> {
        self.get_key(&self.key(id)).await
    }

    async fn get_key(&self, key: &Key) -> Result<Option<T>, Error> {
        if self.on_load.is_some() {
            return Ok(self.load(key, true).await?.map(|(_, value)| value));
        }
        Get::new(&self.kv, key.clone()).await?.map(|bytes| decode(self.name(), &bytes)).transpose()
    }

    /// Gives the live value, and treats a miss as an error.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert_eq!(scores.require("ada").await?, 7);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::KeyNotFound`] if there is no live value.
    /// - [`Error::Decode`] if the stored value is not a `T`. The value stays in the store.
    /// - The errors of [`Kv::get`].
    pub async fn require(&self, id: impl AsRef<str>) -> Result<T, Error> {
        let id = id.as_ref();
        self.get(id).await?.ok_or_else(|| Error::KeyNotFound { key: self.key(id) })
    }

    /// Removes the live value and gives it. If several callers race, exactly one gets the value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert_eq!(scores.take("ada").await?, Some(7));
    /// assert_eq!(scores.take("ada").await?, None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::Decode`] if the stored value is not a `T`. The value stays in the store.
    /// - The errors of [`Kv::take`].
    pub async fn take(&self, id: impl AsRef<str>) -> Result<Option<T>, Error> {
        let key = self.key(id);
        // The value is decoded before it is deleted, since a value that does not decode must stay.
        while let Some((bytes, value)) = self.load(&key, false).await? {
            let delete = Op::Delete { key: key.clone(), guard: Guard::equals(bytes) };
            if Call::new(&self.kv, delete, Response::into_committed).await? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// Gives whether the id has a live value. This call neither decodes nor renews the value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// assert!(scores.has("ada").await?);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::has`].
    pub fn has(&self, id: impl AsRef<str>) -> Call<'_, bool> {
        self.kv.has(self.key(id))
    }

    /// Copies a value with its deadline and its tags, and replaces any value under `to`.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// scores.copy("ada", "best").await?;
    /// assert_eq!(scores.get("best").await?, Some(7));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::copy`].
    pub async fn copy(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<(), Error> {
        self.kv.copy(self.key(from), self.key(to)).await
    }

    /// Moves a value with its deadline and its tags, and replaces any value under `to`.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).await?;
    /// scores.rename("ada", "lovelace").await?;
    /// assert_eq!(scores.get("lovelace").await?, Some(7));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::rename`].
    pub async fn rename(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<(), Error> {
        self.kv.rename(self.key(from), self.key(to)).await
    }

    /// Gives how long the live value has left, or `None` if there is no live value.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Expiry, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// # let scores = kv.keyspace_named::<u32>("score")?;
    /// scores.set("ada", &7).ttl(Expiry::Never).await?;
    /// assert_eq!(scores.ttl("ada").await?.unwrap().left(), None);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`Kv::ttl`].
    pub fn ttl(&self, id: impl AsRef<str>) -> Call<'_, Option<Remaining>> {
        self.kv.ttl(self.key(id))
    }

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
    /// The errors of [`Kv::expirations`].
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
    /// The errors of [`Kv::groups`].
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
    /// The errors of [`Kv::delete_group`].
    pub fn delete_group(&self, name: impl Into<String>) -> Call<'_, bool> {
        self.kv.delete_group_under(self.key(""), name.into())
    }

    /// The expiry that `value` asks for, and the fallback for a `Keep` that finds no live value.
    fn expiries(&self, value: &T) -> (Option<Expiry>, Option<Expiry>) {
        let all = [(self.ttl_of)(value), self.type_ttl, self.configured_ttl].into_iter().flatten();
        (all.clone().next(), all.clone().find(|&expiry| expiry != Expiry::Keep))
    }

    fn key(&self, id: impl AsRef<str>) -> Key {
        Key::joined(self.prefix.as_bytes(), id.as_ref().as_bytes())
    }

    /// Reads the value past any front tier, and gives it as bytes and decoded.
    async fn load(&self, key: &Key, renew: bool) -> Result<Option<(Bytes, T)>, Error> {
        let Some((stored, remaining)) = self.kv.entry(key.clone(), renew).await? else {
            return Ok(None);
        };
        let bytes = stored.read().await?;
        let value = self.decode_loaded(&bytes, remaining)?;
        Ok(Some((bytes, value)))
    }

    fn decode_loaded(&self, json: &[u8], remaining: Remaining) -> Result<T, Error> {
        let mut value = decode(self.name(), json)?;
        if let Some(on_load) = self.on_load {
            on_load(&mut value, remaining);
        }
        Ok(value)
    }
}

impl<T> Clone for Keyspace<T> {
    fn clone(&self) -> Self {
        Self { kv: self.kv.clone(), prefix: Arc::clone(&self.prefix), ..*self }
    }
}

impl<T> fmt::Debug for Keyspace<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyspace").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}
