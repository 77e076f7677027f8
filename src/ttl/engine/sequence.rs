//! A commit as a sequence of guarded writes of one key each, for a store that has no commit.
//!
//! The key locks make the sequence atomic within one service. The guards keep it from undoing what
//! another service has written meanwhile.

use super::draft::{Change, Draft, Slot, Source, State};
use crate::protocol::{Attributes, Error, Guard, Key, Op, Value};

/// An entry as a write stores it.
#[derive(Clone)]
pub(super) struct Content {
    pub(super) attributes: Attributes,
    /// The value to send, which a later guard can also name.
    pub(super) value: Value,
}

/// What a step must find in the store. It becomes the guard that the store gets. The caller's own
/// guard was checked when the draft was made.
#[derive(Clone)]
pub(super) enum Expected {
    Anything,
    Nothing,
    Exactly(Content),
}

/// One guarded write.
#[derive(Clone)]
pub(super) struct Step {
    pub(super) key: Key,
    pub(super) before: Expected,
    /// What to store, or `None` to delete.
    pub(super) after: Option<Content>,
    /// Whether this step's write stays if a later step fails. The destination of a move does, since
    /// the step that removes the source may have taken effect.
    pub(super) stays_on_error: bool,
}

/// Sends one step to a store, and gives whether its guard held.
pub(super) trait StepWriter: Send {
    fn write(&mut self, step: Step) -> impl Future<Output = Result<bool, Error>> + Send;
}

impl Step {
    /// The step for a slot's change. `seal` makes the value to send from a payload and its attributes.
    pub(super) fn of(
        draft: &Draft,
        (slot, change): (&Slot, &Change),
        seal: impl Fn(Value, Attributes) -> Value,
    ) -> Self {
        let before = match &slot.state {
            State::Unread | State::Damaged(_) => Expected::Anything,
            State::Missing => Expected::Nothing,
            State::Live(old) | State::Expired(old) => match old.raw.clone() {
                Some(value) => {
                    Expected::Exactly(Content { attributes: old.attributes.clone(), value })
                }
                None => Expected::Anything,
            },
        };
        let after = match change {
            Change::Delete => None,
            Change::Put(attributes, source) => {
                let payload = match source {
                    Source::New(value) => Some(value),
                    Source::Slot(source) => {
                        draft.slots[*source].state.stored().and_then(|old| old.payload.as_ref())
                    }
                };
                let value = payload.map(|payload| seal(payload.clone(), attributes.clone()));
                value.map(|value| Content { attributes: attributes.clone(), value })
            }
        };
        Self { key: slot.key.clone(), before, after, stays_on_error: false }
    }

    /// The request for the step, or `None` if it only expects a missing key to stay missing.
    pub(super) fn into_op(self) -> Option<Op> {
        let Self { key, before, after, .. } = self;
        let guard = match before {
            Expected::Anything => Guard::Always,
            Expected::Nothing => Guard::Absent,
            Expected::Exactly(before) => Guard::equals(before.value),
        };
        match after {
            Some(after) => Some(Op::Set { key, value: after.value, guard }),
            None => (guard != Guard::Absent).then_some(Op::Delete { key, guard }),
        }
    }

    /// Whether it is a delete with no guard, which is done even if there was nothing to delete.
    pub(super) fn cannot_be_refused(&self) -> bool {
        matches!(self.before, Expected::Anything) && self.after.is_none()
    }

    fn undo(&self) -> Option<Self> {
        let after = match &self.before {
            Expected::Anything => return None,
            Expected::Nothing => None,
            Expected::Exactly(before) => Some(before.clone()),
        };
        let before = self.after.clone().map_or(Expected::Nothing, Expected::Exactly);
        Some(Self { key: self.key.clone(), before, after, stays_on_error: false })
    }
}

/// The steps of a move: the destination, and then the source, so that no failure loses the value.
pub(super) fn as_move(draft: &Draft, steps: Vec<Step>) -> Result<[Step; 2], Vec<Step>> {
    let is_move = matches!(
        &draft.slots[..],
        [
            Slot { change: Some(Change::Delete), .. },
            Slot { change: Some(Change::Put(_, Source::Slot(0))), .. }
        ]
    );
    if !is_move {
        return Err(steps);
    }
    let [source, destination] = steps.try_into()?;
    Ok([Step { stays_on_error: true, ..destination }, source])
}

/// Writes the steps in order. If one is refused or fails, it undoes the earlier ones.
pub(super) async fn write_all(writer: &mut impl StepWriter, steps: &[Step]) -> Result<bool, Error> {
    for (index, step) in steps.iter().enumerate() {
        let result = writer.write(step.clone()).await;
        if matches!(result, Ok(true)) {
            continue;
        }
        // A step that failed may have taken effect, so in a longer sequence it is undone too.
        let may_have_landed = result.as_ref().is_err_and(|error| !error.changed_nothing());
        let written = &steps[..index + usize::from(may_have_landed && steps.len() > 1)];
        let is_kept = |step: &&Step| step.stays_on_error && result.is_err();
        let mut is_undone = !written.iter().any(|step| is_kept(&step));
        for step in written.iter().rev().filter(|step| !is_kept(step)) {
            let Some(undo) = step.undo() else { continue };
            is_undone &= writer.write(undo).await.is_ok();
        }
        return match result {
            Ok(_) if !is_undone => Err(Error::store("a write of several keys was left half done")),
            Err(error) if !is_undone && error.changed_nothing() => Err(partly_done(error)),
            result => result,
        };
    }
    Ok(true)
}

/// Keeps an error from claiming that nothing was changed. `Overloaded` claims nothing.
fn partly_done(error: Error) -> Error {
    match error {
        Error::Unavailable(cause) => Error::OutcomeUnknown(cause),
        Error::Overloaded => error,
        error => Error::store(error),
    }
}
