//! `keys` and `clear`, by `SCAN` on every primary.

use std::{future::ready, sync::Arc};

use ahash::HashSet;
use bytes::Bytes;
use futures_core::Stream;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};

use super::{executor::Commands, reply::Status, script};
use crate::{
    protocol::{Error, Key, Listing, Timestamp, Value},
    store::redis::transport::{Effect, Node, partly_done},
};

impl Commands {
    /// `SCAN` may give a key twice, so the keys seen are held in memory.
    pub(crate) fn keys(self: Arc<Self>, prefix: Key) -> Listing {
        let mut seen = HashSet::default();
        let pages =
            Arc::clone(&self).scan(prefix).and_then(move |page| Arc::clone(&self).live(page));
        let keys = pages.map_ok(|page| stream::iter(page).map(Ok)).try_flatten();
        Listing::new(
            keys.try_filter(move |key: &Key| ready(seen.insert(key.clone()))).map_ok(Into::into),
        )
    }

    async fn live(self: Arc<Self>, page: Vec<Key>) -> Result<Vec<Key>, Error> {
        let buckets = self.layout.by_bucket(&page);
        let live = try_join_all(buckets.iter().map(|(&bucket, keys)| self.live_in(bucket, keys)));
        Ok(live.await?.concat())
    }

    /// `SCAN` knows nothing of the deadline in another program's envelope.
    async fn live_in(&self, bucket: usize, keys: &[&Key]) -> Result<Vec<Key>, Error> {
        let (now, statuses): (u64, Vec<Status>) =
            self.run(self.invocation(&script::LIST, bucket, keys, 0)).await?;
        let mut live = Vec::new();
        for (&key, status) in keys.iter().zip(statuses) {
            let is_live = match status {
                Status::MaybeEnvelope => self.get_string(key).await?.is_none_or(|stored| {
                    let attributes = stored.and_then(|stored| Value::from(stored).open().1);
                    attributes
                        .is_some_and(|found| !found.lifespan.is_over(Timestamp::from_millis(now)))
                }),
                Status::Moving => self.ttl(key).await?.is_some(),
                status => status == Status::Yes,
            };
            live.extend(is_live.then(|| key.clone()));
        }
        Ok(live)
    }

    pub(crate) async fn clear(self: &Arc<Self>, prefix: Key) -> Result<(), Error> {
        let clear = |bucket, keys: &[&Key]| {
            self.run::<()>(self.invocation(&script::CLEAR, bucket, keys, 0))
        };
        let mut pages = Arc::clone(self).scan(prefix).boxed();
        let mut begun = false;
        let cleared = async {
            while let Some(page) = pages.try_next().await? {
                begun |= !page.is_empty();
                let buckets = self.layout.by_bucket(&page);
                try_join_all(buckets.iter().map(|(&bucket, keys)| clear(bucket, keys))).await?;
            }
            Ok(())
        };
        cleared.await.map_err(|error| if begun { partly_done(error) } else { error })
    }

    /// Pages of the user's keys that start with `prefix`. A page may be empty.
    ///
    /// A bucket may move to a node that has been scanned, so it scans again until none has moved.
    pub(crate) fn scan(
        self: Arc<Self>,
        prefix: Key,
    ) -> impl Stream<Item = Result<Vec<Key>, Error>> + Send {
        let rounds = stream::try_unfold(Vec::new(), move |scanned: Vec<Arc<Node>>| {
            let (commands, prefix) = (Arc::clone(&self), prefix.clone());
            async move {
                let owners = commands.owners().await?;
                if owners.iter().map(Arc::as_ptr).eq(scanned.iter().map(Arc::as_ptr)) {
                    return Ok::<_, Error>(None);
                }
                let mut seen = HashSet::default();
                let nodes = owners.iter().filter(|node| seen.insert(Arc::as_ptr(node).addr()));
                let scans: Vec<_> = nodes
                    .map(|node| Arc::clone(&commands).scan_node(Arc::clone(node), prefix.clone()))
                    .collect();
                Ok(Some((stream::iter(scans).flatten(), owners)))
            }
        });
        rounds.try_flatten()
    }

    /// The node of each bucket, once none is on its way to another.
    async fn owners(&self) -> Result<Vec<Arc<Node>>, Error> {
        let buckets = 0..self.layout.buckets();
        if buckets.len() > 1 {
            // A slot that is migrating turns away a command on several keys that are missing.
            let probe = |bucket| {
                let [one, other] =
                    [b"1", b"2"].map(|name| self.layout.own_key(bucket, "none:", name));
                self.router.query::<()>(bucket, ("EXISTS", one, other), Effect::Repeatable)
            };
            try_join_all(buckets.clone().map(probe)).await?;
        }
        Ok(buckets.map(|bucket| self.router.node(bucket)).collect())
    }

    /// A cursor means nothing to another server, so on a new connection the scan starts over.
    fn scan_node(
        self: Arc<Self>,
        node: Arc<Node>,
        prefix: Key,
    ) -> impl Stream<Item = Result<Vec<Key>, Error>> + Send {
        stream::try_unfold(Some((0_u64, node.connections_opened())), move |place| {
            let (commands, node, prefix) = (Arc::clone(&self), Arc::clone(&node), prefix.clone());
            async move {
                let Some((cursor, connection)) = place else { return Ok(None) };
                let scan =
                    ("SCAN", cursor, "MATCH", commands.layout.pattern(&prefix), "COUNT", 500);
                let (cursor, page): (u64, Vec<Bytes>) =
                    commands.router.read_from(Arc::clone(&node), scan).await?;
                let next = match node.connections_opened() {
                    current if current != connection => Some((0, current)),
                    _ => (cursor != 0).then_some((cursor, connection)),
                };
                let keys = page.iter().filter_map(|stored| commands.layout.user_key(stored));
                let is_shown = |key: &Key| prefix.is_reserved() || !key.is_reserved();
                let keys = keys.filter(|key| key.starts_with(&prefix) && is_shown(key)).collect();
                Ok(Some((keys, next)))
            }
        })
    }
}
