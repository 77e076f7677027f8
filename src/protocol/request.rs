use super::{
    ByteStream, Events, Expiry, Extensions, Guard, Hello, Key, Subscription, Timestamp, Value,
};

/// An operation and its extensions.
#[derive(Debug)]
pub struct Request {
    /// What to do.
    pub op: Op,
    /// What travels beside it.
    pub extensions: Extensions,
}

/// What a request asks for, and the [`Response`](super::Response) that answers it.
///
/// A store needs only `Get`, `Set` and `Delete`, and answers the rest with `Unsupported`.
#[derive(Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are named in their variant's docs")]
pub enum Op {
    /// Reads the value under `key`: `Value` or `Missing`.
    Get { key: Key },
    /// Stores `value` under `key`, if `guard` allows: `Written`.
    Set { key: Key, value: Value, guard: Guard },
    /// Removes `key`, if `guard` allows: `Written`, committed if there was a value.
    Delete { key: Key, guard: Guard },
    /// Asks whether `key` has a value: `Present` or `Missing`.
    Has { key: Key },
    /// Asks how long `key` has left: `Remaining` or `Missing`.
    Ttl { key: Key },
    /// Reads `key` with its remaining time: `Entry` or `Missing`. Without `renew`, an idle
    /// deadline stays where it is.
    Load { key: Key, renew: bool },
    /// Reads and removes `key` in one step: `Value` or `Missing`.
    Take { key: Key },
    /// Gives the value under `key` the request's expiry, if `guard` allows: `Written`.
    Expire { key: Key, guard: Guard },
    /// Copies the value and the deadline of `from` to `to`: `Written`.
    Copy { from: Key, to: Key },
    /// As `Copy`, and removes `from`: `Written`.
    Move { from: Key, to: Key },
    /// Takes in `body`, which is meant for `key`: `Value`. Nobody sees it until a `Set` commits
    /// that value, so a slow upload holds no lock.
    Upload { key: Key, body: ByteStream },
    /// Lists the keys that start with `prefix`, each once, in any order: `Keys`.
    Keys { prefix: Key },
    /// Removes the keys that start with `prefix`: `Written`.
    Clear { prefix: Key },
    /// Reclaims all that is due: `Swept`.
    Sweep,
    /// Lists the keys whose deadline is `now` or earlier, earliest first: `Keys`.
    Due { now: Timestamp },
    /// Removes each of these keys whose value has just that deadline, checking and removing in one
    /// step: `Keys`, with all the others. Only a store that says it has
    /// [`bulk_delete`](super::Capabilities::bulk_delete) gets this.
    DeleteDue(Vec<(Key, Timestamp)>),
    /// Turns expiry events on: `Done`. Only a store that enforces expiry gets this.
    StartEvents(Events),
    /// Subscribes to expiry events: `Events`. Only a store that enforces expiry gets this.
    Subscribe(Box<Subscription>),
    /// Ends background work and lets go of resources: `Done`.
    Close,
    /// Asks what the store can do: `Capabilities`. A service asks once.
    Hello(Hello),
}

