//! Deleting the streams that nothing names or holds.
//!
//! The bucket's listing is the only queue, so a crash or an outage loses nothing. Every write that can
//! give a stream a key first raises a flag for the grace. So if a stream has no key, and after that no
//! flag, it will never have a key again. It then gets one more grace, for the downloads under way.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use ahash::HashMap;
use futures_util::{StreamExt, TryStreamExt, future::select, stream};
use tokio::time::{Instant, sleep};

use super::{bucket::Bucket, ledger::Flag, pointer::Name, values::pointer_in};
use crate::protocol::{Error, Extensions, Guard, Op};

const REVIEWS_IN_FLIGHT: usize = 16;
/// If no instance runs for this long after a stream was found unused, it gets its last grace again.
const UNUSED_LIFE: Duration = Duration::from_secs(30 * 86_400);
/// The pause after a pass is at least this many times as long as the pass.
const PAUSE_FACTOR: u32 = 20;

/// Makes a pass for each quarter of the grace, unless another instance does.
pub(super) async fn keep_reclaiming(bucket: Weak<Bucket>) {
    while let Some(bucket) = bucket.upgrade() {
        let interval = bucket.settings.grace / 4;
        if let Err(error) = take_turn(&bucket, interval).await {
            tracing::warn!(%error, "unused objects were not deleted");
        }
        drop(bucket);
        sleep(interval).await;
    }
}

async fn take_turn(bucket: &Arc<Bucket>, interval: Duration) -> Result<(), Error> {
    let keep_turn = |life, guard| bucket.ledger.raise(Flag::Turn, life, guard);
    if bucket.ledger.store_id().await?.is_none() || !keep_turn(interval, Guard::Absent).await? {
        return Ok(());
    }
    let renewals = async {
        loop {
            sleep(interval / 2).await;
            if let Err(error) = keep_turn(interval, Guard::Always).await {
                break Err(error);
            }
        }
    };
    let start = Instant::now();
    let passed = select(pin!(pass(bucket)), pin!(renewals)).await.factor_first().0;
    // A pass that has waited for a failing store says nothing of how long the next will take.
    let pause = passed.as_ref().map_or(Duration::ZERO, |()| start.elapsed() * PAUSE_FACTOR);
    keep_turn(pause.max(interval / 2), Guard::Always).await?;
    passed
}

/// Reviews every stream of this store. One that fails does not hold up the others.
pub(super) async fn pass(bucket: &Arc<Bucket>) -> Result<(), Error> {
    let Some(store) = bucket.ledger.store_id().await? else { return Ok(()) };
    let mut streams = HashMap::<u128, Vec<u64>>::default();
    let mut objects = bucket.settings.objects.list(Some(&Name::folder(store)));
    while let Some(object) = objects.try_next().await.map_err(Error::store)? {
        if let Some((name, index)) = Name::of_object(store, &object.location) {
            streams.entry(name.stream).or_default().push(index);
        }
    }
    let reviews = stream::iter(streams)
        .map(|(stream, indexes)| review(bucket, Name { store, stream }, indexes))
        .buffer_unordered(REVIEWS_IN_FLIGHT);
    reviews.fold(Ok(()), |so_far, reviewed| async { so_far.and(reviewed) }).await
}

async fn review(bucket: &Bucket, name: Name, indexes: Vec<u64>) -> Result<(), Error> {
    let ledger = &bucket.ledger;
    if has_key(bucket, name).await?
        || ledger.is_raised(Flag::Upload(name)).await?
        || ledger.is_raised(Flag::Hold(name)).await?
    {
        return Ok(());
    }
    if !ledger.is_raised(Flag::Unused(name)).await? {
        bucket.hold(name).await?;
        let life = UNUSED_LIFE.saturating_add(bucket.settings.grace);
        return ledger.raise(Flag::Unused(name), life, Guard::Always).await.map(drop);
    }
    // Another instance may have found it unused since the first look at the hold.
    if ledger.is_raised(Flag::Hold(name)).await? {
        return Ok(());
    }
    bucket.delete(name, indexes).await?;
    ledger.lower(Flag::Unused(name)).await
}

/// The tag alone does not tell, since `update` carries it over to a plain value.
async fn has_key(bucket: &Bucket, name: Name) -> Result<bool, Error> {
    let mut keys = bucket.ledger.send(Op::Tagged { tag: name.tag() }).await?.into_listing()?;
    while let Some(listed) = keys.try_next().await? {
        if let Some(stored) = bucket.ledger.peek(listed.key, &Extensions::default()).await?
            && pointer_in(stored)?.is_some_and(|pointer| pointer.name == name)
        {
            return Ok(true);
        }
    }
    Ok(false)
}
