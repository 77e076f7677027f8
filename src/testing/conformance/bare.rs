//! An indexed store with no layer above it.

use bytes::Bytes;
use futures_util::TryStreamExt;

use super::{
    Checked, Time,
    rig::{Rig, ticks},
};
use crate::{
    Clock, Error, Key, Response,
    protocol::{
        Attributes, BoxStore, Check, Commit, Entry, Found, Lifespan, Op, Payload, Put, Snapshot,
        Timestamp, Version, send,
    },
};

pub(super) struct Bare {
    store: BoxStore,
    pub(super) time: Time,
    pub(super) own_clock: bool,
}

/// A put of `value`, with a version of its own.
pub(super) fn put(key: &str, value: &str, deadline: Timestamp) -> Put {
    let mut attributes = Attributes::new(Lifespan::until(deadline));
    attributes.version = Version::fresh();
    Put { key: key.into(), attributes, payload: Payload::New(value.to_owned().into()) }
}

/// The check that what `put` stored is still there.
pub(super) fn unchanged(put: &Put) -> Check {
    Check { key: put.key.clone(), version: Some(put.attributes.version) }
}

pub(super) fn absent(key: &str) -> Check {
    Check { key: key.into(), version: None }
}

impl Bare {
    /// Ends the rig's service, so that nothing but the case calls the store.
    pub(super) fn new(rig: Rig) -> Self {
        Self { store: rig.store, own_clock: rig.claims.has_own_clock(), time: rig.time }
    }

    /// The time that is `count` ticks from now.
    pub(super) fn at(&self, count: i32) -> Timestamp {
        let (now, distance) = (self.time.now(), ticks(count.unsigned_abs()));
        Timestamp::from(if count < 0 { now - distance } else { now + distance })
    }

    pub(super) async fn call(&self, op: Op) -> Result<Response, Error> {
        send(self.store.clone(), op).await
    }

    /// Sends the commit that `fill` makes, and gives whether the store took it.
    pub(super) async fn commit(&self, fill: impl FnOnce(&mut Commit)) -> Result<bool, Error> {
        let mut commit = Commit::new(self.at(0));
        fill(&mut commit);
        self.call(Op::Commit(Box::new(commit))).await?.into_committed()
    }

    pub(super) async fn store(&self, puts: &[Put]) -> Checked {
        assert!(
            self.commit(|commit| commit.puts = puts.to_vec()).await?,
            "it has no check to fail"
        );
        Ok(())
    }

    pub(super) async fn read(&self, keys: &[&str], payloads: bool) -> Result<Snapshot, Error> {
        match self.call(Op::Read { keys: keys.iter().map(Key::new).collect(), payloads }).await? {
            Response::Snapshot(snapshot) => Ok(snapshot),
            other => Err(other.unexpected()),
        }
    }

    /// Expects each key to hold its value, or nothing.
    pub(super) async fn expect(&self, expected: &[(&str, Option<&str>)]) -> Checked {
        let keys = Vec::from_iter(expected.iter().map(|&(key, _)| key));
        let found = self.read(&keys, true).await?.found;
        assert_eq!(found.len(), keys.len(), "a snapshot has one result for each key");
        for (found, &(key, value)) in found.into_iter().zip(expected) {
            let payload = entry(found)?.map(|entry| entry.payload.expect("it was asked for"));
            let bytes: Option<Bytes> = payload.map(|payload| payload.into_bytes()).transpose()?;
            assert_eq!(bytes.as_deref(), value.map(str::as_bytes), "under {key}");
        }
        Ok(())
    }

    /// The keys that `op` lists, in the store's order.
    pub(super) async fn list(&self, op: Op) -> Result<Vec<String>, Error> {
        let listing = self.call(op).await?.into_listing()?;
        listing.map_ok(|listed| listed.key.to_string()).try_collect().await
    }
}

pub(super) fn entry(found: Found) -> Result<Option<Entry>, Error> {
    match found {
        Found::Missing => Ok(None),
        Found::Entry(entry) => Ok(Some(entry)),
        Found::Damaged(error) => Err(error),
    }
}
