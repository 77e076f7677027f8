//! The first half of a mutation: making a draft from what is stored.

use super::{
    draft::{Draft, Slot, Slots, State},
    handle::StoreHandle,
    indexed,
    mutation::{Mutation, Need},
    native, plain,
    state::Engine,
};
use crate::protocol::{Error, Key, Kind, Timestamp};

impl Engine {
    /// Reads what `mutation` has to see, looks at the clock, and finds out which entries have expired.
    pub(super) async fn read(
        &self,
        store: &mut StoreHandle,
        mutation: &Mutation,
    ) -> Result<Draft, Error> {
        let (slots, stores_time) = self.read_slots(store, mutation).await?;
        if mutation.takes_expiry() {
            // A relative TTL counts from the write, not from the wait for it.
            store.ready().await?;
        }
        let now = stores_time.unwrap_or_else(|| self.layer.clock.now());
        let mut draft = Draft { slots, now, is_callers_write: false };
        for (index, slot) in draft.slots.iter_mut().enumerate() {
            // A native store gives only what is live.
            if let (State::Live(old), false) = (&slot.state, self.capabilities.enforces_expiry())
                && self.is_expired(&slot.key, old.attributes.lifespan, now)
            {
                slot.expire();
            }
            if let (State::Live(live), Need::Bytes { max_size }) =
                (&mut slot.state, mutation.need(index))
                && let Some(stream) = live.payload.as_ref().filter(|payload| payload.is_stream())
                && stream.size() <= max_size
            {
                live.downloaded = Some(Box::pin(stream.clone().read()).await?);
            }
        }
        Ok(draft)
    }

    /// Gives the store's time too, if it has a clock of its own.
    async fn read_slots(
        &self,
        store: &mut StoreHandle,
        mutation: &Mutation,
    ) -> Result<(Slots, Option<Timestamp>), Error> {
        let unread = |key: &Key| Slot { key: key.clone(), state: State::Unread, change: None };
        let mut slots: Slots = mutation.keys().iter().map(unread).collect();
        let is_read = |index: usize, key: &Key| {
            mutation.need(index) > Need::Nothing
                || self.must_read_first(key)
                || self.capabilities.kind == Kind::Indexed { own_clock: true }
        };
        let mut now = None;
        if let Kind::Indexed { .. } = self.capabilities.kind {
            if slots.iter().enumerate().any(|(index, slot)| is_read(index, &slot.key)) {
                let payloads = (0..slots.len()).any(|index| mutation.need(index) >= Need::Payload);
                let snapshot =
                    Box::pin(indexed::read(store, mutation.keys().to_vec(), payloads)).await?;
                slots
                    .iter_mut()
                    .zip(snapshot.found)
                    .for_each(|(slot, found)| slot.state = found.into());
                now = snapshot.now;
            }
            return Ok((slots, now));
        }
        for (index, slot) in slots.iter_mut().enumerate() {
            if !is_read(index, &slot.key) {
                continue;
            }
            slot.state = State::or_damaged(if self.capabilities.enforces_expiry() {
                let read = Box::pin(native::read(store, &slot.key)).await;
                read.map(|(state, seen_at)| {
                    now = seen_at.or(now);
                    state
                })
            } else {
                plain::read(store, &self.index, &slot.key).await
            })?;
        }
        Ok((slots, now))
    }
}
