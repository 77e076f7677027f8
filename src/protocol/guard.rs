use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use super::{Key, Value};

/// The condition on a write. A write whose guard does not hold changes nothing, and its outcome is
/// [`NotFound`](super::Outcome::NotFound).
///
/// It speaks of what the service that gets it would answer to a `Get`: for a plain store the
/// stored value, and for a [`TtlService`](crate::TtlService) the live payload.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Guard {
    /// No condition.
    #[default]
    Always,
    /// Only if there is no value.
    Absent,
    /// Only if there is a value.
    Present,
    /// Only if this is the value.
    Equals(Box<Value>),
}

impl Guard {
    /// Only if `value` is the value.
    pub fn equals(value: impl Into<Value>) -> Self {
        Self::Equals(Box::new(value.into()))
    }

    /// Whether the write may go ahead over `current`. Check and write in one atomic step.
    #[inline]
    pub fn allows(&self, current: Option<&Value>) -> bool {
        match self {
            Self::Always => true,
            Self::Absent => current.is_none(),
            Self::Present => current.is_some(),
            Self::Equals(expected) => current == Some(expected),
        }
    }

    #[inline]
    pub(crate) fn is_always(&self) -> bool {
        matches!(self, Self::Always)
    }
}

/// An extension on the `Set` of a move. A store may remove the source in the same commit, so that a
/// crash cannot leave both keys. Otherwise a `Delete` of the source follows.
#[derive(Clone)]
#[cfg_attr(not(feature = "disk"), expect(dead_code))]
pub(crate) struct MovedFrom {
    pub(crate) key: Key,
    pub(crate) guard: Guard,
    handled: Arc<AtomicBool>,
}

impl MovedFrom {
    pub(crate) fn new(key: Key, guard: Guard) -> Self {
        Self { key, guard, handled: Arc::default() }
    }

    /// Says that the source goes if the `Set` is committed, unless it has been replaced.
    #[cfg(feature = "disk")]
    pub(crate) fn mark_handled(&self) {
        self.handled.store(true, Ordering::Relaxed);
    }

    pub(crate) fn is_handled(&self) -> bool {
        self.handled.load(Ordering::Relaxed)
    }
}
