//! Tracks the keys that were written while they made no events.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{TryStreamExt, future::try_join_all};
use tokio::time::sleep;

use crate::{
    protocol::{Error, Key},
    store::redis::{
        commands::{Commands, FastPaths, script},
        transport::Effect,
    },
};

/// A claim starts it again for as long as the settings do not say that it is done.
pub(super) async fn backfill(commands: Weak<Commands>) {
    if let Err(error) = scan_twice(&commands).await {
        tracing::debug!(%error, "the keys from before events were on are not all tracked yet");
        sleep(Duration::from_secs(1)).await;
    }
}

/// The second scan finds what other instances wrote before they learned of the new settings.
async fn scan_twice(commands: &Weak<Commands>) -> Result<(), Error> {
    let upgrade = || commands.upgrade().ok_or(Error::Closed);
    let scanned_for = only(upgrade()?).await?;
    track_all(upgrade()?).await?;
    sleep(Duration::from_millis(FastPaths::TRUST_MILLIS + 100)).await;
    track_all(upgrade()?).await?;
    let commands = upgrade()?;
    for bucket in 0..commands.layout.buckets() {
        let settings = commands.layout.own_key(bucket, "settings", b"");
        let done = ("HSET", settings, "scanned", &scanned_for[..]);
        commands.router.query::<()>(bucket, done, Effect::Repeatable).await?;
    }
    Ok(())
}

/// The setting that says which keys make events, or `1` for all where 0.1.0 has left it out.
async fn only(commands: Arc<Commands>) -> Result<Bytes, Error> {
    let read = ("HGET", commands.layout.own_key(0, "settings", b""), "only");
    let only: Option<Bytes> = commands.router.query(0, read, Effect::Repeatable).await?;
    Ok(only.unwrap_or("1".into()))
}

async fn track_all(commands: Arc<Commands>) -> Result<(), Error> {
    let mut pages = pin!(Arc::clone(&commands).scan(Key::default()));
    while let Some(page) = pages.try_next().await? {
        let buckets = commands.layout.by_bucket(&page);
        try_join_all(buckets.iter().map(|(&bucket, keys)| track(&commands, bucket, keys))).await?;
    }
    Ok(())
}

async fn track(commands: &Commands, bucket: usize, mut keys: &[&Key]) -> Result<(), Error> {
    while !keys.is_empty() {
        let done: usize =
            commands.run(commands.invocation(&script::BACKFILL, bucket, keys, 0)).await?;
        keys = keys.get(done..).unwrap_or_default();
    }
    Ok(())
}
