use std::sync::{
    LazyLock,
    atomic::{AtomicU64, Ordering},
};

use super::Labels;
use crate::time::{Lifespan, Timestamp};

/// The first byte of the stored form.
const FIXED: u8 = 0;
const IDLE: u8 = 1;

/// What is stored beside a payload, in the same atomic write.
///
/// ```
/// use tower_ttl::protocol::{Attributes, Lifespan, Timestamp};
///
/// let attributes = Attributes::new(Lifespan::until(Timestamp::from_millis(1_800_000_000_000)));
/// assert_eq!(Attributes::from_bytes(&attributes.to_bytes()), Some(attributes));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Attributes {
    /// When the entry ends.
    pub lifespan: Lifespan,
    /// Tells this write of the key from every other, on an [indexed](super::Kind::Indexed) store.
    pub version: Version,
    /// The other attributes, such as tags.
    pub labels: Labels,
}

impl Attributes {
    /// Attributes with no version and no labels.
    #[inline]
    pub fn new(lifespan: Lifespan) -> Self {
        Self { lifespan, version: Version::NONE, labels: Labels::default() }
    }

    /// When the entry ends, unless a read renews it.
    #[inline]
    pub fn deadline(&self) -> Timestamp {
        self.lifespan.deadline()
    }

    /// The form to store: 17 bytes, 16 more for an idle entry, and the labels.
    pub fn to_bytes(&self) -> Vec<u8> {
        let (layout, len) = if self.lifespan.is_idle() { (IDLE, 24) } else { (FIXED, 8) };
        let (version, lifespan) = (self.version.0.to_be_bytes(), self.lifespan.to_bytes());
        [&[layout], &version[..], &lifespan[..len], self.labels.as_bytes()].concat()
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave, or gives `None` for other bytes.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (&layout, rest) = bytes.split_first()?;
        let (version, rest) = rest.split_first_chunk()?;
        let (lifespan, labels) = match layout {
            FIXED => rest.split_first_chunk().map(|(deadline, labels)| {
                (Lifespan::until(Timestamp::from_millis(u64::from_be_bytes(*deadline))), labels)
            })?,
            IDLE => {
                rest.split_first_chunk().map(|(all, rest)| (Lifespan::from_bytes(*all), rest))?
            }
            _ => return None,
        };
        let labels = Labels::copy_of(labels);
        Some(Self { lifespan, version: Version(u64::from_be_bytes(*version)), labels })
    }

    /// Whether there is neither a version nor a label.
    #[inline]
    pub(super) fn is_lifespan_alone(&self) -> bool {
        self.version == Version::NONE && self.labels.is_empty()
    }
}

/// A random number that each write gives to its entry. Versions are compared, and have no order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version(pub u64);

impl Version {
    /// The version of every entry on a plain store, where a guard compares the whole value instead.
    pub const NONE: Self = Self(0);

    /// A version that no other write has, in any process.
    pub fn fresh() -> Self {
        static SEED: LazyLock<ahash::RandomState> = LazyLock::new(ahash::RandomState::new);
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(SEED.hash_one(COUNT.fetch_add(1, Ordering::Relaxed)))
    }
}
