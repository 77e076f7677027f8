//! `Get`, `Set` and `Delete`, which come through no layer, or through one that takes this for a plain
//! store. They know nothing of time.

use std::slice;

use super::{columns::unexpected_reply, entries::Entries};
use crate::protocol::{
    Attributes, Check, Commit, Entry, Error, Found, Guard, Key, Lifespan, Payload, Put, Timestamp,
    Value, Version,
};

/// How often a guarded write starts over before it gives [`Error::Busy`].
const ATTEMPTS: u32 = 100;

pub(super) async fn get(entries: &Entries, key: &Key) -> Result<Option<Value>, Error> {
    Ok(read(entries, key, true).await?.map(|(_, value)| value))
}

/// The version and the value. Without `payload`, the value has only its attributes.
async fn read(
    entries: &Entries,
    key: &Key,
    payload: bool,
) -> Result<Option<(Version, Value)>, Error> {
    let mut rows = entries.read(slice::from_ref(key), payload).await?;
    let Entry { mut attributes, payload } = match rows.found.pop().ok_or_else(unexpected_reply)? {
        Found::Missing => return Ok(None),
        Found::Damaged(error) => return Err(error),
        Found::Entry(entry) => entry,
    };
    // The version is this store's addition, so a caller's own copy of the value has none.
    let version = std::mem::replace(&mut attributes.version, Version::NONE);
    let value = match rows.envelope {
        Some(envelope) => envelope.into(),
        None => payload.unwrap_or_else(|| "".into()).with_attributes(attributes),
    };
    Ok(Some((version, value)))
}

pub(super) async fn set(
    entries: &Entries,
    key: Key,
    value: Value,
    guard: Guard,
) -> Result<bool, Error> {
    let (payload, attributes) = value.clone().open();
    let mut attributes = attributes.unwrap_or(Attributes::new(Lifespan::FOREVER));
    // An envelope in another form than ours must come back byte for byte.
    let is_foreign =
        !value.is_stream() && payload.clone().with_attributes(attributes.clone()) != value;
    let envelope = is_foreign.then(|| value.into_bytes()).transpose()?;
    attributes.version = Version::fresh();
    let mut commit = Commit::new(Timestamp::EPOCH);
    commit.puts.push(Put { key: key.clone(), attributes, payload: Payload::New(payload) });
    if guard.is_always() {
        return entries.commit(commit, envelope).await;
    }
    commit_if(entries, &key, &guard, commit, envelope).await
}

pub(super) async fn delete(entries: &Entries, key: Key, guard: Guard) -> Result<bool, Error> {
    let mut commit = Commit::new(Timestamp::EPOCH);
    commit.deletes.push(key.clone());
    match commit_if(entries, &key, &guard, commit.clone(), None).await {
        Err(Error::Damaged { .. }) if guard.is_always() => entries.commit(commit, None).await,
        deleted => deleted,
    }
}

/// Applies `commit` to a state of `key` that `guard` allows. A delete needs a value too.
async fn commit_if(
    entries: &Entries,
    key: &Key,
    guard: &Guard,
    mut commit: Commit,
    envelope: Option<bytes::Bytes>,
) -> Result<bool, Error> {
    for _ in 0..ATTEMPTS {
        let (version, current) =
            read(entries, key, matches!(guard, Guard::Equals(_))).await?.unzip();
        if !guard.allows(current.as_ref()) || (current.is_none() && commit.puts.is_empty()) {
            return Ok(false);
        }
        commit.checks = vec![Check { key: key.clone(), version }];
        if entries.commit(commit.clone(), envelope.clone()).await? {
            return Ok(true);
        }
    }
    Err(Error::Busy)
}
