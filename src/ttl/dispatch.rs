//! Which code serves each operation.

use std::{sync::Arc, time::Duration};

use futures_util::FutureExt;

use super::{
    engine::{Action, Mutation, Read, Write},
    fast::{self, ReadyStore},
    layer::TtlLayer,
    listing, mutate,
    startup::Parts,
    sweeper::Mode,
};
use crate::{
    events,
    protocol::{
        ByteStream, Capabilities, Changes, Error, Extensions, Guard, Key, Kind, Limit, Op, OpKind,
        Request, Response, Start, Store, Subscription, Terms,
    },
    sync::{Detached, Progress, detach},
};

/// Serves a request that is not passed on to a native store.
pub(super) fn serve<S: Store>(
    parts: &Arc<Parts>,
    store: &mut ReadyStore<S>,
    Request { op, extensions }: Request,
) -> Result<Detached<Response>, Error> {
    let stage = || parts.engine.layer.stage(&extensions);
    let mutation = match op {
        Op::Get { key } => Mutation::Read(key, Read::Get),
        Op::Has { key } => Mutation::Read(key, Read::Has),
        Op::Ttl { key } => Mutation::Read(key, Read::Ttl),
        Op::Load { key, renew } => Mutation::Read(key, Read::Load { renew }),
        op @ (Op::Set { .. } | Op::Expire { .. } | Op::Delete { .. }) => {
            let (key, write) = write(&parts.engine.layer, op, &extensions)?;
            Mutation::Write(key, write)
        }
        Op::Atomic(_) if parts.engine.capabilities.enforces_expiry() => {
            return Err(Error::unsupported(
                "`atomic`, as this store cannot write several keys at once",
            ));
        }
        Op::Atomic(calls) => {
            let layer = &parts.engine.layer;
            let writes = calls.into_iter().map(|call| write(layer, call.op, &call.extensions));
            let (keys, writes) = writes.collect::<Result<_, _>>()?;
            Mutation::Atomic(keys, writes)
        }
        Op::Increment { key, by } => Mutation::Increment(key, by, stage()?),
        Op::Take { key } => Mutation::Take(key),
        Op::Copy { from, to } | Op::Move { from, to } if from == to => {
            Mutation::Write(from, Write { guard: Guard::Present, action: Action::Check })
        }
        Op::Copy { from, to } => Mutation::Copy([from, to]),
        Op::Move { from, to } => Mutation::Move([from, to]),

        Op::Upload { key, body } => {
            // A bad TTL is refused now, not after the upload.
            stage()?;
            let upload = upload(without_permit(parts, store), key, body, extensions);
            return Ok(Detached::Local(upload.boxed()));
        }
        Op::Tagged { tag } if parts.engine.keeps_tag_lists() => {
            return cancellable(listing::tagged_in_lists(
                without_permit(parts, store),
                tag,
                extensions,
            ));
        }
        list @ (Op::Keys { .. } | Op::Tagged { .. }) => {
            return cancellable(listing::live_keys(without_permit(parts, store), list, extensions));
        }
        Op::Clear { prefix } => {
            return cancellable(listing::clear(without_permit(parts, store), prefix, extensions));
        }
        Op::Subscribe(subscription) => {
            return cancellable(subscribe(without_permit(parts, store), *subscription));
        }
        Op::Groups { .. } | Op::DeleteGroup(_) if parts.engine.capabilities.enforces_expiry() => {
            return Err(Error::unsupported("expiry events, on this store"));
        }
        Op::Groups { prefix } => {
            let log = Arc::clone(&without_permit(parts, store).engine.log);
            return cancellable(async move {
                events::groups(&log, &prefix).await.map(Response::Groups)
            });
        }
        Op::DeleteGroup(group) => {
            let log = Arc::clone(&without_permit(parts, store).engine.log);
            return cancellable(async move {
                events::delete_group(&log, &group).await.map(Response::written)
            });
        }
        Op::StartEvents(settings) => {
            let parts = without_permit(parts, store);
            return cancellable(async move {
                parts.start_events(*settings).await.map(|()| Response::Done)
            });
        }
        watch @ Op::Watch { .. } => {
            return cancellable(changes(without_permit(parts, store), watch, extensions));
        }
        Op::Ping | Op::Stats if parts.engine.capabilities.enforces_expiry() => {
            return Ok(store.answer(Ok(Response::Unsupported)));
        }
        question @ (Op::Ping | Op::Stats) => {
            let parts = without_permit(parts, store);
            return cancellable(async move {
                let answer = listing::ask(&parts, question, &extensions).await?;
                Ok(answer.unwrap_or(Response::Unsupported))
            });
        }
        Op::Sweep => {
            let parts = without_permit(parts, store);
            let sweep =
                async move { parts.sweeper.sweep(Mode::Thorough).await.map(Response::Swept) };
            return Ok(detach(Progress::committed(), sweep));
        }
        Op::Close => {
            let parts = without_permit(parts, store);
            let close = async move { listing::ask(&parts, Op::Close, &extensions).await };
            return Ok(detach(
                Progress::committed(),
                close.map(|closed| closed.map(|_| Response::Done)),
            ));
        }
        Op::Hello(_) => return Ok(store.answer(Ok(capabilities(&parts.engine.layer).into()))),
        // The service answers the first with gets. A layer sends the others, and does not answer them.
        Op::GetMany { .. }
        | Op::DeleteDue(_)
        | Op::Read { .. }
        | Op::Commit(_)
        | Op::Due { .. }
        | Op::Log(_) => {
            return Ok(store.answer(Ok(Response::Unsupported)));
        }
    };
    Ok(match mutation {
        Mutation::Read(key, read) if parts.engine.reads_by_get(read) => {
            let get = Request { op: Op::Get { key: key.clone() }, extensions };
            fast::read(parts, store, key, read, get)
        }
        Mutation::Read(key, read) => mutate::read(parts, store.take(), (key, read), extensions),
        mutation => fast::change(parts, store, mutation, extensions),
    })
}

