//! An operation that a native store lacks, built from its `Load`, `Set` and `Delete`.
//!
//! The guards compare payloads, so each single write is atomic between instances. The operations that
//! the store does answer take no lock in the layer, so a built move is not atomic against them.

use std::mem;

use super::{
    draft::{Draft, State, Stored},
    handle::StoreHandle,
    sequence::{Step, StepWriter, as_move, write_all},
};
use crate::protocol::{Attributes, Error, Expiry, Key, Op, Staged, Timestamp};

/// Gives the store's time too, if it found an entry.
pub(super) async fn read(
    store: &mut StoreHandle,
    key: &Key,
) -> Result<(State, Option<Timestamp>), Error> {
    let found = store.call(Op::Load { key: key.clone(), renew: false }).await?.into_entry()?;
    let Some((value, remaining)) = found else { return Ok((State::Missing, None)) };
    let stored =
        Stored::new(Attributes::new(remaining.lifespan()), Some(value.clone()), Some(value));
    Ok((State::Live(stored), Some(remaining.seen_at())))
}

/// Gives `false` if an entry has changed since it was read.
pub(super) async fn commit(store: &mut StoreHandle, draft: &Draft) -> Result<bool, Error> {
    let steps = draft.changes().map(|change| Step::of(draft, change, |payload, _| payload));
    let steps = match as_move(draft, steps.collect()) {
        Ok([destination, source]) => vec![destination, Step { stays_on_error: true, ..source }],
        Err(steps) => steps,
    };
    let found_none = draft.slots.iter().all(|slot| slot.state.stored().is_none());
    write_all(&mut Writer { store, layers_time: found_none.then_some(draft.now) }, &steps).await
}

struct Writer<'a> {
    store: &'a mut StoreHandle,
    /// Set if no entry was found to tell the store's time. A deadline then goes as a relative one.
    layers_time: Option<Timestamp>,
}

impl StepWriter for Writer<'_> {
    async fn write(&mut self, step: Step) -> Result<bool, Error> {
        let Self { store, layers_time } = self;
        if let Some(after) = &step.after {
            // An expiry of its own keeps a layer further down from applying its default.
            store.extensions.set_expiry(Expiry::Never);
            store.extensions.keep_labels();
            let mut expiry = match layers_time {
                Some(_) => Staged::like(after.attributes.lifespan),
                None => Staged::exactly(after.attributes.lifespan),
            };
            if let Some(now) = layers_time.filter(|_| expiry.fresh.until != Timestamp::NEVER) {
                expiry.fresh.after =
                    mem::replace(&mut expiry.fresh.until, Timestamp::NEVER).since(now);
            }
            store.extensions.stage(expiry);
        }
        let (key, cannot_be_refused) = (step.key.clone(), step.cannot_be_refused());
        let Some(op) = step.into_op() else {
            return Ok(matches!(read(store, &key).await?.0, State::Missing));
        };
        store.ready().await?;
        Ok(store.write(op).await?.is_committed() || cannot_be_refused)
    }
}