impl Op {
    /// The operation's name in lower case, for logs and metrics.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Get { .. } => "get",
            Self::Set { .. } => "set",
            Self::Delete { .. } => "delete",
            Self::Has { .. } => "has",
            Self::Ttl { .. } => "ttl",
            Self::Load { .. } => "load",
            Self::Take { .. } => "take",
            Self::Expire { .. } => "expire",
            Self::Copy { .. } => "copy",
            Self::Move { .. } => "move",
            Self::Upload { .. } => "upload",
            Self::Keys { .. } => "keys",
            Self::Clear { .. } => "clear",
            Self::Sweep => "sweep",
            Self::Due { .. } => "due",
            Self::DeleteDue(_) => "delete_due",
            Self::StartEvents(_) => "start_events",
            Self::Subscribe(_) => "subscribe",
            Self::Close => "close",
            Self::Hello(_) => "hello",
        }
    }

    /// The key that the operation is about. For a copy or a move, the source.
    #[inline]
    pub fn key(&self) -> Option<&Key> {
        match self {
            Self::Get { key }
            | Self::Set { key, .. }
            | Self::Delete { key, .. }
            | Self::Has { key }
            | Self::Ttl { key }
            | Self::Load { key, .. }
            | Self::Take { key }
            | Self::Expire { key, .. }
            | Self::Upload { key, .. }
            | Self::Copy { from: key, .. }
            | Self::Move { from: key, .. } => Some(key),
            _ => None,
        }
    }

    /// The operation's guard, if it has a place for one.
    #[inline]
    pub fn guard(&self) -> Option<&Guard> {
        match self {
            Self::Set { guard, .. } | Self::Delete { guard, .. } | Self::Expire { guard, .. } => {
                Some(guard)
            }
            _ => None,
        }
    }

    fn try_clone(&self) -> Option<Self> {
        Some(match self {
            Self::Get { key } => Self::Get { key: key.clone() },
            Self::Set { key, value, guard } => {
                Self::Set { key: key.clone(), value: value.clone(), guard: guard.clone() }
            }
            Self::Delete { key, guard } => Self::Delete { key: key.clone(), guard: guard.clone() },
            Self::Has { key } => Self::Has { key: key.clone() },
            Self::Ttl { key } => Self::Ttl { key: key.clone() },
            Self::Load { key, renew } => Self::Load { key: key.clone(), renew: *renew },
            Self::Take { key } => Self::Take { key: key.clone() },
            Self::Expire { key, guard } => Self::Expire { key: key.clone(), guard: guard.clone() },
            Self::Copy { from, to } => Self::Copy { from: from.clone(), to: to.clone() },
            Self::Move { from, to } => Self::Move { from: from.clone(), to: to.clone() },
            Self::Upload { .. } => return None,
            Self::Keys { prefix } => Self::Keys { prefix: prefix.clone() },
            Self::Clear { prefix } => Self::Clear { prefix: prefix.clone() },
            Self::Sweep => Self::Sweep,
            Self::Due { now } => Self::Due { now: *now },
            Self::DeleteDue(due) => Self::DeleteDue(due.clone()),
            Self::StartEvents(events) => Self::StartEvents(*events),
            Self::Subscribe(subscription) => Self::Subscribe(subscription.clone()),
            Self::Close => Self::Close,
            Self::Hello(hello) => Self::Hello(hello.clone()),
        })
    }
}

impl Request {
    /// Reads a value.
    #[inline]
    pub fn get(key: impl Into<Key>) -> Self {
        Op::Get { key: key.into() }.into()
    }

    /// Stores a value.
    #[inline]
    pub fn set(key: impl Into<Key>, value: impl Into<Value>) -> Self {
        Op::Set { key: key.into(), value: value.into(), guard: Guard::Always }.into()
    }

    /// Removes a value.
    pub fn delete(key: impl Into<Key>) -> Self {
        Op::Delete { key: key.into(), guard: Guard::Always }.into()
    }

    /// Sets the expiry of a `Set` or an `Expire`.
    #[must_use]
    #[inline]
    pub fn ttl(mut self, expiry: impl Into<Expiry>) -> Self {
        self.extensions.set_expiry(expiry);
        self
    }

    /// A copy, for a retry policy's `clone_request`. An upload cannot be copied.
    pub fn try_clone(&self) -> Option<Self> {
        Some(Self { op: self.op.try_clone()?, extensions: self.extensions.clone() })
    }

    /// Whether it is safe to send this again when the first try may have taken effect.
    ///
    /// It is not for guarded writes, `Take` and `Move`, where the second try would fail against the
    /// first and report that as the result. A repeated relative TTL counts from the last try, and a
    /// repeated `Delete` may report that there was nothing to remove.
    pub fn is_repeatable(&self) -> bool {
        match &self.op {
            Op::Take { .. } | Op::Move { .. } | Op::Upload { .. } => false,
            op => op.guard().is_none_or(Guard::is_always),
        }
    }
}

impl From<Op> for Request {
    #[inline]
    fn from(op: Op) -> Self {
        Self { op, extensions: Extensions::default() }
    }
}
