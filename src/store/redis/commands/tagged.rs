//! Listing the entries that carry a tag, from that tag's index in each bucket.

use std::{future::ready, sync::Arc};

use ahash::HashSet;
use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::{executor::Commands, script};
use crate::protocol::{Error, Key, Listing};

impl Commands {
    pub(crate) fn tagged(self: &Arc<Self>, tag: &Key) -> Listing {
        let buckets = (0..self.layout.buckets())
            .map(|bucket| Arc::clone(self).scan_index(bucket, tag.clone()));
        let keys = stream::select_all(buckets).map_ok(|page| stream::iter(page).map(Ok));
        // `ZSCAN` may give a member twice.
        let mut seen = HashSet::default();
        let keys = keys.try_flatten().try_filter(move |key: &Key| ready(seen.insert(key.clone())));
        Listing::new(keys.map_ok(Into::into))
    }

    /// A cursor means nothing to another server, so on a new connection the scan starts over.
    fn scan_index(
        self: Arc<Self>,
        bucket: usize,
        tag: Key,
    ) -> BoxStream<'static, Result<Vec<Key>, Error>> {
        let pages = stream::try_unfold(Some((0, (0, 0))), move |place| {
            let (commands, tag) = (Arc::clone(&self), tag.clone());
            async move {
                let Some((cursor, earlier)) = place else { return Ok(None) };
                let (next, keys) = commands.tagged_page(bucket, &tag, cursor).await?;
                let node = commands.router.node(bucket);
                let connection = (Arc::as_ptr(&node).addr(), node.connections_opened());
                let place = match cursor != 0 && connection != earlier {
                    true => Some((0, connection)),
                    false => (next != 0).then_some((next, connection)),
                };
                Ok(Some((keys, place)))
            }
        });
        pages.boxed()
    }

    async fn tagged_page(
        &self,
        bucket: usize,
        tag: &Key,
        cursor: u64,
    ) -> Result<(u64, Vec<Key>), Error> {
        let call = self.invocation(&script::TAGGED, bucket, &[], 0).arg((tag.as_bytes(), cursor));
        let (next, found, moving): (u64, Vec<Bytes>, Vec<Bytes>) = self.run(call).await?;
        let mut keys = Vec::from_iter(found.into_iter().map(Key::from));
        for key in moving {
            let key = Key::from(key);
            if self.on_keys(&script::LOAD, &[&key], |call| call).await?.labels.has_tag(tag) {
                keys.push(key);
            }
        }
        Ok((next, keys))
    }
}
