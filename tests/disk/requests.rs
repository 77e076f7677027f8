//! Requests of the store contract, sent with no layer.

use bytes::Bytes;
use futures_util::TryStreamExt;
use tower_ttl::{
    Error, Key, Response,
    protocol::{
        Attributes, Check, Commit, Labels, LeaseRequest, Leased, Lifespan, LogOp, LogReply,
        LogStatus, NewEvent, Op, Payload, Put, Timestamp, Version, send,
    },
    store::Disk,
};

/// How many keys `disk` holds, expired or not.
pub(crate) async fn stored(disk: &Disk) -> usize {
    list(disk, Op::Keys { prefix: "".into() }).await.len()
}

/// How many rows the due index has.
pub(crate) async fn indexed(disk: &Disk) -> usize {
    list(disk, Op::Due { now: Timestamp::NEVER }).await.len()
}

pub(crate) async fn tagged(disk: &Disk, tag: &str) -> Vec<Key> {
    list(disk, Op::Tagged { tag: tag.into() }).await
}

pub(crate) async fn list(disk: &Disk, listing: Op) -> Vec<Key> {
    let listed = send(disk.clone(), listing).await.unwrap().into_listing().unwrap();
    listed.map_ok(|listed| listed.key).try_collect().await.unwrap()
}

/// A permanent entry with these tags.
pub(crate) fn put(key: &str, value: impl Into<Bytes>, tags: &[&str]) -> Put {
    let label = |tag: &&str| [&[1][..], &(tag.len() as u32).to_be_bytes(), tag.as_bytes()].concat();
    let mut attributes = Attributes::new(Lifespan::FOREVER);
    attributes.version = Version::fresh();
    attributes.labels = Labels::from_bytes(tags.iter().flat_map(label).collect());
    Put { key: key.into(), attributes, payload: Payload::New(value.into().into()) }
}

pub(crate) fn putting(puts: impl IntoIterator<Item = Put>) -> Commit {
    Commit { puts: puts.into_iter().collect(), ..Commit::new(Timestamp::from_millis(0)) }
}

pub(crate) async fn commit(disk: &Disk, commit: Commit) -> Result<bool, Error> {
    send(disk.clone(), Op::Commit(Box::new(commit))).await?.into_committed()
}

/// Stores `puts`, and removes them again with an event each.
pub(crate) async fn log_events(disk: &Disk, puts: Vec<Put>, now: Timestamp) {
    let mut reclaim = Commit::new(now);
    for Put { key, attributes, .. } in &puts {
        reclaim.checks.push(Check { key: key.clone(), version: Some(attributes.version) });
        reclaim.events.push(NewEvent { key: key.clone(), deadline: now, with_value: true });
        reclaim.deletes.push(key.clone());
    }
    assert!(commit(disk, putting(puts)).await.unwrap() && commit(disk, reclaim).await.unwrap());
}

pub(crate) async fn log(disk: &Disk, op: LogOp) -> Result<LogReply, Error> {
    match send(disk.clone(), Op::Log(Box::new(op))).await? {
        Response::Log(reply) => Ok(*reply),
        other => panic!("the log answered {other:?}"),
    }
}

pub(crate) async fn log_status(disk: &Disk) -> LogStatus {
    let Ok(LogReply::Status(status)) = log(disk, LogOp::Status).await else {
        panic!("the log gave no status");
    };
    status
}

/// Asks for an event of the group `g`, for a second.
pub(crate) async fn lease(disk: &Disk, repeat: bool) -> Leased {
    let (group, prefix, now) = ("g".into(), "".into(), Timestamp::from_millis(0));
    let request = LeaseRequest { group, prefix, repeat, now, lease_millis: 1000 };
    let Ok(LogReply::Leased(leased)) = log(disk, LogOp::Lease(request)).await else {
        panic!("the log gave no lease");
    };
    leased
}

pub(crate) async fn close(disk: Disk) {
    send(disk, Op::Close).await.unwrap();
}
