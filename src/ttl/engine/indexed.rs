//! An indexed store: it reads several keys in one call, and takes a commit as it is.

use super::{
    draft::{Change, Draft, Source, State},
    handle::StoreHandle,
};
use crate::{
    events::EventLog,
    protocol::{Check, Commit, Error, Key, Op, Payload, Put, Response, Snapshot, Version},
};

pub(super) async fn read(
    store: &mut StoreHandle,
    keys: Vec<Key>,
    payloads: bool,
) -> Result<Snapshot, Error> {
    let count = keys.len();
    match store.call(Op::Read { keys, payloads }).await? {
        Response::Snapshot(snapshot) if snapshot.found.len() == count => Ok(snapshot),
        other => Err(other.unexpected()),
    }
}

/// Gives `false` if an entry has changed since it was read.
pub(super) async fn commit(
    store: &mut StoreHandle,
    draft: &Draft,
    log: &EventLog,
) -> Result<bool, Error> {
    let commit = build_commit(draft, log);
    let logs_events = !commit.events.is_empty();
    store.ready().await?;
    let committed = store.write(Op::Commit(Box::new(commit))).await?.is_committed();
    if committed && logs_events {
        log.wake_readers();
    }
    Ok(committed)
}

fn build_commit(draft: &Draft, log: &EventLog) -> Commit {
    let mut commit = Commit::new(draft.now);
    for slot in &draft.slots {
        // Reclaiming one key depends on no other key, so a sweep checks only what it removes.
        if !draft.is_callers_write && slot.change.is_none() {
            continue;
        }
        let key = || slot.key.clone();
        match &slot.state {
            State::Unread | State::Damaged(_) => {}
            State::Missing => commit.checks.push(Check { key: key(), version: None }),
            State::Live(stored) | State::Expired(stored) => {
                commit.checks.push(Check { key: key(), version: Some(stored.attributes.version) });
            }
        }
        if let State::Live(live) = &slot.state {
            commit.valid_until = commit.valid_until.min(live.attributes.deadline());
        }
        match &slot.change {
            None => {}
            Some(Change::Delete) => commit.deletes.push(key()),
            Some(Change::Put(attributes, source)) => {
                let mut attributes = attributes.clone();
                attributes.version = Version::fresh();
                let payload = match source {
                    Source::New(value) => Payload::New(value.clone()),
                    Source::Slot(source) => Payload::Of(draft.slots[*source].key.clone()),
                };
                commit.puts.push(Put { key: key(), attributes, payload });
            }
        }
    }
    let events = draft.expired().map(|(key, old)| log.event_for(key, old.attributes.deadline()));
    commit.events.extend(events.flatten());
    commit
}
