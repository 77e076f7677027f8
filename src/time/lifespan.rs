use std::time::{Duration, SystemTime};

use super::{Expiry, Timestamp};

/// What is stored beside a value to say when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lifespan {
    deadline: Timestamp,
    idle: u64,
    cap: Timestamp,
}

impl Lifespan {
    /// The lifespan of a permanent value.
    pub const FOREVER: Self = Self::until(Timestamp::NEVER);

    /// A fixed deadline.
    #[inline]
    pub const fn until(deadline: Timestamp) -> Self {
        Self { deadline, idle: 0, cap: deadline }
    }

    /// When the value ends, unless a read renews it.
    #[inline]
    pub fn deadline(self) -> Timestamp {
        self.deadline
    }

    /// Whether reads move the deadline.
    #[inline]
    pub fn is_idle(self) -> bool {
        self.idle != 0
    }

    /// How far a read moves the deadline, in milliseconds. Zero for a fixed deadline.
    pub fn idle_millis(self) -> u64 {
        self.idle
    }

    /// The latest that the deadline can become.
    pub fn cap(self) -> Timestamp {
        self.cap
    }

    /// The deadline, the idle time and the cap, as big-endian milliseconds.
    pub fn to_bytes(self) -> [u8; 24] {
        let mut bytes = [0; 24];
        let fields = [self.deadline.as_millis(), self.idle, self.cap.as_millis()];
        for (slot, field) in bytes.as_chunks_mut().0.iter_mut().zip(fields) {
            *slot = field.to_be_bytes();
        }
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: [u8; 24]) -> Self {
        let fields = bytes.as_chunks().0;
        let [deadline, idle, cap] = std::array::from_fn(|i| u64::from_be_bytes(fields[i]));
        Self::new(Timestamp::from_millis(deadline), idle, Timestamp::from_millis(cap))
    }

    /// A deadline that each read moves to `idle` milliseconds later, but never past `cap`. With an
    /// `idle` of zero, the deadline is fixed.
    #[inline]
    pub fn new(deadline: Timestamp, idle: u64, cap: Timestamp) -> Self {
        if idle == 0 {
            return Self::until(deadline);
        }
        Self { deadline: deadline.min(cap), idle, cap }
    }

    /// Whether the value has expired at `now`.
    #[inline]
    pub fn is_over(self, now: Timestamp) -> bool {
        now >= self.deadline && self.deadline != Timestamp::NEVER
    }

    /// The lifespan to store after a read of the value at `now`, if that moves the deadline. Where
    /// writes are `costly`, a gain of under 1% of the idle time is not worth one.
    #[inline]
    pub fn renewal(self, now: Timestamp, costly: bool) -> Option<Self> {
        let deadline = now.plus(self.idle).min(self.cap);
        let least_gain = if costly { self.idle.div_ceil(100) } else { 1 };
        (self.is_idle() && deadline.since(self.deadline) >= least_gain)
            .then_some(Self { deadline, ..self })
    }

    /// The lifespan that ends as soon as either of the two would.
    pub(crate) fn min(self, other: Self) -> Self {
        let idle = [self.idle, other.idle].into_iter().filter(|&ms| ms != 0).min();
        let deadline = self.deadline.min(other.deadline);
        Self::new(deadline, idle.unwrap_or(0), self.cap.min(other.cap))
    }
}

/// How long a live value has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remaining {
    lifespan: Lifespan,
    now: Timestamp,
}

impl Remaining {
    /// What is left of `lifespan` at `now`.
    #[doc(hidden)]
    pub fn new(lifespan: Lifespan, now: Timestamp) -> Self {
        Self { lifespan, now }
    }

    /// The time left when the value was looked at, or `None` if it is permanent.
    pub fn left(&self) -> Option<Duration> {
        let deadline = self.lifespan.deadline;
        (deadline != Timestamp::NEVER).then(|| Duration::from_millis(deadline.since(self.now)))
    }

    /// The deadline, or `None` if the value is permanent.
    pub fn expires_at(&self) -> Option<SystemTime> {
        self.lifespan.deadline.to_system_time()
    }

    /// The expiry that ends a value at exactly this deadline: [`Expiry::At`], or [`Expiry::Never`]
    /// if the value is permanent. For an idle value, the result is the present deadline, which
    /// reads no longer move. [`Keyspaced`](crate::Keyspaced) has an example.
    pub fn expiry(&self) -> Expiry {
        self.expires_at().map_or(Expiry::Never, Expiry::At)
    }

    /// The time left in whole seconds, or -1 if the value is permanent.
    ///
    /// It rounds up, so each time that it is saved back, the value gains up to a second. Save with
    /// [`expiry`](Self::expiry) to leave the deadline as it is.
    pub fn signed_secs(&self) -> i64 {
        self.left().map_or(-1, |left| left.as_millis().div_ceil(1000) as i64)
    }

    /// The time left in milliseconds, or -1 if the value is permanent.
    pub fn signed_millis(&self) -> i64 {
        self.left().map_or(-1, |left| left.as_millis() as i64)
    }

    /// The value's lifespan.
    #[doc(hidden)]
    pub fn lifespan(&self) -> Lifespan {
        self.lifespan
    }

    /// When the value was looked at, on the clock that decides its deadline.
    #[doc(hidden)]
    pub fn seen_at(&self) -> Timestamp {
        self.now
    }
}
