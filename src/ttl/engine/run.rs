//! The one loop that runs every mutation: lock, read, decide, commit, and start over if another
//! service got in between.
//!
//! Rare steps are boxed, since the whole future is allocated and moved for every mutation.

use std::{sync::atomic::Ordering::Relaxed, time::Duration};

use futures_core::future::BoxFuture;
use tokio::time::sleep;

use super::{
    draft::{Draft, Slot, State},
    handle::StoreHandle,
    indexed,
    mutation::Mutation,
    native, plain,
    state::Engine,
    tag_lists::{self, Edit, Membership},
    write_budget,
};
use crate::{
    protocol::{Error, Key, Kind, Response, Timestamp, Version},
    telemetry::Counter,
};

/// How often a mutation starts over before it gives [`Error::Busy`].
const ATTEMPTS: u32 = 100;
/// How many of those follow one another with no pause.
const HASTY_ATTEMPTS: u32 = 4;

/// What came of reclaiming some keys.
pub(in crate::ttl) struct Reclaimed {
    pub(in crate::ttl) count: u64,
    /// The earliest deadline among the entries that were removed.
    pub(in crate::ttl) oldest: Timestamp,
    /// The error for one of the entries that could not be read, if there were any.
    pub(in crate::ttl) damaged: Option<Error>,
}

impl Engine {
    /// Runs a mutation. Call it only from [detached](crate::sync::detach) work, as it holds locks.
    pub(in crate::ttl) async fn run(
        &self,
        store: &mut StoreHandle,
        mutation: &Mutation,
    ) -> Result<Response, Error> {
        let locks = &self.index.locks;
        let (mut _one, mut _all) = (None, Vec::new());
        if let [key] = mutation.keys() {
            _one = locks.try_lock(key.hash_code());
        }
        if _one.is_none() {
            store.release_readiness();
            let hashes = mutation.keys().iter().map(|key| key.hash_code()).collect();
            _all = Box::pin(locks.lock_all(hashes)).await?;
        }
        Ok(self.run_locked(store, mutation).await?.0)
    }

    /// Removes the expired entries among `keys`, and makes the records of the others right. The caller
    /// holds their locks.
    pub(in crate::ttl) async fn reclaim(&self, keys: Vec<Key>) -> Result<Reclaimed, Error> {
        let mutation = Mutation::Reclaim(keys);
        let (_, draft) = self.run_locked(&mut self.background_handle(), &mutation).await?;
        let deadlines = || draft.expired().map(|(_, expired)| expired.attributes.deadline());
        Ok(Reclaimed {
            count: deadlines().count() as u64,
            oldest: deadlines().min().unwrap_or(Timestamp::NEVER),
            damaged: (0..draft.slots.len()).find_map(|slot| draft.live(slot).err()),
        })
    }

    async fn run_locked(
        &self,
        store: &mut StoreHandle,
        mutation: &Mutation,
    ) -> Result<(Response, Draft), Error> {
        let mut share = None;
        for attempt in 0..ATTEMPTS {
            if let Some(doublings) = attempt.checked_sub(HASTY_ATTEMPTS) {
                store.release_readiness();
                let pause = Duration::from_millis(fastrand::u64(..=1 << doublings.min(7)));
                Box::pin(sleep(pause)).await;
            }
            let mut draft = self.read(store, mutation).await?;
            let answer = mutation.apply(&mut draft, self.capabilities.hints.durable)?;
            if share.is_none() && write_budget::applies(self.capabilities.kind, mutation, &draft) {
                share = self.write_budget.try_share(&draft);
                if share.is_none() {
                    store.release_readiness();
                    share = Some(Box::pin(self.write_budget.share(&draft)).await?);
                    // A relative TTL counts from the write, so the draft is out of date.
                    continue;
                }
            }
            match self.commit(store, &draft).await {
                Ok(true) => {}
                Ok(false) => continue,
                Err(error)
                    if draft.is_callers_write || matches!(mutation, Mutation::Reclaim(_)) =>
                {
                    return Err(error);
                }
                // The answer holds all the same: an expired entry is now marked, and an idle one live.
                Err(error) if draft.expired().next().is_some() => {
                    tracing::debug!(%error, "an expired entry was found, but not removed");
                }
                Err(error) => {
                    tracing::warn!(%error, "a value was read, but its idle deadline was not renewed");
                }
            }
            if matches!(mutation, Mutation::Read(..)) && draft.expired().next().is_some() {
                Counter::ExpiredReads.add(1);
            }
            return Ok((answer, draft));
        }
        Err(Error::Busy)
    }

