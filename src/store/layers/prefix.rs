use std::task::{Context, Poll};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tower_layer::Layer;
use tower_service::Service;

use super::{
    inner::{Inner, may_hold_envelopes},
    shared_log::SharedLog,
};
use crate::protocol::{
    Error, Extensions, Key, Kind, Labels, Limit, Op, Request, Response, Store, Value,
};

/// Keeps a service's keys, tags and groups under a prefix, so that several can share one store.
///
/// ```
/// use std::time::Duration;
/// use tower::ServiceBuilder;
/// use tower_ttl::{Kv, TtlLayer, store::{Memory, PrefixLayer}};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let store = Memory::new();
/// let [shop, blog] = ["shop:", "blog:"].map(|prefix| {
///     let stack = ServiceBuilder::new().layer(TtlLayer::new(Duration::from_secs(60)));
///     Kv::new(stack.layer(PrefixLayer::new(prefix)).service(store.clone()))
/// });
/// shop.set("title", "Shop").await?;
/// assert_eq!(blog.get("title").await?, None);
/// # Ok(()) }
/// ```
///
/// No prefix on a store may start with another, so end each with a separator. The prefix counts
/// against the limits on keys and tags, and one that no longer fits gives [`Error::TooLarge`].
/// Closing a service closes the store.
///
/// A store has one event log. On an indexed store each prefix gets its own events alone, and the
/// log has the largest retention and capacity that any of them has asked for. A native store keeps
/// the last settings that it was given, so give all its services the same settings.
#[derive(Clone, Debug)]
pub struct PrefixLayer {
    prefix: Key,
}

impl PrefixLayer {
    /// A layer that puts `prefix` before each key.
    pub fn new(prefix: impl Into<Key>) -> Self {
        Self { prefix: prefix.into() }
    }
}

impl<S> Layer<S> for PrefixLayer {
    type Service = Prefixed<S>;

    fn layer(&self, store: S) -> Prefixed<S> {
        let prefix = self.prefix.clone();
        Prefixed { inner: Inner::new(store), log: SharedLog::new(prefix.clone()), prefix }
    }
}

/// The part of a store whose keys start with a prefix. [`PrefixLayer`] makes it.
#[derive(Clone, Debug)]
pub struct Prefixed<S> {
    inner: Inner<S>,
    prefix: Key,
    log: SharedLog,
}

impl<S> Prefixed<S> {
    /// The whole store.
    pub fn get_ref(&self) -> &S {
        &self.inner.store
    }

    /// The whole store.
    pub fn into_inner(self) -> S {
        self.inner.store
    }
}

impl<S: Store> Prefixed<S> {
    async fn serve(self, Request { op, extensions }: Request) -> Result<Response, Error> {
        let Self { mut inner, prefix, log } = self;
        let Request { op, extensions } = match op {
            Op::Hello(hello) => {
                let mut capabilities = inner.handshake(hello).await?;
                capabilities.reserved_key_len += prefix.len() as u64;
                return Ok(capabilities.into());
            }
            // Settings that were narrowed to this prefix would turn off the events of every other
            // prefix.
            Op::StartEvents(settings) if settings.only.is_none() => {
                Request { op: Op::StartEvents(settings), extensions }
            }
            op => Request { op, extensions }.map_keys(|key| Key::joined(&prefix, &key)),
        };
        check_limits(&op, &extensions).map_err(|error| match error {
            Error::TooLarge { limit: limit @ (Limit::Key | Limit::Tag), max } => {
                Error::TooLarge { limit, max: max.saturating_sub(prefix.len() as u64) }
            }
            error => error,
        })?;
        let kind = inner.kind().await?;
        let mut answer = match op {
            Op::Log(op) => log.call(&mut inner, *op, extensions).await?,
            op => inner.call(Request { op, extensions }).await?,
        };
        if may_hold_envelopes(kind, &answer) {
            answer = answer.map_payloads(|value| Ok(unpack_if_tagged(value)))?;
        }
        // A native store hides reserved keys itself, but does not know them behind a prefix.
        let is_shown = move |key: &Key| !(key.is_reserved() && matches!(kind, Kind::Native(_)));
        Ok(answer.map_keys(move |key| key.strip_prefix(&prefix[..]).map(Key::new).filter(is_shown)))
    }
}

/// A write has its tags in the extensions, in its value or in its puts, by the kind of the store.
fn check_limits(op: &Op, extensions: &Extensions) -> Result<(), Error> {
    extensions.labels().map_or(Ok(()), Labels::check_limits)?;
    if let Some(attributes) = op.describe().value.and_then(Value::attributes) {
        attributes.labels.check_limits()?;
    }
    if let Op::Commit(commit) = op {
        commit.puts.iter().try_for_each(|put| put.attributes.labels.check_limits())?;
    }
    op.check_limits()
}

/// Any other value stays byte for byte as it is stored, since a guard may name it.
fn unpack_if_tagged(stored: Value) -> Value {
    let unpacked = stored.clone().unpack();
    match unpacked.attributes() {
        Some(attributes) if attributes.labels.tags().next().is_some() => unpacked,
        _ => stored,
    }
}

impl<S: Store> Service<Request> for Prefixed<S> {
    type Response = Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let (prefix, log) = (self.prefix.clone(), self.log.clone());
        Self { inner: self.inner.take(), prefix, log }.serve(request).boxed()
    }
}
