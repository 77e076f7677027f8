//! The way from a call to the service. On it, a request waits for any loaded value that it must
//! not overtake, and is refused if the stack would ignore a part of it.

use futures_util::FutureExt;
use tokio::sync::Mutex;

use super::{
    Kv,
    dispatch::Answer,
    load::{Breaker, Flights, Records, Refreshes},
    stack::Stack,
};
use crate::{
    protocol::{
        ByteStream, Capabilities, Error, Extensions, Guard, Hello, Key, Op, Request, Response,
        Value,
    },
    sync::{Progress, detach},
};

/// In the extensions of an upload: the condition of the write that commits it.
pub(super) struct CommitGuard(pub(super) Guard);

impl Kv {
    pub(super) fn flights(&self) -> &Flights {
        &self.0.flights
    }

    #[inline]
    pub(super) fn breaker(&self) -> &Breaker {
        &self.0.breaker
    }

    #[inline]
    pub(super) fn records(&self) -> &Records {
        &self.0.records
    }

    pub(super) fn refreshes(&self) -> &Refreshes {
        &self.0.refreshes
    }

    pub(super) fn update_turn(&self, key: &Key) -> &Mutex<()> {
        let Stack { update_turns, .. } = &*self.0;
        &update_turns[key.hash_code() as usize % update_turns.len()]
    }

    #[inline]
    pub(super) fn dispatch_get(&self, key: Key) -> Answer {
        let (is_too_long, get) = (key.is_too_long(), Op::Get { key }.into());
        if is_too_long { self.dispatch(get) } else { self.0.service.dispatch(get) }
    }

    #[inline]
    pub(super) fn dispatch(&self, request: Request) -> Answer {
        let enforced = self.0.capabilities.get().is_some_and(Capabilities::enforces_expiry);
        if enforced
            && !self.0.flights.any()
            && !self.0.records.are_ended_by(&request)
            && !matches!(request.op, Op::Upload { .. })
        {
            return self.0.service.dispatch(request);
        }
        self.dispatch_with_checks(request)
    }

    /// Sends a request that none of the other calls builds, with the same checks as theirs.
    ///
    /// # Errors
    ///
    /// Those of the operation.
    #[doc(hidden)]
    pub async fn send(&self, request: Request) -> Result<Response, Error> {
        self.dispatch(request).wait().await
    }

    fn dispatch_with_checks(&self, request: Request) -> Answer {
        let flights = &self.0.flights;
        let storing = if flights.any() { flights.overrule(&request.op) } else { Vec::new() };
        let ends_records = self.0.records.are_ended_by(&request);
        let needs_no_check = self.0.capabilities.get().is_some_and(Capabilities::enforces_expiry)
            || request.op.guard().is_none_or(Guard::is_always)
                && !request.extensions.has_expiry()
                && request.extensions.labels().is_none();
        let is_simple = needs_no_check && !ends_records && !matches!(request.op, Op::Upload { .. });
        if is_simple && storing.is_empty() && request.check_limits().is_ok() {
            return self.0.service.dispatch(request);
        }
        let kv = self.clone();
        let work = async move {
            kv.wait_for_loads(storing).await?;
            if ends_records {
                return kv.send_and_end_records(request).await;
            }
            kv.check_and_send(request).await
        };
        Answer::Later(work.boxed())
    }

    /// Waits until the loads of the keys with these hashes have stored their values.
    pub(super) async fn wait_for_loads(&self, storing: Vec<u64>) -> Result<(), Error> {
        for hash in storing {
            let kv = self.clone();
            let stored = async move { kv.flights().storing.lock(hash).await.map(drop) };
            detach(Progress::default(), stored).await?;
        }
        Ok(())
    }

    pub(super) async fn check_and_send(&self, request: Request) -> Result<Response, Error> {
        request.check_limits()?;
        request.extensions.expiry()?;
        let stack = self.capabilities().await?;
        if !stack.enforces_expiry() {
            request.extensions.refuse_expiry()?;
            if request.extensions.labels().is_some() {
                return Err(Error::unsupported(
                    "tags or a content type that nothing would keep; wrap the store in a `TtlLayer`",
                ));
            }
        }
        let commit_guard = request.extensions.get().map(|CommitGuard(guard)| guard);
        let guard = request.op.guard().or(commit_guard);
        if !stack.guards && guard.is_some_and(|guard| !guard.is_always()) {
            return Err(Error::unsupported(
                "a condition that nothing would check; wrap the store in a `TtlLayer`",
            ));
        }
        match request.op {
            Op::Upload { key, body } => self.upload_and_set(key, body, request.extensions).await,
            _ => self.send_unchecked(request).await,
        }
    }

    async fn upload_and_set(
        &self,
        key: Key,
        body: ByteStream,
        extensions: Extensions,
    ) -> Result<Response, Error> {
        let value: Value = if self.capabilities().await?.streams {
            let op = Op::Upload { key: key.clone(), body };
            let upload = Request { op, extensions: extensions.clone() };
            self.send_unchecked(upload).await?.into_required()?
        } else {
            body.into_bytes().await?.into()
        };
        let guard = extensions.get().map_or(Guard::Always, |CommitGuard(guard)| guard.clone());
        self.send(Request { op: Op::Set { key, value, guard }, extensions }).await
    }

    /// What the stack says of itself. It is asked once.
    ///
    /// # Errors
    ///
    /// The store's, and then the next call asks again.
    #[doc(hidden)]
    pub async fn capabilities(&self) -> Result<&Capabilities, Error> {
        if let Some(known) = self.0.capabilities.get() {
            return Ok(known);
        }
        let answer = self.send_unchecked(Op::Hello(Hello::default()).into()).await;
        let answer = Response::read_capabilities(answer)?;
        Ok(self.0.capabilities.get_or_init(|| answer))
    }

    async fn send_unchecked(&self, request: Request) -> Result<Response, Error> {
        self.0.service.dispatch(request).wait().await
    }
}
