//! The operations that lock no key of their own: upload, keys, clear, sweep, events and close.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, TryStreamExt};

use super::{TtlService, shared::Shared};
use crate::{
    protocol::{
        ByteStream, Error, Extensions, Key, Lifespan, Limit, Listed, Listing, Op, Request,
        Response, Store, Timestamp, send,
    },
    sync::{Detached, Progress, detach},
};

pub(super) fn run<S: Store>(service: TtlService<S>, request: Request) -> Detached<Response> {
    let Request { op, extensions } = request;
    let shared = Arc::clone(&service.shared);
    match op {
        Op::Upload { key, body } => Detached::Local(upload(shared, key, body, extensions).boxed()),
        Op::Keys { prefix } => detach(Progress::default(), keys(service, prefix, extensions)),
        Op::Clear { prefix } => detach(Progress::default(), clear(service, prefix, extensions)),
        Op::Sweep => {
            detach(
                Progress::committed(),
                async move { shared.sweep_now().await.map(Response::Swept) },
            )
        }
        Op::StartEvents(settings) => detach(Progress::default(), async move {
            shared.start_events(shared.capabilities(), settings).await.map(|()| Response::Done)
        }),
        Op::Subscribe(subscription) => {
            detach(Progress::default(), async move { shared.subscribe(*subscription).await })
        }
        Op::Close => {
            shared.close();
            detach(Progress::committed(), async move {
                shared.ask(Op::Close, extensions).await?;
                Ok(Response::Done)
            })
        }
        _ => Detached::done(Ok(Response::Unsupported)),
    }
}

impl<S: Store> Shared<S> {
    /// Sends a request that a store need not know, and gives `None` if it does not.
    async fn ask(&self, op: Op, extensions: Extensions) -> Result<Option<Response>, Error> {
        match send(self.store(), Request { op, extensions: extensions.without_expiry() }).await {
            Ok(Response::Unsupported) | Err(Error::Unsupported { .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The store's own list, expired keys included, or `None` if it cannot list.
    pub(super) async fn list(
        &self,
        prefix: Key,
        extensions: Extensions,
    ) -> Result<Option<Listing>, Error> {
        self.ask(Op::Keys { prefix }, extensions).await?.map(Response::into_listing).transpose()
    }
}

async fn upload<S: Store>(
    shared: Arc<Shared<S>>,
    key: Key,
    body: ByteStream,
    extensions: Extensions,
) -> Result<Response, Error> {
    // A bad TTL is refused now, not after the upload.
    shared.layer.stage(&extensions)?;
    let body = body.at_most(shared.layer.max_stream_len, Limit::Stream);
    if !shared.capabilities().streams {
        return Ok(Response::Value(body.into_bytes().await?.into()));
    }
    let upload = Request { op: Op::Upload { key, body }, extensions: extensions.without_expiry() };
    send(shared.store(), upload).await
}

async fn keys<S: Store>(
    service: TtlService<S>,
    prefix: Key,
    extensions: Extensions,
) -> Result<Response, Error> {
    let shared = Arc::clone(&service.shared);
    let Some(stored) = shared.list(prefix, extensions.clone()).await? else {
        return Ok(Response::Unsupported);
    };
    let live = stored.try_filter_map(move |listed| {
        let is_live = |deadline: Timestamp| {
            let now = shared.layer.time.now_against(deadline);
            !shared.ledger.is_expired(&listed.key, Lifespan::until(deadline), now)
        };
        let has = (!listed.deadline.is_some_and(is_live)).then(|| {
            let op = Op::Has { key: listed.key.clone() };
            send(service.clone(), Request { op, extensions: extensions.clone() }).boxed()
        });
        async move {
            let Some(has) = has else { return Ok(Some(listed)) };
            Ok(matches!(has.await?, Response::Present).then(|| Listed::from(listed.key)))
        }
    });
    Ok(Response::Keys(Listing::new(live)))
}

/// Deletes key by key where it can, since then each record follows its key under the lock.
async fn clear<S: Store>(
    service: TtlService<S>,
    prefix: Key,
    extensions: Extensions,
) -> Result<Response, Error> {
    let shared = Arc::clone(&service.shared);
    if !shared.capabilities().due_index
        && let Some(stored) = shared.list(prefix.clone(), extensions.clone()).await?
    {
        let deletes = stored.map_ok(move |listed| {
            let op = Request::delete(listed.key).op;
            send(service.clone(), Request { op, extensions: extensions.clone() })
        });
        let mut deletes = deletes.try_buffer_unordered(shared.concurrency());
        while deletes.next().await.transpose()?.is_some() {}
        return Ok(Response::written(true));
    }
    if shared.reporter.active().is_some() {
        // What has expired already must still make its event.
        shared.sweep_now().await?;
    }
    let Some(answer) = shared.ask(Op::Clear { prefix: prefix.clone() }, extensions).await? else {
        return Ok(Response::Unsupported);
    };
    answer.into_committed()?;
    // Only the store knows which writes overlapped the clear, so the sweeper asks it.
    let recorded = shared.ledger.locks.states().flat_map(|records| {
        records.deadlines.keys().filter(|key| key.starts_with(&prefix)).cloned().collect::<Vec<_>>()
    });
    for key in recorded.collect::<Vec<_>>() {
        shared.ledger.check_soon(&key);
    }
    Ok(Response::written(true))
}
