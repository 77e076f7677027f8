use super::{
    ByteStream, Commit, Extensions, Guard, Hello, Key, LogOp, LogSettings, Subscription, Value,
};
use crate::time::{Expiry, Timestamp};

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
/// [`Kind`](super::Kind) says which others each kind of store gets.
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
    /// Adds `by` to the counter under `key`, which keeps its deadline and its labels: `Count`. A new
    /// counter starts from zero, and gets the request's expiry.
    Increment { key: Key, by: i64 },
    /// Checks the conditions of all these requests at one instant, and then does all of them or none:
    /// `Written`. Each is a `Set`, a `Delete` or an `Expire` of a key of its own, with its own expiry
    /// and labels. An `Expire` needs a live value. A `Delete` with no guard needs none.
    Atomic(Vec<Request>),
    /// As a `Get` of each key: `Values`, in the same order. They need not be read at one instant.
    GetMany { keys: Vec<Key> },
    /// Takes in `body`, which is meant for `key`: `Value`. Nobody sees it until a write commits
    /// that value, so a slow upload holds no lock.
    Upload { key: Key, body: ByteStream },
    /// Lists the keys that start with `prefix`, each once, in any order: `Keys`.
    Keys { prefix: Key },
    /// Lists the keys whose entry carries `tag`, each once, in any order: `Keys`.
    Tagged { tag: Key },
    /// Removes the keys that start with `prefix`: `Written`.
    Clear { prefix: Key },
    /// Reclaims all that is due: `Swept`.
    Sweep,
    /// Turns expiry events on in a native store: `Done`.
    StartEvents(Box<LogSettings>),
    /// Subscribes to expiry events: `Events`.
    Subscribe(Box<Subscription>),
    /// Lists the groups that subscribe to `prefix`, or to a part of it: `Groups`.
    Groups { prefix: Key },
    /// Removes the group that this subscription would join: `Written`, committed if it existed.
    DeleteGroup(Box<Subscription>),
    /// Asks for the changes that anyone makes to the keys that start with `prefix`: `Changes`, from
    /// a store that other processes may write. Any other answers `Unsupported`. For a
    /// [shared](super::Capabilities::shared) store that does too, the layer says that it cannot report.
    Watch { prefix: Key },
    /// Checks that the store can serve: `Done`. A store that answers `Unsupported` is sent a `Get`
    /// instead, so only one with several servers needs this.
    Ping,
    /// Asks what the store knows of its size without a scan: `Stats`.
    Stats,
    /// Ends background work and lets go of resources: `Done`.
    Close,
    /// Asks what the store can do: `Capabilities`. A service asks once.
    Hello(Hello),

    /// For a plain store with the hint [`bulk_delete`](super::Hints::bulk_delete). Removes each of
    /// these keys whose value has just that deadline, checking and removing in one step: `Keys`,
    /// with all the others.
    DeleteDue(Vec<(Key, Timestamp)>),

    /// For an indexed store. Reads the attributes of `keys`, and with `payloads` those too: `Snapshot`.
    Read { keys: Vec<Key>, payloads: bool },
    /// For an indexed store. Applies a commit: `Written`.
    Commit(Box<Commit>),
    /// For an indexed store, or a plain one with the hint [`due_index`](super::Hints::due_index).
    /// Lists the keys whose deadline is `now` or earlier, earliest first:
    /// `Keys`. A store with a clock of its own uses that instead of `now`.
    Due { now: Timestamp },
    /// For an indexed store. Works on the event log: `Log`.
    Log(Box<LogOp>),
}

impl Op {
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
            Self::Increment { key, by } => Self::Increment { key: key.clone(), by: *by },
            Self::Atomic(calls) => {
                Self::Atomic(calls.iter().map(Request::try_clone).collect::<Option<_>>()?)
            }
            Self::GetMany { keys } => Self::GetMany { keys: keys.clone() },
            Self::Upload { .. } => return None,
            Self::Keys { prefix } => Self::Keys { prefix: prefix.clone() },
            Self::Tagged { tag } => Self::Tagged { tag: tag.clone() },
            Self::Clear { prefix } => Self::Clear { prefix: prefix.clone() },
            Self::Sweep => Self::Sweep,
            Self::StartEvents(settings) => Self::StartEvents(settings.clone()),
            Self::Subscribe(subscription) => Self::Subscribe(subscription.clone()),
            Self::Groups { prefix } => Self::Groups { prefix: prefix.clone() },
            Self::DeleteGroup(subscription) => Self::DeleteGroup(subscription.clone()),
            Self::Watch { prefix } => Self::Watch { prefix: prefix.clone() },
            Self::Ping => Self::Ping,
            Self::Stats => Self::Stats,
            Self::Close => Self::Close,
            Self::Hello(hello) => Self::Hello(hello.clone()),
            Self::DeleteDue(due) => Self::DeleteDue(due.clone()),
            Self::Read { keys, payloads } => Self::Read { keys: keys.clone(), payloads: *payloads },
            Self::Commit(commit) => Self::Commit(commit.clone()),
            Self::Due { now } => Self::Due { now: *now },
            Self::Log(op) => Self::Log(op.clone()),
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

    /// Sets the expiry of a `Set`, an `Expire` or an `Increment`.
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
}

impl From<Op> for Request {
    #[inline]
    fn from(op: Op) -> Self {
        Self { op, extensions: Extensions::default() }
    }
}
