//! A write that is ready to be sent, alone or in an `atomic`, and conditions on decoded values.

use std::fmt;

use bytes::Bytes;

use super::Kv;
use crate::protocol::{Error, Guard, Request};

/// Says whether stored bytes decode to the value that a condition expects.
pub(super) type Matches<'a> = Box<dyn Fn(&[u8]) -> Result<bool, Error> + Send + Sync + 'a>;

/// A `set`, a `delete` or an `expire` for [`Atomic::with`](super::Atomic::with). Each of those calls
/// converts into this.
pub struct AtomicCall<'a> {
    pub(super) kv: &'a Kv,
    pub(super) request: Result<Request, Error>,
    /// For a keyspace's `if_equals`. Equal values need not have equal JSON, so the request's guard
    /// is only a first guess.
    pub(super) matches: Option<Matches<'a>>,
}

impl<'a> AtomicCall<'a> {
    pub(super) fn new(kv: &'a Kv, request: Result<Request, Error>) -> Self {
        Self { kv, request, matches: None }
    }

    pub(super) fn edit(mut self, change: impl FnOnce(&mut Request)) -> Self {
        if let Ok(request) = &mut self.request {
            change(request);
        }
        self
    }

    pub(super) fn guarded(self, guard: Guard) -> Self {
        Self { matches: None, ..self.edit(|request| set_guard(request, guard)) }
    }
}

pub(super) fn set_guard(request: &mut Request, condition: Guard) {
    if let Some(guard) = request.op.guard_mut() {
        *guard = condition;
    }
}

impl Kv {
    /// Sends the request that `join` makes of `calls`. If that is refused, and a condition holds for a
    /// stored value whose bytes differ from the guess, it tries again with those bytes.
    pub(super) async fn send_prepared(
        &self,
        calls: Vec<AtomicCall<'_>>,
        join: fn(Vec<Request>) -> Option<Request>,
    ) -> Result<bool, Error> {
        let (mut requests, mut conditions) = (Vec::with_capacity(calls.len()), Vec::new());
        for (index, call) in calls.into_iter().enumerate() {
            requests.push(call.request?);
            conditions.extend(call.matches.map(|matches| (index, matches)));
        }
        loop {
            let copies = requests.iter().filter_map(Request::try_clone).collect();
            let Some(request) = join(copies) else { return Ok(true) };
            if self.send(request).await?.into_committed()? {
                return Ok(true);
            }
            let mut is_worth_another_try = false;
            for (index, matches) in &conditions {
                let request = &mut requests[*index];
                let Some(stored) = self.stored_bytes(request).await? else { return Ok(false) };
                if !matches(&stored)? {
                    return Ok(false);
                }
                let guard = Guard::equals(stored);
                is_worth_another_try |= request.op.guard() != Some(&guard);
                set_guard(request, guard);
            }
            if !is_worth_another_try {
                return Ok(false);
            }
        }
    }

    async fn stored_bytes(&self, request: &Request) -> Result<Option<Bytes>, Error> {
        let key = request.op.key().cloned().unwrap_or_default();
        let Some((value, _)) = self.entry(key, false).await? else { return Ok(None) };
        value.read().await.map(Some)
    }
}

impl fmt::Debug for AtomicCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AtomicCall").finish_non_exhaustive()
    }
}
