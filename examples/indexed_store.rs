//! An indexed store, which several services can share. It keeps entries, two indexes and an event log,
//! and applies commits. Every rule stays in the layer.
//!
//! The mutex stands where a database has a transaction, and each collection where it has a table.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::ready,
    sync::{Arc, Mutex},
    time::Duration,
};

use bytes::Bytes;
use futures_util::StreamExt;
use tower::{Layer, service_fn};
use tower_ttl::{
    Error, Events, Key, Kv, Request, Response, TtlLayer,
    protocol::{
        Attributes, Capabilities, Check, Commit, Entry, Kind, Listed, LogOp, LogReply, Op, Payload,
        SharedClock, Snapshot, Store, Timestamp, Value,
    },
    store::event_log::MemoryLog,
};

#[derive(Default)]
struct Tables {
    entries: BTreeMap<Key, (Attributes, Bytes)>,
    by_deadline: BTreeSet<(Timestamp, Key)>,
    by_tag: BTreeSet<(Key, Key)>,
    log: MemoryLog,
}

/// A store that is shared between machines has a `clock` of its own, so that all agree on the time.
pub fn indexed_store(clock: Option<SharedClock>) -> impl Store {
    let tables: Arc<Mutex<Tables>> = Arc::default();
    service_fn(move |request: Request| {
        let mut tables = tables.lock().expect("no holder panics");
        ready(tables.answer(request.op, clock.as_ref().map(SharedClock::now)))
    })
}

impl Tables {
    fn answer(&mut self, op: Op, own_time: Option<Timestamp>) -> Result<Response, Error> {
        Ok(match op {
            Op::Hello(_) => {
                Capabilities::new(Kind::Indexed { own_clock: own_time.is_some() }).into()
            }
            Op::Get { key } => Response::found(
                self.entries
                    .get(&key)
                    .cloned()
                    .map(|(attributes, payload)| Value::from(payload).with_attributes(attributes)),
            ),
            Op::Read { keys, payloads } => {
                let entry = |(attributes, payload): (Attributes, Bytes)| Entry {
                    attributes,
                    payload: payloads.then(|| payload.into()),
                };
                let found = keys.iter().map(|key| self.entries.get(key).cloned().map(entry).into());
                Response::Snapshot(Snapshot { found: found.collect(), now: own_time })
            }
            Op::Commit(commit) => Response::written(self.commit(*commit, own_time)?),
            Op::Due { now } => {
                let now = own_time.unwrap_or(now);
                let due = self.by_deadline.iter().take_while(|(deadline, _)| *deadline <= now);
                self.list(due.map(|(_, key)| key))
            }
            Op::Tagged { tag } => {
                let from_tag = self.by_tag.range((tag.clone(), Key::default())..);
                self.list(from_tag.take_while(|(each, _)| *each == tag).map(|(_, key)| key))
            }
            Op::Keys { prefix } => {
                let from_prefix = self.entries.range(prefix.clone()..).map(|(key, _)| key);
                self.list(from_prefix.take_while(|key| key.starts_with(&prefix)))
            }
            Op::Log(op) => self.answer_log(*op, own_time).into(),
            _ => Response::Unsupported,
        })
    }

    fn commit(&mut self, commit: Commit, own_time: Option<Timestamp>) -> Result<bool, Error> {
        let holds = |check: &Check| {
            self.entries.get(&check.key).map(|(attributes, _)| attributes.version) == check.version
        };
        if !commit.checks.iter().all(holds) || own_time.is_some_and(|now| now >= commit.valid_until)
        {
            return Ok(false);
        }
        // All that can fail, or that reads an entry, comes before the first change.
        let payload_of = |key: &Key| self.entries.get(key).map(|(_, payload)| payload.clone());
        let mut puts = Vec::new();
        for put in commit.puts {
            let payload = match put.payload {
                Payload::New(value) => value.into_bytes()?,
                Payload::Of(key) => {
                    payload_of(&key).ok_or_else(|| Error::store("no such source"))?
                }
            };
            puts.push((put.key, put.attributes, payload));
        }
        for event in commit.events {
            let value = payload_of(&event.key).filter(|_| event.with_value);
            self.log.append(event.key, event.deadline, value, commit.now);
        }
        for (key, attributes, payload) in puts {
            self.remove(&key);
            if attributes.deadline() != Timestamp::NEVER {
                self.by_deadline.insert((attributes.deadline(), key.clone()));
            }
            self.by_tag.extend(attributes.labels.tags().map(|tag| (Key::new(tag), key.clone())));
            self.entries.insert(key, (attributes, payload));
        }
        commit.deletes.iter().for_each(|key| self.remove(key));
        Ok(true)
    }

    fn remove(&mut self, key: &Key) {
        let Some((attributes, _)) = self.entries.remove(key) else { return };
        self.by_deadline.remove(&(attributes.deadline(), key.clone()));
        for tag in attributes.labels.tags() {
            self.by_tag.remove(&(Key::new(tag), key.clone()));
        }
    }

    /// A larger store would give a stream that reads page by page.
    fn list<'a>(&self, keys: impl Iterator<Item = &'a Key>) -> Response {
        let deadline = |key| self.entries.get(key).map(|(attributes, _)| attributes.deadline());
        Response::Keys(
            keys.map(|key| Listed { key: key.clone(), deadline: deadline(key) }).collect(),
        )
    }

    fn answer_log(&mut self, mut op: LogOp, own_time: Option<Timestamp>) -> LogReply {
        if let LogOp::Lease(request) = &mut op {
            request.now = own_time.unwrap_or(request.now);
        }
        let mut reply = self.log.answer(op);
        if let LogReply::Status(status) = &mut reply {
            status.now = own_time;
        }
        reply
    }
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let store = indexed_store(None);
    let layer = TtlLayer::new(Duration::from_millis(300)).events(Events::on_startup());
    let (first, second) = (Kv::new(layer.layer(store.clone())), Kv::new(layer.layer(store)));
    let mut events = second.expirations().group("cleanup").await?;

    first.set("seat:14C", "ada").await?;
    drop(first);
    if let Some(event) = events.next().await.transpose()? {
        println!("the second service reclaimed {}, which held {:?}", event.key(), event.value());
        event.ack().await?;
    }
    Ok(())
}
