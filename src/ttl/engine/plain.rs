//! A plain store: it gets, sets and deletes one key at a time, and the layer keeps the records.

use super::{
    draft::{Draft, State, Stored},
    handle::StoreHandle,
    sequence::{Content, Expected, Step, StepWriter, as_move, write_all},
    state::Engine,
};
use crate::{
    protocol::{Attributes, Error, Key, Label, Lifespan, Op, Timestamp, Value},
    ttl::index::{Index, PendingWrite, Record},
};

/// For how long a move keeps other services from changing its source. It matters only if the move's
/// service dies or stalls.
const CLAIM_MILLIS: u64 = 3000;

pub(super) async fn read(
    store: &mut StoreHandle,
    index: &Index,
    key: &Key,
) -> Result<State, Error> {
    let found = store.call(Op::Get { key: key.clone() }).await?.into_value()?;
    Ok(found.map_or(State::Missing, |raw| {
        State::Live(Stored { raw: Some(raw.clone()), ..open(index, key, raw) })
    }))
}

/// Takes apart what the store gave. For a stream whose lifespan the store dropped, the record has it.
pub(super) fn open(index: &Index, key: &Key, raw: Value) -> Stored {
    let (payload, attributes) = raw.open();
    let attributes = attributes.unwrap_or_else(|| {
        let id = payload.stream_id().unwrap_or_default();
        let recorded = index.with_records(key, |records, _| records.stream_lifespan(key, id));
        Attributes::new(recorded.unwrap_or(Lifespan::FOREVER))
    });
    Stored::new(attributes, Some(payload), None)
}

/// Gives `false` if another service has changed an entry since it was read, or is moving it.
pub(super) async fn commit(
    store: &mut StoreHandle,
    engine: &Engine,
    draft: &Draft,
) -> Result<bool, Error> {
    let (index, writer) = (&engine.index, engine.writer(draft.slots.iter().map(|slot| &slot.key)));
    let mut changed = draft.changes().filter_map(|(slot, _)| slot.state.stored());
    if changed.any(|old| is_claimed_by_another(&old.attributes, index, draft.now)) {
        return Ok(false);
    }
    let seal = |payload: Value, mut attributes: Attributes| {
        if !attributes.labels.is_empty() {
            attributes.labels = attributes.labels.without(Label::MoveClaim);
        }
        payload.written_by(writer, attributes)
    };
    let mut writer = Writer { store, index };
    if let (1, Some(only)) = (draft.changes().count(), draft.changes().next()) {
        return writer.write(Step::of(draft, only, seal)).await;
    }
    let steps = draft.changes().map(|change| Step::of(draft, change, seal)).collect();
    let steps = match as_move(draft, steps) {
        Ok([destination, source]) => with_claim(destination, source, index, draft.now),
        Err(steps) => steps,
    };
    let _sequence = index.sequences.begin();
    Box::pin(write_all(&mut writer, &steps)).await
}

/// Makes the records of the keys that were read but not written say what was found.
pub(super) fn record_unchanged(engine: &Engine, draft: &Draft) {
    let is_indexed = |live: &Stored| {
        engine.capabilities.hints.due_index && live.raw.as_ref().and_then(Value::due).is_some()
    };
    for slot in draft.slots.iter().filter(|slot| slot.change.is_none()) {
        let record = match &slot.state {
            State::Missing => None,
            State::Live(live) if is_indexed(live) => None,
            State::Live(live) => Some(Record {
                lifespan: live.attributes.lifespan,
                stream: live.payload.as_ref().and_then(Value::stream_id),
            }),
            State::Unread | State::Expired(_) | State::Damaged(_) => continue,
        };
        engine
            .index
            .with_records(&slot.key, |records, hash| records.observe(hash, &slot.key, record));
    }
}

/// Starts a move by writing a claim into its source. Other services leave a claimed entry alone, so
/// of a move and a take exactly one succeeds, and two opposite moves cannot remove each other's
/// destination.
fn with_claim(destination: Step, mut source: Step, index: &Index, now: Timestamp) -> Vec<Step> {
    let Expected::Exactly(before) = &source.before else { return vec![destination, source] };
    let claim = [index.service_id, now.plus(CLAIM_MILLIS).as_millis()].map(u64::to_be_bytes);
    let mut attributes = before.attributes.clone();
    attributes.labels =
        attributes.labels.without(Label::MoveClaim).with(Label::MoveClaim, claim.as_flattened());
    let value = before.value.clone().open().0.written_by(index.writer, attributes.clone());
    let claimed = Content { attributes, value };
    let claim = Step { after: Some(claimed.clone()), ..source.clone() };
    source.before = Expected::Exactly(claimed);
    source.stays_on_error = true;
    vec![claim, destination, source]
}

/// A claim of this service is left over from a move that failed, since that would hold the key's lock.
fn is_claimed_by_another(attributes: &Attributes, index: &Index, now: Timestamp) -> bool {
    attributes.labels.all(Label::MoveClaim).any(|claim| match claim.as_chunks() {
        (&[service, until], []) => {
            u64::from_be_bytes(service) != index.service_id
                && now.as_millis() < u64::from_be_bytes(until)
        }
        _ => false,
    })
}

struct Writer<'a> {
    store: &'a mut StoreHandle,
    index: &'a Index,
}

impl StepWriter for Writer<'_> {
    /// The key's record changes only once the outcome is known.
    async fn write(&mut self, step: Step) -> Result<bool, Error> {
        let Self { store, index } = self;
        let record = step.after.as_ref().map(|after| Record {
            lifespan: after.attributes.lifespan,
            stream: after.value.stream_id(),
        });
        let write = PendingWrite { hash: step.key.hash_code(), key: step.key.clone(), record };
        let cannot_be_refused = step.cannot_be_refused();
        let Some(op) = step.into_op() else {
            return Ok(matches!(Box::pin(read(store, index, &write.key)).await?, State::Missing));
        };
        store.ready().await?;
        let unanswered = write.await_answer(index);
        let answer = store.write(op).await;
        unanswered.answered();
        write.record_answer(&mut index.locks.state(write.hash), answer.as_ref());
        Ok(answer?.is_committed() || cannot_be_refused)
    }
}
