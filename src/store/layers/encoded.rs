//! The service of a [`CodecLayer`].

use std::{
    mem,
    task::{Context, Poll},
};

use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use tower_layer::Layer;
use tower_service::Service;

use super::{CodecLayer, inner::Inner};
use crate::protocol::{
    Error, Found, Guard, Kind, Op, OpKind, OpSet, Request, Response, Store, Value,
};

/// The operations in which a store only keeps or moves a payload. The layer above builds any other
/// from these, on decoded values.
const OPAQUE: &[OpKind] = {
    use OpKind::*;
    &[
        Get,
        GetMany,
        Groups,
        DeleteGroup,
        Set,
        Delete,
        Has,
        Ttl,
        Load,
        Take,
        Expire,
        Copy,
        Move,
        Keys,
        Tagged,
        Clear,
        Watch,
        Sweep,
        StartEvents,
        Subscribe,
        Close,
        Hello,
        DeleteDue,
        Read,
        Commit,
        Due,
        Log,
    ]
};

/// How often a guarded write is tried before it gives [`Error::Busy`].
const ATTEMPTS: u32 = 100;

impl<S> Layer<S> for CodecLayer {
    type Service = Encoded<S>;

    fn layer(&self, store: S) -> Encoded<S> {
        Encoded { inner: Inner::new(store), codec: self.clone() }
    }
}

/// A store that holds encoded payloads. [`CodecLayer`] makes it.
#[derive(Clone, Debug)]
pub struct Encoded<S> {
    inner: Inner<S>,
    codec: CodecLayer,
}

impl<S> Encoded<S> {
    /// The store, which gives the encoded form.
    pub fn get_ref(&self) -> &S {
        &self.inner.store
    }

    /// The store, which gives the encoded form.
    pub fn into_inner(self) -> S {
        self.inner.store
    }
}

impl<S: Store> Encoded<S> {
    async fn serve(mut self, Request { mut op, extensions }: Request) -> Result<Response, Error> {
        if let Op::Hello(hello) = op {
            let mut capabilities = self.inner.handshake(hello).await?;
            capabilities.streams = false;
            if let Kind::Native(ops) = &mut capabilities.kind {
                let kept = Vec::from_iter(OPAQUE.iter().copied().filter(|&op| ops.contains(op)));
                *ops = OpSet::NATIVE_MINIMUM.with(&kept);
            }
            return Ok(capabilities.into());
        }
        if !OPAQUE.contains(&op.describe().kind) {
            return Ok(Response::Unsupported);
        }
        let kind = self.inner.kind().await?;
        let comparison = op.guard_mut().filter(|guard| matches!(guard, Guard::Equals(_)));
        let comparison = comparison.map(mem::take);
        let skips_payloads = matches!(op, Op::Read { payloads: false, .. });
        let request =
            Request { op: op.map_payloads(|value| self.codec.encode(value))?, extensions };
        let mut answer = match comparison {
            Some(guard) => self.write_if(kind, &guard, request).await?,
            None => self.inner.call(request).await?,
        };
        // A payload that nobody asked for must not keep an entry from being reclaimed.
        if let (Response::Snapshot(snapshot), true) = (&mut answer, skips_payloads) {
            for found in &mut snapshot.found {
                if let Found::Entry(entry) = found {
                    entry.payload = None;
                }
            }
        }
        self.codec.decode_answer(kind, answer)
    }

    /// Checks `guard` on the decoded value, and has the store check that the encoded one is unchanged.
    /// It may have changed while `guard` still holds, since equal values need not be encoded alike.
    async fn write_if(
        &mut self,
        kind: Kind,
        guard: &Guard,
        write: Request,
    ) -> Result<Response, Error> {
        for _ in 0..ATTEMPTS {
            let (Some(stored), Some(mut attempt)) =
                (self.read_stored(kind, &write).await?, write.try_clone())
            else {
                return Ok(Response::written(false));
            };
            let current = self.codec.decode_answer(kind, Response::Value(stored.clone()))?;
            if !guard.allows(current.into_value()?.as_ref()) {
                return Ok(Response::written(false));
            }
            if let Some(guard) = attempt.op.guard_mut() {
                *guard = Guard::equals(stored);
            }
            match self.inner.call(attempt).await? {
                Response::Written(outcomes) if matches!(outcomes.committed(), Ok(false)) => {}
                answer => return Ok(answer),
            }
        }
        Err(Error::Busy)
    }

    /// Reads the key of `write` past any front tier, and renews nothing.
    async fn read_stored(&mut self, kind: Kind, write: &Request) -> Result<Option<Value>, Error> {
        let key = write.op.key().cloned().unwrap_or_default();
        let mut extensions = write.extensions.clone().without_expiry();
        extensions.bypass_copies();
        if let Kind::Native(_) = kind {
            let load = Request { op: Op::Load { key, renew: false }, extensions };
            return Ok(self.inner.call(load).await?.into_entry()?.map(|(value, _)| value));
        }
        self.inner.call(Request { op: Op::Get { key }, extensions }).await?.into_value()
    }
}

impl<S: Store> Service<Request> for Encoded<S> {
    type Response = Response;
    type Error = Error;
    type Future = BoxFuture<'static, Result<Response, Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        Self { inner: self.inner.take(), codec: self.codec.clone() }.serve(request).boxed()
    }
}
