//! How a write ends the records of its keys, and so the loads and the stale values of any instance.
//!
//! A write that leaves a value wins over a load by itself, as a load stores only where it found
//! none. A write that removes a value leaves no trace, so it also reads the key's record. That read
//! costs no extra round trip, unless there is a record.

use std::time::SystemTime;

use futures_util::future::{join, try_join_all};

use super::record::{Place, Record, Records, digest};
use crate::{
    client::Kv,
    protocol::{Description, Error, Expiry, Guard, Key, Limit, Op, Request, Response, Writes},
};

impl Records {
    /// Whether `request` has to go through [`Kv::send_and_end_records`].
    #[inline]
    pub(in crate::client) fn are_ended_by(&self, request: &Request) -> bool {
        if self.keeps_stale() {
            return !matches!(request.op.describe().writes, Writes::Nothing);
        }
        self.may_be_shared() && removes_any(request)
    }
}

#[inline]
fn removes_any(request: &Request) -> bool {
    let op = request.op.describe();
    removes(&op, request) || op.calls.iter().any(|call| removes(&call.op.describe(), call))
}

/// Whether `request`, which `op` describes, leaves its key or those under its prefix without a value.
#[inline]
fn removes(op: &Description<'_>, request: &Request) -> bool {
    let is_over = || match request.extensions.expiry() {
        Ok(Some(Expiry::After(ttl))) => ttl.is_zero(),
        Ok(Some(Expiry::At(deadline))) => deadline <= SystemTime::now(),
        _ => false,
    };
    op.removes || op.takes_expiry && op.guard.is_some() && is_over()
}

/// A key that a request writes.
struct Written {
    key: Key,
    is_removed: bool,
}

fn written_by(request: &Request) -> Vec<Written> {
    let op = request.op.describe();
    if !op.calls.is_empty() {
        return op.calls.iter().flat_map(written_by).collect();
    }
    let is_removed = |key| removes(&op, request) && op.key == Some(key);
    let mut keys = op.writes.keys().to_vec();
    // A move onto itself changes nothing.
    keys.retain(|key| !key.is_reserved() && op.writes.keys() != [*key, *key]);
    keys.into_iter().map(|key| Written { key: key.clone(), is_removed: is_removed(key) }).collect()
}

impl Kv {
    pub(in crate::client) async fn send_and_end_records(
        &self,
        request: Request,
    ) -> Result<Response, Error> {
        request.check_limits()?;
        let Some(place) = self.record_place().await? else {
            return self.check_and_send(request).await;
        };
        if let Op::Clear { prefix } = &request.op {
            self.send_internal(Op::Clear { prefix: place.under(prefix) }.into()).await?;
            return self.check_and_send(request).await;
        }
        let mut written = written_by(&request);
        written.retain(|each| each.is_removed || self.records().keeps_stale());
        let op = request.op.describe();
        let has_condition = !op.calls.is_empty() || op.guard.is_some_and(|it| !it.is_always());
        let is_repeatable = op.repeatable;

        let found = try_join_all(written.iter().map(|each| self.has_record(place, &each.key)));
        let (answer, found) = join(self.check_and_send(request), found).await;
        let answer = answer?;
        if has_condition && matches!(&answer, Response::Written(it) if !it.is_committed()) {
            return Ok(answer);
        }
        let found = found.unwrap_or_else(|_| vec![true; written.len()]);
        let recorded = written.iter().zip(found).filter(|(_, found)| *found);
        match try_join_all(recorded.map(|(each, _)| self.end_record(place, each))).await {
            Err(error) if is_repeatable => return Err(Error::store(error)),
            // A retry would not give the same answer, so the failure is only logged.
            Err(error) => tracing::warn!(%error, "a write could not overrule a load"),
            Ok(_) => {}
        }
        Ok(answer)
    }

    async fn has_record(&self, place: &Place, key: &Key) -> Result<bool, Error> {
        match self.send_internal(Request::get(place.key_for(key))).await {
            Err(Error::TooLarge { limit: Limit::Key, .. }) => Ok(false),
            found => Ok(found?.into_value()?.is_some()),
        }
    }

    /// The load may have stored its value just after the write removed the one before. That value goes
    /// too, but none that another caller has written since.
    async fn end_record(&self, place: &Place, written: &Written) -> Result<(), Error> {
        let take = Op::Take { key: place.key_for(&written.key) };
        let record = self.send_internal(take.into()).await?.into_value()?;
        let record = record.and_then(|record| Record::decode(record.into_bytes().ok()?));
        let Some(Record { stored: stored @ 1.., .. }) = record.filter(|_| written.is_removed)
        else {
            return Ok(());
        };
        let load = Op::Load { key: written.key.clone(), renew: false };
        if let Some((value, _)) = self.send_internal(load.into()).await?.into_entry()?
            && let Some(loaded) = value.payload().filter(|bytes| digest(bytes) == stored)
        {
            let delete =
                Op::Delete { key: written.key.clone(), guard: Guard::equals(loaded.clone()) };
            self.send_internal(delete.into()).await?.into_committed()?;
        }
        Ok(())
    }
}
