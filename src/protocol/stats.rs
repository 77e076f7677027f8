use std::sync::Arc;

/// What a store knows of its size without a scan. See [`Kv::stats`](crate::Kv::stats).
///
/// A figure that the store does not have at hand is `None`. Each figure is of the whole store, also
/// behind a prefix, and includes the expired entries that are not reclaimed yet.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// How many entries the store holds. It may be an estimate.
    pub entries: Option<u64>,
    /// How many bytes the store takes.
    pub bytes: Option<u64>,
    /// How many more bytes the store has room for.
    pub free_bytes: Option<u64>,
    /// For a fanout, each target's name and figures. The figures above are its last target's.
    pub targets: Vec<(Arc<str>, Stats)>,
}
