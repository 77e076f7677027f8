//! Answering a read without the key's lock, which most reads can do.

use super::{
    draft::{State, Stored},
    handle::StoreHandle,
    indexed,
    mutation::Read,
    plain,
    state::Engine,
};
use crate::protocol::{Error, Key, Kind, Remaining, Response, Timestamp, Value};

/// `None` if the read needs the key's lock, to renew its entry or because that has expired. A write
/// that started before the deadline may still be replacing an expired entry.
type Unlocked = Option<Result<Response, Error>>;

impl Engine {
    /// Whether `read` is sent to the store as a `Get`. An indexed store gets a `Read` where that
    /// saves moving the payload, or is the way to its time.
    #[inline]
    pub(in crate::ttl) fn reads_by_get(&self, read: Read) -> bool {
        match self.capabilities.kind {
            Kind::Plain => true,
            Kind::Indexed { own_clock } => {
                !own_clock && matches!(read, Read::Get | Read::Load { .. })
            }
            Kind::Native(_) => false,
        }
    }

    /// Answers `read` from what the store gave to a `Get`.
    pub(in crate::ttl) fn answer_from(
        &self,
        key: &Key,
        read: Read,
        found: Option<Value>,
    ) -> Unlocked {
        let Some(raw) = found else { return Some(Ok(Response::Missing)) };
        let needs_record =
            self.capabilities.kind == Kind::Plain && !raw.is_written_by(self.index.writer);
        let stored = plain::open(&self.index, key, raw);
        let lifespan = stored.attributes.lifespan;
        let now = match read {
            Read::Get | Read::Has if !lifespan.is_idle() => {
                self.layer.clock.now_against(lifespan.deadline())
            }
            _ => self.layer.clock.now(),
        };
        let answer = self.answer_if_live(key, read, &stored, now)?;
        if needs_record {
            self.index.restore(key, lifespan.deadline());
        }
        Some(answer)
    }

    /// Answers `read` with one `Read` of an indexed store.
    pub(in crate::ttl) async fn read_unlocked(
        &self,
        store: &mut StoreHandle,
        key: &Key,
        read: Read,
    ) -> Result<Option<Response>, Error> {
        let payloads = matches!(read, Read::Get | Read::Load { .. });
        let mut snapshot = indexed::read(store, vec![key.clone()], payloads).await?;
        let now = snapshot.now.unwrap_or_else(|| self.layer.clock.now());
        match snapshot.found.pop().map(State::from) {
            Some(State::Live(stored)) => self.answer_if_live(key, read, &stored, now).transpose(),
            Some(State::Damaged(error)) => Err(error),
            _ => Ok(Some(Response::Missing)),
        }
    }

    fn answer_if_live(&self, key: &Key, read: Read, stored: &Stored, now: Timestamp) -> Unlocked {
        let lifespan = stored.attributes.lifespan;
        let needs_lock = self.is_expired(key, lifespan, now)
            || read.renewal(lifespan, now, self.capabilities.hints.durable).is_some();
        (!needs_lock).then(|| read.answer(stored, Remaining::new(lifespan, now)))
    }
}
