//! The one description of each operation. Code that treats operations alike asks it, and so needs
//! no list of its own.

use super::{Guard, Key, LogOp, Op, OpKind, Request, Value};

/// What an operation does, as far as a layer has to know. See [`Op::describe`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description<'a> {
    /// Which operation it is.
    pub kind: OpKind,
    /// The key that it is about. For a copy or a move, the source.
    pub key: Option<&'a Key>,
    /// The tag that it looks for.
    pub tag: Option<&'a Key>,
    /// Its guard, if it has a place for one.
    pub guard: Option<&'a Guard>,
    /// The value that it stores.
    pub value: Option<&'a Value>,
    /// The keys that it reads, if it takes a list of them.
    pub reads: &'a [Key],
    /// The requests that it is made of.
    pub calls: &'a [Request],
    /// The entries that it may replace or remove. A renewal and reclaiming do not count.
    pub writes: Writes<'a>,
    /// Whether it may leave more entries than there were. An `Expire` does not, nor a `Set` that needs a
    /// value to be there. So neither waits for the sweeper when it renews a lease or a claim.
    pub adds: bool,
    /// Whether it leaves its key, or the keys under its prefix, without a value.
    pub removes: bool,
    /// Whether the request's expiry applies to it.
    pub takes_expiry: bool,
    /// Whether it gives the caller a value, and so counts as a hit or a miss.
    pub reads_value: bool,
    /// See [`Request::is_repeatable`].
    pub repeatable: bool,
}

