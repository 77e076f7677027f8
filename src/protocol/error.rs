use std::{borrow::Cow, error::Error as StdError, fmt, ops::Deref, sync::Arc};

use tower::{BoxError, load_shed::error::Overloaded, timeout::error::Elapsed};

use super::{Key, Limit, MAX_CONTENT_TYPE_LEN};

/// Everything that can go wrong. No message holds a key or a value.
///
/// `Error::from(BoxError)` gets it back from under tower's layers.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no live value under a key that needs one.
    #[error("key not found")]
    KeyNotFound {
        /// The key.
        key: Key,
    },
    /// Untyped input is no expiry.
    #[error(
        "invalid TTL {actual}: `ttl` must be a finite number of seconds, and `expiresAt` a \
         number of epoch milliseconds"
    )]
    InvalidTtl {
        /// The input. NaN and the infinities are given as strings.
        actual: serde_json::Value,
    },
    /// Something is past its limit. Nothing was changed.
    #[error("the {limit} is longer than the limit of {max} bytes")]
    TooLarge {
        /// What is too large.
        limit: Limit,
        /// The most bytes that it may have.
        max: u64,
    },
    /// A call is put together in a way that cannot work. Nothing was changed.
    #[error("invalid call: {what}")]
    InvalidCall {
        /// What is wrong with it.
        what: Cow<'static, str>,
    },
    /// A write's content type is malformed. Nothing was changed.
    #[error(
        "invalid content type: it must be `type/subtype` with any parameters, in at most \
         {MAX_CONTENT_TYPE_LEN} printable ASCII characters"
    )]
    InvalidContentType,
    /// A range reaches past the end of the value, or ends before it starts.
    #[error("the range is not within the value, which has {size} bytes")]
    InvalidRange {
        /// The size of the whole value.
        size: u64,
    },
    /// The value to increment is not a 64-bit integer in decimal text. Nothing was changed.
    #[error("the value to increment is not an integer")]
    NotAnInteger,
    /// An increment would take a counter out of the range of `i64`. Nothing was changed.
    #[error("the increment would overflow the counter")]
    Overflow,
    /// The store has no room. Nothing was changed.
    #[error("the store is full: it has no space left for this write")]
    Full,
    /// The store, or the stack around it, cannot do this. Nothing was changed.
    #[error("not supported: {what}")]
    Unsupported {
        /// What was asked for.
        what: Cow<'static, str>,
    },
    /// A write failed on some of the targets of a fanout. It counts if the last target took it.
    #[error("a write failed on some targets: {}", list(outcomes))]
    Partial {
        /// What each target did.
        outcomes: Vec<TargetOutcome>,
    },
    /// Another write kept the key locked for too long. Nothing was changed.
    #[error("the key is busy with another write")]
    Busy,
    /// A time-out passed. A write may still take effect.
    #[error("the request timed out")]
    Timeout,
    /// A `LoadShed` turned a call away, or the store's queue has long been full.
    #[error("the service is overloaded")]
    Overloaded,
    /// The service was closed.
    #[error("the store is closed")]
    Closed,
    /// The stream that was being uploaded failed. Nothing was changed.
    #[error("the body failed: {0}")]
    Body(#[source] Cause),
    /// The loader of a `get_or_load` failed. `downcast_ref` gives its own error.
    #[error("the loader failed: {0}")]
    Load(#[source] Cause),
    /// A loader called `get_or_load` for its own key, directly or through the loaders of other keys.
    #[error("a loader waits for its own key")]
    LoadCycle,
    /// Stored data cannot be read as what it should be. It is left as it is.
    #[error("stored data is damaged: {what}")]
    Damaged {
        /// What is wrong with it.
        what: Cow<'static, str>,
    },
    /// A subscription was asked for while events are off.
    #[error("expiry events are off: turn them on with `TtlLayer::events(Events::on_startup())`")]
    EventsOff,
    /// A subscriber has missed events. Its stream goes on.
    #[error("{} expiry events were lost", count.map_or("some".into(), |count| count.to_string()))]
    EventsLost {
        /// How many, in all keyspaces together, if that is known.
        count: Option<u64>,
    },
    /// A stored value is not of its keyspace's type. It is left as it is.
    #[error("a value in the keyspace `{keyspace}` does not decode: {reason}")]
    Decode {
        /// The keyspace's name.
        keyspace: Box<str>,
        /// What is wrong with it.
        reason: Box<str>,
    },
    /// A value cannot be written as JSON that reads back equal. Nothing was changed.
    #[error("a value for the keyspace `{keyspace}` does not encode: {reason}")]
    Encode {
        /// The keyspace's name.
        keyspace: Box<str>,
        /// What is wrong with it.
        reason: Box<str>,
    },
    /// The store cannot be reached. Nothing was changed.
    #[error("the store is unavailable: {0}")]
    Unavailable(#[source] Cause),
    /// A write was sent and no answer came. It ran once or not at all.
    #[error("the outcome of a write is unknown: {0}")]
    OutcomeUnknown(#[source] Cause),
    /// A setting cannot be used.
    #[error("invalid setting: {what}")]
    InvalidSetting {
        /// What is wrong, and what to do.
        what: Cow<'static, str>,
    },
    /// The store's folder is open elsewhere.
    #[error("the folder is already open, in this process or another")]
    InUse,
    /// The stored data is laid out in a way that this release does not know. It is left as it is.
    #[error("the stored data has an unknown format version: {found:?}")]
    UnknownFormat {
        /// The version that the data names.
        found: String,
    },
    /// Any other failure of the store. A write may have taken effect.
    #[error("the store failed: {0}")]
    Store(#[source] Cause),
}

impl Error {
    /// An [`Error::Unsupported`].
    pub fn unsupported(what: impl Into<Cow<'static, str>>) -> Self {
        Self::Unsupported { what: what.into() }
    }

    /// An [`Error::InvalidCall`].
    pub fn invalid_call(what: impl Into<Cow<'static, str>>) -> Self {
        Self::InvalidCall { what: what.into() }
    }

    /// An [`Error::Damaged`].
    pub fn damaged(what: impl Into<Cow<'static, str>>) -> Self {
        Self::Damaged { what: what.into() }
    }

    /// An [`Error::InvalidSetting`].
    pub fn invalid_setting(what: impl Into<Cow<'static, str>>) -> Self {
        Self::InvalidSetting { what: what.into() }
    }

    /// An [`Error::Store`].
    pub fn store(source: impl Into<BoxError>) -> Self {
        Self::Store(Cause::new(source))
    }

    /// Whether a single store call that failed like this is known to have had no effect.
    pub fn changed_nothing(&self) -> bool {
        matches!(
            self,
            Self::TooLarge { .. }
                | Self::InvalidCall { .. }
                | Self::InvalidContentType
                | Self::NotAnInteger
                | Self::Overflow
                | Self::Full
                | Self::Unsupported { .. }
                | Self::Overloaded
                | Self::Unavailable(_)
        )
    }
}

impl Limit {
    /// Checks that `len` is at most `max`.
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`].
    #[inline]
    pub fn check(self, len: u64, max: u64) -> Result<(), Error> {
        if len > max {
            return Err(Error::TooLarge { limit: self, max });
        }
        Ok(())
    }
}

impl From<BoxError> for Error {
    fn from(error: BoxError) -> Self {
        let error = match error.downcast::<Self>() {
            Ok(ours) => return *ours,
            Err(other) => other,
        };
        if error.is::<Elapsed>() {
            Self::Timeout
        } else if error.is::<Overloaded>() {
            Self::Overloaded
        } else {
            Self::store(error)
        }
    }
}

fn list(outcomes: &[TargetOutcome]) -> String {
    let each = outcomes.iter().map(|each| format!("{}: {}", each.target, each.outcome));
    each.collect::<Vec<_>>().join("; ")
}

/// What one target did with a write.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// It made the change.
    Committed,
    /// It did not find what the write needs: a value to act on, or what the guard expects.
    NotFound,
    /// It failed, and may or may not have made the change.
    Failed(Error),
}

impl From<Result<bool, Error>> for Outcome {
    fn from(committed: Result<bool, Error>) -> Self {
        match committed {
            Ok(true) => Self::Committed,
            Ok(false) => Self::NotFound,
            Err(error) => Self::Failed(error),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Committed => f.write_str("committed"),
            Self::NotFound => f.write_str("not found"),
            Self::Failed(error) => error.fmt(f),
        }
    }
}

/// An [`Outcome`] with the name of its target.
#[derive(Clone, Debug)]
pub struct TargetOutcome {
    /// The target's name.
    pub target: Arc<str>,
    /// What it did.
    pub outcome: Outcome,
}

/// Someone else's error. It dereferences to that error, so `downcast_ref` finds its type.
#[derive(Clone, Debug)]
pub struct Cause(Arc<dyn StdError + Send + Sync>);

impl Cause {
    /// Wraps an error.
    pub fn new(error: impl Into<BoxError>) -> Self {
        Self(error.into().into())
    }
}

impl Deref for Cause {
    type Target = dyn StdError + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
