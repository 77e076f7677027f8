mod change;
mod conditions;
mod event;
mod json;
mod keyspaced;
mod load;
mod load_many;
mod many;
mod reads;
mod set;
mod settings;
mod subscribe;
mod transfer;
mod update;

use std::{fmt, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};

use self::json::decode;
pub use self::{
    change::TypedChange, event::ExpiredEntry, keyspaced::Keyspaced, load::TypedLoad,
    load_many::TypedLoadMany, set::TypedSet, settings::KeyspaceSettings, update::TypedUpdate,
};
use super::Kv;
use crate::protocol::{Error, Expiry, Key, Remaining};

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

    /// The expiry that `value` asks for, and the fallback for a `Keep` that finds no live value.
    fn expiries(&self, value: &T) -> (Option<Expiry>, Option<Expiry>) {
        let all = [(self.ttl_of)(value), self.type_ttl, self.configured_ttl].into_iter().flatten();
        (all.clone().next(), all.clone().find(|&expiry| expiry != Expiry::Keep))
    }

    fn key(&self, id: impl AsRef<str>) -> Key {
        Key::joined(self.prefix.as_bytes(), id.as_ref().as_bytes())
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
