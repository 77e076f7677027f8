//! Finding and removing values by tag.

use std::future::ready;

use futures_util::{TryFutureExt, TryStreamExt};

use super::{Call, Keys, Kv};
use crate::protocol::{Error, Guard, Key, Op, Response};

const DELETES_IN_FLIGHT: usize = 256;
/// How often `delete_tagged` lists the tag at most, so that it ends while others keep writing.
const MAX_ROUNDS: usize = 8;

impl Kv {
    /// Lists the keys of the live values that carry `tag`, in any order. The cost grows with the keys
    /// that are found, not with the size of the store.
    ///
    /// Tags belong to the value. `expire`, `copy`, `rename`, `increment` and `update` keep them. A new
    /// value has only the tags of its own write.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// use futures_util::TryStreamExt;
    ///
    /// kv.set("seat:14C", "held").tag("ada").await?;
    /// let seats: Vec<_> = kv.tagged("ada").await?.try_collect().await?;
    /// assert_eq!(seats, ["seat:14C"]);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::TooLarge`] for a tag of over 1 KiB.
    /// - The [common errors](crate::Kv#common-errors).
    pub fn tagged(&self, tag: impl AsRef<[u8]>) -> Call<'_, Keys> {
        Call::new(self, Op::Tagged { tag: Key::new(tag) }, |keys| keys.into_listing().map(Keys))
    }

    /// Removes every value whose write with `tag` was acknowledged before this call began, and gives
    /// the count. A running load with that tag does not store its value. On a shared store, that rule
    /// covers the loads of every instance.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
    /// kv.set("seat:14C", "held").tag("ada").await?;
    /// assert_eq!(kv.delete_tagged("ada").await?, 1);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// The errors of [`tagged`](Self::tagged). Some values may be gone by then, so call it again.
    pub async fn delete_tagged(&self, tag: impl AsRef<[u8]>) -> Result<u64, Error> {
        self.delete_tagged_under(Key::default(), Key::new(tag)).await
    }

    /// Removes only the values whose key starts with `prefix`.
    pub(super) async fn delete_tagged_under(&self, prefix: Key, tag: Key) -> Result<u64, Error> {
        self.wait_for_loads(self.flights().overrule_tagged(&prefix, &tag)).await?;
        // The record of a load carries its tags, and removing it overrules that load.
        let records = self.record_place().await?.map(|place| place.under(&prefix));
        let is_ours = |key: &Key| match &records {
            _ if !key.is_reserved() => key.starts_with(&prefix),
            records => records.as_ref().is_some_and(|records| key.starts_with(records)),
        };
        let mut total = 0;
        // A round can miss a value that is renamed or loaded meanwhile. So the rounds go on until
        // every listed key was still there to delete.
        for round in 0..MAX_ROUNDS {
            let Keys(listing) = self.tagged(&tag).await?;
            let keys = listing.map_ok(|listed| listed.key).try_filter(|key| ready(is_ours(key)));
            let deletes = keys.map_ok(|key| {
                let is_value = !key.is_reserved();
                let delete = Op::Delete { key, guard: Guard::Tagged(Box::new(tag.clone())) };
                Call::new(self, delete, Response::into_committed).map_ok(move |it| (it, is_value))
            });
            let (mut deletes, mut missed) =
                (deletes.try_buffer_unordered(DELETES_IN_FLIGHT), false);
            while let Some((deleted, is_value)) = deletes.try_next().await? {
                total += u64::from(deleted && is_value);
                missed |= !deleted;
            }
            if round > 0 && !missed {
                break;
            }
        }
        Ok(total)
    }
}