/// The entries that an operation may replace or remove.
#[derive(Clone, Debug)]
pub enum Writes<'a> {
    /// None.
    Nothing,
    /// The entry under this key.
    Key(&'a Key),
    /// The entries under these keys.
    Keys(Vec<&'a Key>),
    /// The entries whose key starts with this.
    Prefix(&'a Key),
}

impl<'a> Writes<'a> {
    /// The keys that it names one by one.
    pub fn keys(&self) -> &[&'a Key] {
        match self {
            Self::Nothing | Self::Prefix(_) => &[],
            Self::Key(key) => std::slice::from_ref(key),
            Self::Keys(keys) => keys,
        }
    }
}

impl<'a> Description<'a> {
    #[inline]
    fn new(kind: OpKind) -> Self {
        Self {
            kind,
            key: None,
            tag: None,
            guard: None,
            value: None,
            reads: &[],
            calls: &[],
            writes: Writes::Nothing,
            adds: false,
            removes: false,
            takes_expiry: false,
            reads_value: false,
            repeatable: true,
        }
    }

    #[inline]
    fn about(kind: OpKind, key: &'a Key) -> Self {
        Self { key: Some(key), ..Self::new(kind) }
    }

    /// A second try of a guarded write would fail against the first.
    #[inline]
    fn guarded(kind: OpKind, key: &'a Key, guard: &'a Guard) -> Self {
        let (writes, repeatable) = (Writes::Key(key), guard.is_always());
        Self { guard: Some(guard), writes, repeatable, ..Self::about(kind, key) }
    }
}

impl Op {
    /// What the operation does.
    #[inline]
    pub fn describe(&self) -> Description<'_> {
        use {Description as D, OpKind as Kind};
        match self {
            Self::Get { key } => D { reads_value: true, ..D::about(Kind::Get, key) },
            Self::Load { key, .. } => D { reads_value: true, ..D::about(Kind::Load, key) },
            Self::Has { key } => D::about(Kind::Has, key),
            Self::Ttl { key } => D::about(Kind::Ttl, key),
            Self::Set { key, value, guard } => D {
                value: Some(value),
                adds: matches!(guard, Guard::Always | Guard::Absent),
                takes_expiry: true,
                ..D::guarded(Kind::Set, key, guard)
            },
            Self::Expire { key, guard } => {
                D { takes_expiry: true, ..D::guarded(Kind::Expire, key, guard) }
            }
            Self::Delete { key, guard } => {
                D { removes: true, ..D::guarded(Kind::Delete, key, guard) }
            }
            Self::Take { key } => D {
                writes: Writes::Key(key),
                removes: true,
                reads_value: true,
                repeatable: false,
                ..D::about(Kind::Take, key)
            },
            Self::Copy { from, to } => {
                D { writes: Writes::Key(to), adds: true, ..D::about(Kind::Copy, from) }
            }
            Self::Move { from, to } => D {
                writes: Writes::Keys(vec![from, to]),
                removes: true,
                repeatable: false,
                ..D::about(Kind::Move, from)
            },
            Self::Increment { key, .. } => D {
                writes: Writes::Key(key),
                adds: true,
                takes_expiry: true,
                repeatable: false,
                ..D::about(Kind::Increment, key)
            },
            Self::Atomic(calls) => D {
                writes: Writes::Keys(calls.iter().filter_map(|call| call.op.key()).collect()),
                calls,
                adds: calls.iter().any(|call| call.op.describe().adds),
                repeatable: calls.iter().all(Request::is_repeatable),
                ..D::new(Kind::Atomic)
            },
            Self::GetMany { keys } => D { reads: keys, reads_value: true, ..D::new(Kind::GetMany) },
            Self::Upload { key, .. } => D { repeatable: false, ..D::about(Kind::Upload, key) },
            Self::Keys { .. } => D::new(Kind::Keys),
            Self::Tagged { tag } => D { tag: Some(tag), ..D::new(Kind::Tagged) },
            Self::Clear { prefix } => {
                D { writes: Writes::Prefix(prefix), removes: true, ..D::new(Kind::Clear) }
            }
            Self::Sweep => D::new(Kind::Sweep),
            Self::StartEvents(_) => D::new(Kind::StartEvents),
            Self::Subscribe(_) => D::new(Kind::Subscribe),
            Self::Groups { .. } => D::new(Kind::Groups),
            Self::DeleteGroup(_) => D::new(Kind::DeleteGroup),
            Self::Watch { .. } => D::new(Kind::Watch),
            Self::Ping => D::new(Kind::Ping),
            Self::Stats => D::new(Kind::Stats),
            Self::Close => D::new(Kind::Close),
            Self::Hello(_) => D::new(Kind::Hello),
            Self::DeleteDue(_) => D::new(Kind::DeleteDue),
            Self::Read { keys, .. } => D { key: keys.first(), reads: keys, ..D::new(Kind::Read) },
            Self::Commit(commit) => D {
                key: commit.changed_keys().next(),
                writes: Writes::Keys(commit.changed_keys().collect()),
                adds: !commit.puts.is_empty(),
                repeatable: commit.checks.is_empty(),
                ..D::new(Kind::Commit)
            },
            Self::Due { .. } => D::new(Kind::Due),
            Self::Log(op) => {
                D { repeatable: !matches!(**op, LogOp::Lease(_)), ..D::new(Kind::Log) }
            }
        }
    }

    /// The operation's name in lower case, for logs and metrics.
    pub fn name(&self) -> &'static str {
        self.describe().kind.name()
    }

    /// The key that the operation is about. For a copy or a move, the source.
    pub fn key(&self) -> Option<&Key> {
        self.describe().key
    }

    /// The operation's guard, if it has a place for one.
    pub fn guard(&self) -> Option<&Guard> {
        self.describe().guard
    }

    /// As [`guard`](Self::guard), to change it.
    pub fn guard_mut(&mut self) -> Option<&mut Guard> {
        match self {
            Self::Set { guard, .. } | Self::Delete { guard, .. } | Self::Expire { guard, .. } => {
                Some(guard)
            }
            Self::Get { .. }
            | Self::Has { .. }
            | Self::Ttl { .. }
            | Self::Load { .. }
            | Self::Take { .. }
            | Self::Copy { .. }
            | Self::Move { .. }
            | Self::Increment { .. }
            | Self::Atomic(_)
            | Self::GetMany { .. }
            | Self::Upload { .. }
            | Self::Keys { .. }
            | Self::Tagged { .. }
            | Self::Clear { .. }
            | Self::Sweep
            | Self::StartEvents(_)
            | Self::Subscribe(_)
            | Self::Groups { .. }
            | Self::DeleteGroup(_)
            | Self::Watch { .. }
            | Self::Ping
            | Self::Stats
            | Self::Close
            | Self::Hello(_)
            | Self::DeleteDue(_)
            | Self::Read { .. }
            | Self::Commit(_)
            | Self::Due { .. }
            | Self::Log(_) => None,
        }
    }
}

impl Request {
    /// Whether it is safe to send this again when the first try may have taken effect.
    ///
    /// It is not for guarded writes, `Take`, `Move` and `Increment`, where the second try would fail against the
    /// first, or count again. A repeated relative TTL counts from the last try, and a
    /// repeated `Delete` may report that there was nothing to remove.
    pub fn is_repeatable(&self) -> bool {
        self.op.describe().repeatable
    }
}
