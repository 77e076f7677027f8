//! Loads several keys with one call of a loader.
//!
//! Each missing key has a load of its own, with all its rules. The loader is called once every key
//! is either wanted from it or being loaded by somebody else, so overlapping batches never wait for
//! each other's turn.

use std::{
    convert::Infallible,
    mem,
    pin::pin,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use ahash::HashMap;
use bytes::Bytes;
use futures_util::future::{Either, join_all, select};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::{
    cycles::{self, Id},
    lead::{Fetched, Miss},
    options::LoadOptions,
};
use crate::{
    client::Kv,
    protocol::{Error, Key},
};

/// What a loader found. A key that it leaves out has no value.
pub(in crate::client) type Found = HashMap<Key, Result<Fetched, Error>>;

struct Wanted {
    key: Key,
    flights: Vec<Id>,
    answer: oneshot::Sender<Result<Fetched, Error>>,
}

struct Batch {
    /// How many keys have no leader yet, and the keys that this batch has to load.
    state: Mutex<(usize, Vec<Wanted>)>,
    changed: Notify,
}

impl Kv {
    /// The value or none for each key, in order.
    pub(in crate::client) async fn load_batch<Fut>(
        &self,
        keys: &[Key],
        options: &LoadOptions,
        decodes: impl Fn(&[u8]) -> Result<(), Error> + Sync,
        loader: impl FnMut(Vec<Key>) -> Fut,
    ) -> Result<Vec<Result<Option<Bytes>, Error>>, Error>
    where
        Fut: Future<Output = Result<Found, Error>>,
    {
        options.validate()?;
        let mut read = Ok(vec![None; keys.len()]);
        if keys.first().is_some_and(|key| !self.skips_read(key, options)) {
            read = self.get_keys(keys.to_vec()).await;
            if !read.as_ref().is_ok_and(|values| values.iter().all(Option::is_some)) {
                self.breaker().record(&read);
            }
        }
        let (mut results, mut misses) = (Vec::with_capacity(keys.len()), Vec::new());
        for index in 0..keys.len() {
            let found = read.as_mut().map(|values| values[index].take()).map_err(|it| it.clone());
            let found = found.and_then(|it| it.map(|it| decodes(&it).map(|()| it)).transpose());
            if !matches!(found, Ok(Some(_))) {
                misses.push((index, found.clone().err()));
            }
            results.push(found);
        }

        let batch = Batch { state: Mutex::new((misses.len(), Vec::new())), changed: Notify::new() };
        let (batch, decodes) = (&batch, &decodes);
        let loads = join_all(misses.into_iter().map(|(index, read_error)| async move {
            let miss = Miss {
                read_error,
                decodes,
                ..Miss::new(self, keys[index].clone(), options.clone())
            };
            (index, batch.load(miss).await)
        }));
        match select(pin!(loads), pin!(batch.serve(loader))).await {
            Either::Left((loaded, _)) => {
                loaded.into_iter().for_each(|(index, result)| results[index] = result);
            }
            Either::Right((never, _)) => match never {},
        }
        Ok(results)
    }
}

impl Batch {
    async fn load(&self, miss: Miss<'_>) -> Result<Option<Bytes>, Error> {
        let (key, is_decided) = (miss.key.clone(), AtomicBool::new(false));
        let decide = || {
            self.state.lock().0 -= usize::from(!is_decided.swap(true, Relaxed));
            self.changed.notify_one();
        };
        let fetch = async {
            let (answer, fetched) = oneshot::channel();
            self.state.lock().1.push(Wanted { key, flights: cycles::current(), answer });
            decide();
            fetched.await.unwrap_or(Err(Error::Timeout))
        };
        let loaded = Miss { on_wait: Some(&decide), ..miss }.load(fetch).await;
        decide();
        match loaded {
            Err(Error::KeyNotFound { .. }) => Ok(None),
            loaded => Ok(Some(loaded?.value)),
        }
    }

    /// If another caller gives up its load of a key, the loader is called again for that key.
    async fn serve<Fut>(&self, mut loader: impl FnMut(Vec<Key>) -> Fut) -> Infallible
    where
        Fut: Future<Output = Result<Found, Error>>,
    {
        loop {
            self.changed.notified().await;
            let mut wanted = match &mut *self.state.lock() {
                (0, wanted) => mem::take(wanted),
                _ => continue,
            };
            wanted.retain(|each| !each.answer.is_closed());
            if wanted.is_empty() {
                continue;
            }
            let keys = wanted.iter().map(|each| each.key.clone()).collect();
            let flights = wanted.iter().flat_map(|each| each.flights.clone()).collect();
            let mut found = cycles::run_as(flights, loader(keys)).await;
            for Wanted { key, answer, .. } in wanted {
                let fetched = match &mut found {
                    Ok(found) => found.remove(&key).unwrap_or(Err(Error::KeyNotFound { key })),
                    Err(error) => Err(error.clone()),
                };
                let _ = answer.send(fetched);
            }
        }
    }
}