    /// Stores the changes of `draft`, and gives `false` if it has to be made again.
    async fn commit(&self, store: &mut StoreHandle, draft: &Draft) -> Result<bool, Error> {
        let committed = match self.capabilities.kind {
            _ if draft.changes().next().is_none() => Ok(true),
            Kind::Plain if self.keeps_tag_lists() => self.commit_with_tag_lists(store, draft).await,
            Kind::Plain => plain::commit(store, self, draft).await,
            Kind::Indexed { .. } => Box::pin(indexed::commit(store, draft, &self.log)).await,
            Kind::Native(_) => Box::pin(native::commit(store, draft)).await,
        };
        if matches!(committed, Ok(false)) {
            return committed;
        }
        let is_plain = self.capabilities.kind == Kind::Plain;
        // An entry has expired even if the store failed to remove it. So on a plain store it makes its
        // event now, and the mark keeps a later try from making another.
        for (key, expired) in draft.expired() {
            let deadline = expired.attributes.deadline();
            if is_plain && !self.marks.contains(key, deadline) {
                self.log.append(key, deadline, expired.payload.as_ref());
            }
            if committed.is_err() && self.marks.insert(key, deadline) {
                self.index.recheck_soon(key);
            }
        }
        if committed.is_ok() {
            let is_known = |slot: &&Slot| {
                slot.change.is_some() || matches!(slot.state, State::Missing | State::Live(_))
            };
            draft.slots.iter().filter(is_known).for_each(|slot| self.marks.remove(&slot.key));
            if is_plain {
                plain::record_unchanged(self, draft);
            }
        }
        committed
    }

    /// Boxed, since it runs further mutations.
    fn commit_with_tag_lists<'a>(
        &'a self,
        store: &'a mut StoreHandle,
        draft: &'a Draft,
    ) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async move {
            let joining = tag_lists::joining(draft);
            for (membership, until) in &joining {
                self.edit_tag_list(store, membership, Edit::Join(*until)).await?;
            }
            let committed = plain::commit(store, self, draft).await?;
            let leaving = if committed {
                for (membership, until) in &joining {
                    // The entry is stored by now, so the error must not say that nothing changed.
                    let joined = self.edit_tag_list(store, membership, Edit::Join(*until)).await;
                    joined.map_err(Error::store)?;
                }
                tag_lists::leaving(draft)
            } else {
                joining.into_iter().map(|(membership, _)| membership).collect()
            };
            for membership in &leaving {
                if let Err(error) = self.leave_tag_list(store, membership).await {
                    tracing::warn!(%error, "a key was not taken off a list of tagged keys");
                }
            }
            Ok(committed)
        })
    }

    /// Takes a key off its list, unless its entry carries the tag.
    pub(in crate::ttl) async fn leave_tag_list(
        &self,
        store: &mut StoreHandle,
        membership: &Membership,
    ) -> Result<(), Error> {
        let mark = Version::fresh().0.max(1);
        self.edit_tag_list(store, membership, Edit::Mark(mark)).await?;
        let found = plain::read(store, &self.index, &membership.key).await?;
        if found.stored().is_some_and(|found| found.attributes.labels.has_tag(&membership.tag)) {
            return Ok(());
        }
        self.edit_tag_list(store, membership, Edit::Remove(mark)).await
    }

    async fn edit_tag_list(
        &self,
        store: &mut StoreHandle,
        membership: &Membership,
        edit: Edit,
    ) -> Result<(), Error> {
        self.has_used_tag_lists.store(true, Relaxed);
        let (list, member) = (membership.list(), membership.key.clone());
        self.run(store, &Mutation::EditTagList { list, member, edit }).await.map(drop)
    }
}
