use super::{Key, Value};

/// The condition on a write. A write whose guard does not hold changes nothing, and its outcome is
/// [`NotFound`](super::Outcome::NotFound).
///
/// A service checks the guard against what it would answer to a `Get`. For a plain store, that is
/// the stored value. For a [`TtlService`](crate::TtlService), it is the live payload.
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
    /// Only if the value carries this tag.
    Tagged(Box<Key>),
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
            Self::Tagged(tag) => {
                current.and_then(Value::labels).is_some_and(|labels| labels.has_tag(tag))
            }
        }
    }

    /// Whether it is no condition at all.
    #[inline]
    pub fn is_always(&self) -> bool {
        matches!(self, Self::Always)
    }
}
