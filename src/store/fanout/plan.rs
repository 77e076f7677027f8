//! For each kind of write: the keys that it involves, and how the followers keep up with it.
//!
//! By default the followers drop their copy of each key that the operation writes.

use crate::protocol::{Error, Guard, Key, Op, Request, Response};

/// What the followers do about one key, once the authority has answered.
#[derive(Clone, PartialEq)]
pub(super) enum Follow {
    /// The authority's value is as it was.
    Nothing,
    /// Copy the authority's entry. With `own_default`, a follower's default may shorten its copy.
    Copy { own_default: bool },
    /// Drop the copy.
    Drop,
    /// Drop the copy if this guard, which failed at the authority, holds for it. A caller would
    /// otherwise read that copy again, and try the same write in vain.
    DropIf(Guard),
}

/// One key of a write.
pub(super) struct KeyPlan<'a> {
    pub(super) key: &'a Key,
    if_done: Follow,
    if_refused: Follow,
}

/// The keys of a write, each once. An operation that writes no single key has none.
pub(super) fn plan(request: &Request) -> Result<Vec<KeyPlan<'_>>, Error> {
    let plan = |key, if_done, if_refused| KeyPlan { key, if_done, if_refused };
    let refused = |guard: &Guard| match guard {
        Guard::Absent | Guard::Tagged(_) => Follow::Nothing,
        Guard::Always | Guard::Present => Follow::Drop,
        Guard::Equals(_) => Follow::DropIf(guard.clone()),
    };
    let destination = |to| plan(to, Follow::Copy { own_default: false }, Follow::Nothing);
    Ok(match &request.op {
        Op::Set { key, guard, .. } | Op::Expire { key, guard } => {
            let own_default = request.extensions.expiry()?.is_none();
            vec![plan(key, Follow::Copy { own_default }, refused(guard))]
        }
        Op::Delete { key, guard } => vec![plan(key, Follow::Drop, refused(guard))],
        Op::Copy { from, to } | Op::Move { from, to } if from == to => {
            vec![plan(from, Follow::Nothing, Follow::Drop)]
        }
        Op::Copy { from, to } => vec![plan(from, Follow::Nothing, Follow::Drop), destination(to)],
        Op::Move { from, to } => vec![plan(from, Follow::Drop, Follow::Drop), destination(to)],
        Op::Atomic(calls) => {
            let plans = calls.iter().map(self::plan).collect::<Result<Vec<_>, _>>()?;
            plans.into_iter().flatten().collect()
        }
        // Dropping the copies is right for any write. The arms above only keep more of them.
        op => {
            let written = op.describe().writes;
            written.keys().iter().map(|&key| plan(key, Follow::Drop, Follow::Drop)).collect()
        }
    })
}

/// What the authority's answer says about its data.
#[derive(Clone, Copy)]
pub(super) enum Decision {
    Done,
    /// A condition failed, or there was no value to act on.
    Refused,
    /// It failed before it changed anything.
    Untouched,
    /// It failed, and may have made some or all of the change.
    Unknown,
}

impl Decision {
    /// A write of several keys may take several steps, so no failure proves that nothing changed.
    pub(super) fn of(answer: &Result<Response, Error>, key_count: usize) -> Self {
        match answer {
            Ok(Response::Written(outcomes)) if !outcomes.is_committed() => Self::Refused,
            Ok(Response::Missing) => Self::Refused,
            Ok(Response::Unsupported) => Self::Untouched,
            Ok(_) => Self::Done,
            Err(error) if key_count == 1 && error.changed_nothing() => Self::Untouched,
            Err(_) => Self::Unknown,
        }
    }
}

impl KeyPlan<'_> {
    pub(super) fn after(&self, decision: Decision) -> &Follow {
        match decision {
            Decision::Done => &self.if_done,
            Decision::Refused => &self.if_refused,
            Decision::Unknown if self.if_done != Follow::Nothing => &Follow::Drop,
            Decision::Unknown | Decision::Untouched => &Follow::Nothing,
        }
    }
}
