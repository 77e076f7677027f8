//! A keyspace's calls on several of its values.

use std::future::ready;

use futures_core::Stream;
use futures_util::{TryStreamExt, future::try_join_all};
use serde::{Serialize, de::DeserializeOwned};

use super::{Keyspace, json::decode};
use crate::{
    client::{Call, Keys},
    protocol::{Error, Key},
};

impl<T: Serialize + DeserializeOwned> Keyspace<T> {
    /// As [`Kv::get_many`](crate::Kv::get_many).
    ///
    /// # Errors
    ///
    /// [`Error::Decode`] if any of the values does not decode.
    pub async fn get_many(
        &self,
        ids: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<Vec<Option<T>>, Error> {
        let keys: Vec<Key> = ids.into_iter().map(|id| self.key(id)).collect();
        if self.on_load.is_some() {
            return try_join_all(keys.iter().map(|key| self.get_key(key))).await;
        }
        let found = self.kv.get_keys(keys).await?.into_iter();
        found.map(|json| json.map(|json| decode(self.name(), &json)).transpose()).collect()
    }

    /// The ids of the live values that start with `prefix`, in any order.
    pub async fn keys(
        &self,
        prefix: impl AsRef<str>,
    ) -> Result<impl Stream<Item = Result<String, Error>> + Send + Unpin + 'static, Error> {
        Ok(own_ids(self.key(""), self.kv.keys(self.key(prefix)).await?))
    }

    /// The ids of the live values that carry `tag`, in any order. Tags are shared by all keyspaces,
    /// so [`Kv::tagged`](crate::Kv::tagged) finds these values too.
    pub async fn tagged(
        &self,
        tag: impl AsRef<[u8]>,
    ) -> Result<impl Stream<Item = Result<String, Error>> + Send + Unpin + 'static, Error> {
        Ok(own_ids(self.key(""), self.kv.tagged(tag).await?))
    }

    /// As [`Kv::delete_tagged`](crate::Kv::delete_tagged), for this keyspace's values alone.
    pub async fn delete_tagged(&self, tag: impl AsRef<[u8]>) -> Result<u64, Error> {
        self.kv.delete_tagged_under(self.key(""), Key::new(tag)).await
    }

    /// Removes every value of this keyspace.
    pub fn clear(&self) -> Call<'_, ()> {
        self.kv.clear_prefix(self.key(""))
    }
}

fn own_ids(prefix: Key, keys: Keys) -> impl Stream<Item = Result<String, Error>> + Send + Unpin {
    keys.try_filter_map(move |key| {
        ready(Ok(key.strip_prefix(prefix.as_bytes()).map(|id| String::from_utf8_lossy(id).into())))
    })
}
