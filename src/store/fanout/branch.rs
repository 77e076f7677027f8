//! One target of a fanout, behind a `TtlService` of its own.
//!
//! That service builds every operation on a plain target, and keeps that target's records, so a
//! write that reaches only some targets is still reclaimed from exactly those. In front of a target
//! that enforces expiry itself, it only passes requests on.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::{parts, stale::StaleKeys, trust::MAX_LAG};
use crate::{
    protocol::{
        BoxStore, Error, Expiry, Extensions, Guard, Key, Op, Remaining, Request, Response, Staged,
        Terms, Value, send,
    },
    ttl::TtlService,
};

/// Whether a target made a change, or how it failed.
pub(super) type Committed = Result<bool, Error>;

/// A value, and how long it has left in the target that it was read from.
pub(super) type Entry = (Value, Remaining);

pub(super) struct Branch {
    pub(super) name: Arc<str>,
    /// Its place among the targets.
    pub(super) index: usize,
    pub(super) repair: bool,
    pub(super) service: TtlService<BoxStore>,
    /// Always empty for the authority.
    pub(super) stale: Arc<StaleKeys>,
    /// Whether its copies must end soon, because nothing would report that they are outdated.
    pub(super) short_lived: AtomicBool,
}

impl Branch {
    pub(super) fn send(
        &self,
        op: Op,
        extensions: &Extensions,
    ) -> impl Future<Output = Result<Response, Error>> + use<> {
        self.send_request(Request { op, extensions: extensions.clone() })
    }

    fn send_request(
        &self,
        mut request: Request,
    ) -> impl Future<Output = Result<Response, Error>> + use<> {
        if self.short_lived.load(Ordering::SeqCst) && request.op.describe().takes_expiry {
            let cap = Staged::new(None, Expiry::Never, Terms::after(MAX_LAG));
            let staged = request.extensions.staged().map_or(cap, |staged| staged.min(cap));
            request.extensions.stage(staged);
        }
        send(self.service.clone(), request)
    }

    /// Sends a copy of `request`. A `Set` of an uploaded stream gets this target's own upload.
    pub(super) async fn forward(&self, request: &Request) -> Result<Response, Error> {
        let mut request =
            request.try_clone().ok_or_else(|| Error::unsupported("repeating an upload"))?;
        if let Op::Set { value, .. } = &mut request.op {
            *value = parts::part(value, self.index)?;
        }
        self.send_request(request).await
    }

    /// Reads the entry to copy to other targets. An idle one is not copied, since reads of a copy
    /// would not renew the original. Nor is a reserved key, which emptying a follower would leave.
    pub(super) async fn entry_to_copy(
        &self,
        key: &Key,
        extensions: &Extensions,
    ) -> Result<Option<Entry>, Error> {
        if key.is_reserved() {
            return Ok(None);
        }
        let load = Op::Load { key: key.clone(), renew: false };
        let entry = self.send(load, &extensions.clone().without_expiry()).await?.into_entry()?;
        Ok(entry.filter(|(_, remaining)| !remaining.lifespan().is_idle()))
    }

    /// Stores another target's value, with that target's deadline. With `own_default`, this
    /// target's default may shorten it.
    pub(super) async fn store_copy(
        &self,
        key: &Key,
        (value, remaining): &Entry,
        guard: Guard,
        extensions: &Extensions,
        own_default: bool,
    ) -> Committed {
        let mut extensions = extensions.clone().without_expiry();
        if let Some(content_type) = value.content_type() {
            extensions.set_content_type(content_type);
        }
        let mut value = value.clone();
        if value.is_stream() {
            let upload = Op::Upload { key: key.clone(), body: value.into_stream() };
            value = self.send(upload, &extensions).await?.into_required()?;
        }
        // The targets may be on different clocks, so both the deadline and the time left bind.
        let deadline = remaining.expires_at().map_or(Expiry::Never, Expiry::At);
        let left = remaining.left().map_or(Terms::NEVER, Terms::after);
        extensions.stage(Staged::new(None, deadline, left));
        if !own_default {
            extensions.set_expiry(deadline);
        }
        self.send(Op::Set { key: key.clone(), value, guard }, &extensions).await?.into_committed()
    }

    pub(super) async fn drop_copy(
        &self,
        key: &Key,
        guard: Guard,
        extensions: &Extensions,
    ) -> Committed {
        let delete = Op::Delete { key: key.clone(), guard };
        self.send(delete, &extensions.clone().without_expiry()).await?.into_committed()
    }
}
