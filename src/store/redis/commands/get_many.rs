//! Reading many keys, with one `MGET` for each bucket.

use std::sync::Arc;

use ahash::HashMap;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};

use super::executor::Commands;
use crate::{
    protocol::{Error, Key, Value},
    store::redis::transport::Effect,
};

/// The most keys in one `MGET`, which holds the server while it copies their values.
const KEYS_PER_COMMAND: usize = 256;
const COMMANDS_IN_FLIGHT: usize = 64;

impl Commands {
    pub(crate) async fn get_many(
        self: &Arc<Self>,
        keys: &[Key],
    ) -> Result<Vec<Option<Value>>, Error> {
        let mut buckets: HashMap<usize, Vec<usize>> = HashMap::default();
        for (place, key) in keys.iter().enumerate() {
            buckets.entry(self.layout.bucket(key)).or_default().push(place);
        }
        let mut reads = Vec::new();
        for (&bucket, places) in &buckets {
            for places in places.chunks(KEYS_PER_COMMAND) {
                reads.push(self.get_in(bucket, keys, places).boxed());
            }
        }
        let mut values = vec![None; keys.len()];
        let mut reads = stream::iter(reads).buffer_unordered(COMMANDS_IN_FLIGHT);
        while let Some(found) = reads.try_next().await? {
            found.into_iter().for_each(|(place, value)| values[place] = Some(value));
        }
        Ok(values)
    }

    /// The values of the `keys` at `places`, each with its place.
    async fn get_in(
        self: &Arc<Self>,
        bucket: usize,
        keys: &[Key],
        places: &[usize],
    ) -> Result<Vec<(usize, Value)>, Error> {
        let names = |places: &[usize]| {
            Vec::from_iter(places.iter().map(|&place| self.layout.value_key(bucket, &keys[place])))
        };
        let strings: Vec<Option<Bytes>> =
            self.router.query(bucket, ("MGET", names(places)), Effect::Repeatable).await?;
        let (mut found, mut no_strings, mut to_load) = (Vec::new(), Vec::new(), Vec::new());
        for (&place, string) in places.iter().zip(strings) {
            match string {
                Some(bytes) if Value::is_envelope(&bytes) => to_load.push(place),
                Some(bytes) => found.push((place, bytes.into())),
                None => no_strings.push(place),
            }
        }
        // `MGET` gives nil for a hash as it does for a missing key.
        if !no_strings.is_empty() {
            let exists = ("EXISTS", names(&no_strings));
            if self.router.query::<u64>(bucket, exists, Effect::Repeatable).await? > 0 {
                to_load.extend(no_strings);
            }
        }
        let mut loads = stream::iter(to_load)
            .map(|place| self.load(&keys[place], true).map(move |loaded| (place, loaded)))
            .buffer_unordered(COMMANDS_IN_FLIGHT);
        while let Some((place, loaded)) = loads.next().await {
            found.extend(loaded?.map(|(value, _)| (place, value)));
        }
        Ok(found)
    }
}
