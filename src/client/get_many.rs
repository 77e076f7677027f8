use bytes::Bytes;

use super::Kv;
use crate::protocol::{Error, Key, Op, Response};

impl Kv {
    /// Gives the live value or `None` for each key, in order. The keys need not be read at one instant.
    /// The read renews idle values. On Redis, the keys are read in batches.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower::Layer;
    /// # use tower_ttl::{Kv, TtlLayer, store::Memory};
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(600)).layer(Memory::new()));
    /// kv.set("b", "two").await?;
    /// assert_eq!(kv.get_many(["a", "b"]).await?, [None, Some("two".into())]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The first error that a [`get`](Self::get) of one of the keys would give.
    pub fn get_many<K: IntoIterator<Item: AsRef<[u8]>>>(
        &self,
        keys: K,
    ) -> impl Future<Output = Result<Vec<Option<Bytes>>, Error>> + Send + use<'_, K> {
        self.get_keys(keys.into_iter().map(Key::new).collect())
    }

    pub(super) async fn get_keys(&self, keys: Vec<Key>) -> Result<Vec<Option<Bytes>>, Error> {
        let count = keys.len();
        let values = match self.send(Op::GetMany { keys }.into()).await? {
            Response::Values(values) if values.len() == count => values,
            other => return Err(other.unexpected()),
        };
        let mut found = Vec::with_capacity(count);
        for value in values {
            found.push(match value {
                Some(value) => Some(value.read().await?),
                None => None,
            });
        }
        Ok(found)
    }
}
