/// Declares [`OpKind`] with the name of each kind, so that the two cannot drift apart.
macro_rules! kinds {
    ($($kind:ident = $name:literal,)*) => {
        /// Which operation an [`Op`](super::Op) is, without its arguments.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum OpKind {
            $(#[doc = concat!("[`Op::", stringify!($kind), "`](super::Op::", stringify!($kind), ")")]
            $kind,)*
        }

        impl OpKind {
            /// The name in lower case, for logs and metrics.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => $name,)*
                }
            }
        }
    };
}

kinds! {
    Get = "get",
    Set = "set",
    Delete = "delete",
    Has = "has",
    Ttl = "ttl",
    Load = "load",
    Take = "take",
    Expire = "expire",
    Copy = "copy",
    Move = "move",
    Increment = "increment",
    Atomic = "atomic",
    GetMany = "get_many",
    Upload = "upload",
    Keys = "keys",
    Tagged = "tagged",
    Clear = "clear",
    Sweep = "sweep",
    StartEvents = "start_events",
    Subscribe = "subscribe",
    Groups = "groups",
    DeleteGroup = "delete_group",
    Watch = "watch",
    Ping = "ping",
    Stats = "stats",
    Close = "close",
    Hello = "hello",
    DeleteDue = "delete_due",
    Read = "read",
    Commit = "commit",
    Due = "due",
    Log = "log",
}

/// The operations that a [native](super::Kind::Native) store answers.
///
/// ```
/// use tower_ttl::protocol::{OpKind, OpSet};
///
/// let ours = OpSet::NATIVE_MINIMUM.with(&[OpKind::Take, OpKind::Keys]);
/// assert!(ours.contains(OpKind::Get) && !ours.contains(OpKind::Move));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpSet(u64);

impl OpSet {
    /// `Get`, `Set`, `Delete` and `Load`. The layer builds the other operations on values from these.
    pub const NATIVE_MINIMUM: Self =
        Self(0).with(&[OpKind::Get, OpKind::Set, OpKind::Delete, OpKind::Load]);

    /// Every operation, also those that later releases add. It is for a store that passes requests
    /// on to a [`TtlService`](crate::TtlService). Any other should name its operations.
    pub const ALL: Self = Self(u64::MAX);

    /// This set and `kinds`.
    #[must_use]
    pub const fn with(self, kinds: &[OpKind]) -> Self {
        match kinds {
            [] => self,
            [first, rest @ ..] => Self(self.0 | 1 << *first as u32).with(rest),
        }
    }

    /// This set without `kinds`.
    #[must_use]
    pub const fn without(self, kinds: &[OpKind]) -> Self {
        Self(self.0 & !Self(0).with(kinds).0)
    }

    /// Whether `kind` is in the set.
    #[inline]
    pub fn contains(self, kind: OpKind) -> bool {
        self.0 & 1 << kind as u32 != 0
    }
}
