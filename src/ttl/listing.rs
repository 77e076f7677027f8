//! The operations on all the keys with a prefix or a tag.

use std::{future::ready, sync::Arc};

use futures_util::{StreamExt, TryStreamExt, stream};

use super::{
    engine::{
        Action, Mutation, Read, Write,
        tag_lists::{self, Member, Membership},
    },
    mutate::{mutate, read},
    startup::Parts,
    sweeper::{BATCH, Mode},
};
use crate::{
    protocol::{Error, Extensions, Guard, Key, Kind, Lifespan, Listed, Listing, Op, Response},
    sync::{Progress, detach},
};

/// Sends an operation that a store need not know, and gives `None` if it does not.
pub(super) async fn ask(
    parts: &Parts,
    op: Op,
    extensions: &Extensions,
) -> Result<Option<Response>, Error> {
    let engine = &parts.engine;
    let mut store = engine.handle(engine.store(), extensions.clone(), Progress::committed());
    store.call_optional(op).await
}

/// The live keys among those that the store answers `list` with.
pub(super) async fn live_keys(
    parts: Arc<Parts>,
    list: Op,
    extensions: Extensions,
) -> Result<Response, Error> {
    let tag = list.describe().tag.cloned();
    let Some(stored) = ask(&parts, list, &extensions).await? else {
        return Ok(Response::Unsupported);
    };
    let pages = stored.into_listing()?.try_ready_chunks(BATCH).map_err(|failed| failed.1);
    let live = pages
        .and_then(move |page| keep_live(Arc::clone(&parts), page, tag.clone(), extensions.clone()));
    let keys = live.map_ok(|page| stream::iter(page).map(Ok)).try_flatten();
    Ok(Response::Keys(Listing::new(keys)))
}

/// A key is read unless its listed deadline shows it to be live.
async fn keep_live(
    parts: Arc<Parts>,
    page: Vec<Listed>,
    tag: Option<Key>,
    extensions: Extensions,
) -> Result<Vec<Listed>, Error> {
    let engine = &parts.engine;
    let (mut live, unsure): (Vec<_>, Vec<_>) = page.into_iter().partition(|listed| {
        listed.deadline.filter(|_| engine.uses_layers_clock()).is_some_and(|deadline| {
            let now = engine.layer.clock.now_against(deadline);
            !engine.is_expired(&listed.key, Lifespan::until(deadline), now)
        })
    });
    let reads = stream::iter(unsure).map(|Listed { key, .. }| {
        let (store, extensions) = (engine.store(), extensions.clone());
        let has = match &tag {
            // The entry that is there by now may be another one, without the tag.
            Some(tag) => mutate(&parts, store, carries(key.clone(), tag), extensions),
            None => read(&parts, store, (key.clone(), Read::Has), extensions),
        };
        async {
            let is_live = match has.await? {
                Response::Written(outcomes) => outcomes.is_committed(),
                answer => matches!(answer, Response::Present),
            };
            Ok::<_, Error>(is_live.then_some(key))
        }
    });
    let mut reads = reads.buffer_unordered(engine.concurrency());
    while let Some(key) = reads.try_next().await? {
        live.extend(key.map(Listed::from));
    }
    Ok(live)
}

/// Asks whether `key` has a live value with `tag`.
fn carries(key: Key, tag: &Key) -> Mutation {
    let guard = Guard::Tagged(Box::new(tag.clone()));
    Mutation::Write(key, Write { guard, action: Action::Check })
}

/// The live keys that carry `tag`, on a store whose tag index is the layer's lists.
pub(super) async fn tagged_in_lists(
    parts: Arc<Parts>,
    tag: Key,
    extensions: Extensions,
) -> Result<Response, Error> {
    let (engine, mut listed, mut tagged) = (&parts.engine, Vec::new(), Vec::new());
    let run = |mutation| mutate(&parts, engine.store(), mutation, extensions.clone());
    for list in tag_lists::lists_of(&tag) {
        if let Some(list) = run(Mutation::Read(list, Read::Get)).await?.into_value()? {
            listed.extend(tag_lists::members(&list.into_bytes()?)?);
        }
    }
    let checks = stream::iter(listed).map(|Member { key, .. }| {
        let check = run(carries(key.clone(), &tag));
        async { Ok::<_, Error>((key, check.await?.into_committed()?)) }
    });
    for (key, carries_tag) in
        checks.buffer_unordered(engine.concurrency()).try_collect::<Vec<_>>().await?
    {
        if carries_tag {
            tagged.push(key);
            continue;
        }
        let (engine, stale) = (Arc::clone(engine), Membership { tag: tag.clone(), key });
        let leave =
            async move { engine.leave_tag_list(&mut engine.background_handle(), &stale).await };
        detach(Progress::committed(), leave).await?;
    }
    Ok(Response::Keys(tagged.into_iter().collect()))
}

/// On a plain store it prefers to delete key by key, since each record then follows its key under the
/// lock. An indexed store has no records, and is quicker with one `Clear`.
pub(super) async fn clear(
    parts: Arc<Parts>,
    prefix: Key,
    extensions: Extensions,
) -> Result<Response, Error> {
    let cleared = match parts.engine.capabilities.kind {
        Kind::Plain => {
            delete_each(&parts, &prefix, &extensions).await?
                || clear_at_once(&parts, &prefix, &extensions).await?
        }
        Kind::Indexed { .. } => {
            clear_at_once(&parts, &prefix, &extensions).await?
                || delete_each(&parts, &prefix, &extensions).await?
        }
        Kind::Native(_) => delete_each(&parts, &prefix, &extensions).await?,
    };
    Ok(if cleared { Response::written(true) } else { Response::Unsupported })
}

/// Gives `false` if the store cannot list its keys.
async fn delete_each(
    parts: &Arc<Parts>,
    prefix: &Key,
    extensions: &Extensions,
) -> Result<bool, Error> {
    let Some(stored) = ask(parts, Op::Keys { prefix: prefix.clone() }, extensions).await? else {
        return Ok(false);
    };
    // Reserved keys stay unless the prefix names them: overlapping writes still need the lists of
    // tagged keys, which each delete takes its key off.
    let is_cleared = |listed: &Listed| ready(prefix.is_reserved() || !listed.key.is_reserved());
    let stored = stored.into_listing()?.try_filter(is_cleared);
    let deletes = stored.map_ok(|Listed { key, .. }| {
        let delete = Mutation::Write(key, Write { guard: Guard::Always, action: Action::Delete });
        mutate(parts, parts.engine.store(), delete, extensions.clone())
    });
    let mut deletes = deletes.try_buffer_unordered(parts.engine.concurrency());
    while deletes.try_next().await?.is_some() {
        tokio::task::coop::consume_budget().await;
    }
    Ok(true)
}

/// Gives `false` if the store does not know `Clear`.
async fn clear_at_once(
    parts: &Parts,
    prefix: &Key,
    extensions: &Extensions,
) -> Result<bool, Error> {
    if parts.engine.log.is_on() {
        // What has expired already must still make its event.
        parts.sweeper.sweep(Mode::Thorough).await?;
    }
    let Some(answer) = ask(parts, Op::Clear { prefix: prefix.clone() }, extensions).await? else {
        return Ok(false);
    };
    answer.into_committed()?;
    // Only the store knows which writes overlapped the clear, so the sweeper asks it.
    let index = &parts.engine.index;
    index.recorded_keys(prefix).iter().for_each(|key| index.recheck_soon(key));
    Ok(true)
}
