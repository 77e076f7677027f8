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
/// A write's expiry is the first of: the call's, [the value's](Keyspaced::ttl),
/// [the type's](Keyspaced::TTL), [the settings'](Self::settings), the layer's default. A value that
/// does not decode gives [`Error::Decode`], and stays where it is, unless
/// [`get_or_load`](Self::get_or_load) replaces it. A value that would not read back as it was
/// written, such as a NaN, is refused with [`Error::Encode`].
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
    /// The keyspace of `T`.
    pub fn keyspace<T: Keyspaced>(&self) -> Result<Keyspace<T>, Error> {
        Ok(Keyspace {
            ttl_of: T::ttl,
            type_ttl: T::TTL,
            on_load: T::ON_LOAD,
            ..self.keyspace_named(T::KEYSPACE)?
        })
    }

    /// A keyspace of any serde type. It does not look at [`Keyspaced`].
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
    #[must_use]
    pub fn settings(self, settings: KeyspaceSettings) -> Self {
        Self { configured_ttl: settings.expiry, ..self }
    }

    /// The keyspace's name.
    pub fn name(&self) -> &str {
        &self.prefix[..self.prefix.len() - 1]
    }

    /// As [`Kv::get`].
    pub async fn get(&self, id: impl AsRef<str>) -> Result<Option<T>, Error> {
        self.get_key(&self.key(id)).await
    }

    async fn get_key(&self, key: &Key) -> Result<Option<T>, Error> {
        if self.on_load.is_some() {
            return Ok(self.load(key, true).await?.map(|(_, value)| value));
        }
        Get::new(&self.kv, key.clone()).await?.map(|bytes| decode(self.name(), &bytes)).transpose()
    }

    /// As [`Kv::require`].
    pub async fn require(&self, id: impl AsRef<str>) -> Result<T, Error> {
        let id = id.as_ref();
        self.get(id).await?.ok_or_else(|| Error::KeyNotFound { key: self.key(id) })
    }

    /// As [`Kv::take`].
    pub async fn take(&self, id: impl AsRef<str>) -> Result<Option<T>, Error> {
        let key = self.key(id);
        // It is decoded first, since one that does not decode must stay.
        while let Some((bytes, value)) = self.load(&key, false).await? {
            let delete = Op::Delete { key: key.clone(), guard: Guard::equals(bytes) };
            if Call::new(&self.kv, delete, Response::into_committed).await? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    /// As [`Kv::has`].
    pub fn has(&self, id: impl AsRef<str>) -> Call<'_, bool> {
        self.kv.has(self.key(id))
    }

    /// As [`Kv::copy`].
    pub async fn copy(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<(), Error> {
        self.kv.copy(self.key(from), self.key(to)).await
    }

    /// As [`Kv::rename`].
    pub async fn rename(&self, from: impl AsRef<str>, to: impl AsRef<str>) -> Result<(), Error> {
        self.kv.rename(self.key(from), self.key(to)).await
    }

    /// As [`Kv::ttl`].
    pub fn ttl(&self, id: impl AsRef<str>) -> Call<'_, Option<Remaining>> {
        self.kv.ttl(self.key(id))
    }

    /// As [`Kv::expirations`], for this keyspace alone. Its groups are its own.
    pub fn expirations(&self) -> Subscribe<'_, ExpiredEntry<T>>
    where
        T: 'static,
    {
        let typed = |events: Response| {
            Ok(Expirations::new(events.into_events()?.map_ok(ExpiredEntry::new)))
        };
        Subscribe::new(&self.kv, self.key(""), typed)
    }

    /// As [`Kv::groups`], for this keyspace's groups alone.
    pub fn groups(&self) -> Call<'_, Vec<GroupInfo>> {
        self.kv.groups_under(self.key(""))
    }

    /// As [`Kv::delete_group`], for a group of this keyspace.
    pub fn delete_group(&self, name: impl Into<String>) -> Call<'_, bool> {
        self.kv.delete_group_under(self.key(""), name.into())
    }

    /// The expiry that `value` asks for, and the one for a value that has nothing to keep.
    fn expiries(&self, value: &T) -> (Option<Expiry>, Option<Expiry>) {
        let all = [(self.ttl_of)(value), self.type_ttl, self.configured_ttl].into_iter().flatten();
        (all.clone().next(), all.clone().find(|&expiry| expiry != Expiry::Keep))
    }

    fn key(&self, id: impl AsRef<str>) -> Key {
        Key::joined(self.prefix.as_bytes(), id.as_ref().as_bytes())
    }

    /// The value as the authority has it, as bytes and decoded.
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
