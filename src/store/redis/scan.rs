//! `keys` and `clear`, by `SCAN` on every primary.

use std::{future::ready, sync::Arc};

use ahash::{HashMap, HashSet};
use bytes::Bytes;
use futures_core::Stream;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};

use super::{
    Server,
    failure::partly_done,
    link::{Effect, parse},
    node::Node,
    script::{self, Reply},
};
use crate::protocol::{Error, Key, Listing};

impl Server {
    /// `SCAN` may give a key twice, so the keys seen are held in memory.
    pub(super) fn keys(self: Arc<Self>, prefix: Key) -> Listing {
        let mut seen = HashSet::default();
        let keys = self.scan(prefix).map_ok(|page| stream::iter(page).map(Ok)).try_flatten();
        Listing::new(
            keys.try_filter(move |key: &Key| ready(seen.insert(key.clone()))).map_ok(Into::into),
        )
    }

    pub(super) async fn clear(self: &Arc<Self>, prefix: Key) -> Result<(), Error> {
        let clear = async |bucket, keys: &[&Key]| {
            self.run::<Reply>(self.invocation(&script::CLEAR, bucket, keys, None, true))
                .await
                .map(drop)
        };
        let mut pages = Arc::clone(self).scan(prefix).boxed();
        let mut begun = false;
        let cleared = async {
            while let Some(page) = pages.try_next().await? {
                begun |= !page.is_empty();
                let buckets = self.by_bucket(&page);
                try_join_all(buckets.iter().map(|(&bucket, keys)| clear(bucket, keys))).await?;
            }
            Ok(())
        };
        cleared.await.map_err(|error| if begun { partly_done(error) } else { error })
    }

    pub(super) fn by_bucket<'k>(&self, keys: &'k [Key]) -> HashMap<usize, Vec<&'k Key>> {
        let mut buckets: HashMap<_, Vec<_>> = HashMap::default();
        keys.iter().for_each(|key| buckets.entry(self.layout.bucket(key)).or_default().push(key));
        buckets
    }

    /// Pages of the user's keys that start with `prefix`. A page may be empty.
    pub(super) fn scan(
        self: Arc<Self>,
        prefix: Key,
    ) -> impl Stream<Item = Result<Vec<Key>, Error>> + Send {
        let nodes = async move {
            let nodes = self.link.primaries().await?;
            let scans = nodes
                .into_iter()
                .map(move |node| Arc::clone(&self).scan_node(node, prefix.clone()));
            Ok::<_, Error>(stream::iter(scans).flatten())
        };
        stream::once(nodes).try_flatten()
    }

    /// A cursor means nothing to another server, so a page that fails is not tried again.
    fn scan_node(
        self: Arc<Self>,
        node: Arc<Node>,
        prefix: Key,
    ) -> impl Stream<Item = Result<Vec<Key>, Error>> + Send {
        stream::try_unfold(Some(0_u64), move |cursor| {
            let (server, node, prefix) = (Arc::clone(&self), Arc::clone(&node), prefix.clone());
            async move {
                let Some(cursor) = cursor else { return Ok(None) };
                let mut scan = redis::cmd("SCAN");
                scan.arg(cursor)
                    .arg("MATCH")
                    .arg(server.layout.pattern(&prefix))
                    .arg("COUNT")
                    .arg(500);
                let (cursor, page): (u64, Vec<Bytes>) =
                    parse(node.send(&scan, false).await, Effect::Repeatable)?;
                let keys = page.iter().filter_map(|stored| server.layout.user_key(stored));
                let keys = keys.filter(|key| key.starts_with(&prefix)).collect();
                Ok(Some((keys, (cursor != 0).then_some(cursor))))
            }
        })
    }
}