/// The key and the write of a `Set`, an `Expire` or a `Delete`.
fn write(layer: &TtlLayer, op: Op, extensions: &Extensions) -> Result<(Key, Write), Error> {
    let (key, guard, action) = match op {
        Op::Set { key, value, guard } => {
            let (labels, keep_labels) = (extensions.labels().cloned(), extensions.keeps_labels());
            (
                key,
                guard,
                Action::Set { value, expiry: layer.stage(extensions)?, labels, keep_labels },
            )
        }
        Op::Expire { key, guard } => (key, guard, Action::Expire(layer.stage(extensions)?)),
        Op::Delete { key, guard } => (key, guard, Action::Delete),
        other => return Err(Error::invalid_call(format!("`{}` is no plain write", other.name()))),
    };
    Ok((key, Write { guard, action }))
}

/// Adds what a native store needs to a request that is passed on to it.
pub(super) fn prepare_for_native(parts: &Parts, request: &mut Request) -> Result<(), Error> {
    let layer = &parts.engine.layer;
    let keeps_tags =
        matches!(parts.engine.capabilities.kind, Kind::Native(ops) if ops.contains(OpKind::Tagged));
    if !keeps_tags && request.extensions.labels().is_some() {
        return Err(Error::unsupported("tags and content types, on this store"));
    }
    if let Op::Atomic(calls) = &mut request.op {
        calls.iter_mut().try_for_each(|call| prepare_for_native(parts, call))?;
    } else if request.op.describe().takes_expiry {
        request.extensions.stage(layer.stage(&request.extensions)?);
    } else if let Op::Upload { body, .. } = &mut request.op {
        layer.stage(&request.extensions)?;
        body.limit(layer.max_stream_len, Limit::Stream);
    } else if let Op::Subscribe(subscription) = &mut request.op {
        subscription.events_on |= layer.events.start != Start::Never;
    }
    request.extensions.set_context(parts.engine.capabilities.context.as_ref());
    Ok(())
}

/// What a service says of itself: to a layer above, it is a native store.
pub(super) fn capabilities(layer: &TtlLayer) -> Capabilities {
    let (default_expiry, clock) = (Some(layer.default), Some(layer.clock.clone()));
    let max_ttl = (layer.cap != Terms::NEVER).then(|| Duration::from_millis(layer.cap.after));
    Capabilities { default_expiry, max_ttl, clock, ..Capabilities::complete() }
}

/// For work that calls the store later, or more than once, through handles of its own.
fn without_permit<S: Store>(parts: &Arc<Parts>, store: &mut ReadyStore<S>) -> Arc<Parts> {
    store.release();
    Arc::clone(parts)
}

/// Work that ends if its caller goes away.
fn cancellable(
    work: impl Future<Output = Result<Response, Error>> + Send + 'static,
) -> Result<Detached<Response>, Error> {
    Ok(detach(Progress::default(), work))
}

/// A store without streams gets the body as a plain value.
async fn upload(
    parts: Arc<Parts>,
    key: Key,
    mut body: ByteStream,
    extensions: Extensions,
) -> Result<Response, Error> {
    let engine = &parts.engine;
    body.limit(engine.layer.max_stream_len, Limit::Stream);
    if !engine.capabilities.streams {
        return Ok(Response::Value(body.into_bytes().await?.into()));
    }
    let mut store = engine.handle(engine.store(), extensions, Progress::committed());
    store.call(Op::Upload { key, body }).await
}

/// A store whose clock is outside this process is shared, even if it does not say so.
async fn changes(parts: Arc<Parts>, watch: Op, extensions: Extensions) -> Result<Response, Error> {
    let engine = &parts.engine;
    let store = &engine.capabilities;
    if !store.shared && (engine.uses_layers_clock() || store.clock.is_some()) {
        return Ok(Response::Unsupported);
    }
    let mut answer = None;
    if !store.enforces_expiry() {
        let mut store = engine.handle(engine.store(), extensions, Progress::committed());
        answer = store.call_optional(watch).await?;
    }
    Ok(answer.unwrap_or_else(|| Response::Changes(Changes::unreported())))
}

async fn subscribe(parts: Arc<Parts>, subscription: Subscription) -> Result<Response, Error> {
    let engine = &parts.engine;
    if engine.capabilities.enforces_expiry() {
        return Err(Error::unsupported("expiry events, on this store"));
    }
    if !subscription.events_on && engine.layer.events.start == Start::Never {
        return Err(Error::EventsOff);
    }
    let events = events::subscribe(Arc::clone(&engine.log), subscription).await?;
    parts.wake_background.notify_one();
    Ok(Response::Events(events))
}
