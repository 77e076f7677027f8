use std::time::Duration;

use super::{Expiry, Lifespan, Timestamp, millis};

/// An expiry that is not yet tied to the time of a write. The tightest of its bounds wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    /// The value ends at most this many milliseconds after the write.
    pub after: u64,
    /// The value ends at this time at the latest.
    pub until: Timestamp,
    /// The value ends this many milliseconds after the write, or after its last read.
    pub idle: u64,
}

impl Terms {
    /// Stands for "no bound" in `after` and `idle`.
    pub const UNBOUNDED: u64 = u64::MAX;

    /// No bound at all.
    pub const NEVER: Self =
        Self { after: Self::UNBOUNDED, until: Timestamp::NEVER, idle: Self::UNBOUNDED };

    /// The value ends `ttl` after the write.
    #[inline]
    pub fn after(ttl: Duration) -> Self {
        Self { after: millis(ttl), ..Self::NEVER }
    }

    /// [`Expiry::Keep`] sets no bound of its own.
    #[inline]
    fn of(expiry: Expiry) -> Self {
        match expiry {
            Expiry::Never | Expiry::Keep => Self::NEVER,
            Expiry::After(ttl) => Self::after(ttl),
            Expiry::At(time) => Self { until: time.into(), ..Self::NEVER },
            Expiry::Idle { idle, max } => {
                Self { idle: millis(idle), ..max.map_or(Self::NEVER, Self::after) }
            }
        }
    }

    #[inline]
    fn min(self, other: Self) -> Self {
        Self {
            after: self.after.min(other.after),
            until: self.until.min(other.until),
            idle: self.idle.min(other.idle),
        }
    }

    #[inline]
    fn starting(self, now: Timestamp) -> Lifespan {
        let cap = now.plus(self.after).min(self.until);
        match now.plus(self.idle) {
            deadline if deadline >= cap => Lifespan::until(cap),
            deadline => Lifespan::new(deadline, self.idle, cap),
        }
    }
}

/// A write's expiry, once a [`TtlLayer`](crate::TtlLayer) has applied its default and its cap.
///
/// A [native](crate::protocol::Kind::Native) store finds it in the request's
/// [extensions](crate::protocol::Extensions::staged), and gives its own time to
/// [`lifespan`](Self::lifespan).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Staged {
    /// Used when the write does not inherit a deadline.
    pub fresh: Terms,
    /// With [`Expiry::Keep`]: the bounds on the lifespan that is inherited from the live value.
    pub kept: Option<Terms>,
    /// With `fresh`: the value ends by this time unless a read renews it. It is `NEVER` unless the
    /// write carries an idle deadline over, as a copy does.
    pub first_deadline: Timestamp,
}

impl Staged {
    /// The expiry that was `asked` for, or else `default`, within `cap`.
    #[inline]
    pub fn new(asked: Option<Expiry>, default: Expiry, cap: Terms) -> Self {
        let (fresh, kept) = match asked.unwrap_or(default) {
            Expiry::Keep => (default, Some(cap)),
            expiry => (expiry, None),
        };
        Self { fresh: Terms::of(fresh).min(cap), kept, first_deadline: Timestamp::NEVER }
    }

    /// The expiry that gives a copy the cap and the idle time of `lifespan`. A fixed deadline stays
    /// as it is, and an idle one counts from the copy.
    pub fn like(lifespan: Lifespan) -> Self {
        let idle = if lifespan.is_idle() { lifespan.idle_millis() } else { Terms::UNBOUNDED };
        let fresh = Terms { until: lifespan.cap(), idle, ..Terms::NEVER };
        Self { fresh, kept: None, first_deadline: Timestamp::NEVER }
    }

    /// The expiry that reproduces `lifespan`, whenever the write arrives.
    pub fn exactly(lifespan: Lifespan) -> Self {
        Self { first_deadline: lifespan.deadline(), ..Self::like(lifespan) }
    }

    /// The lifespan of a value that is written at `now`, over a value with the lifespan `live`.
    #[inline]
    pub fn lifespan(&self, now: Timestamp, live: Option<Lifespan>) -> Lifespan {
        match (self.kept, live) {
            (Some(bounds), Some(live)) => live.min(bounds.starting(now)),
            _ => match self.fresh.starting(now) {
                fresh if fresh.deadline() <= self.first_deadline => fresh,
                _ if self.fresh.idle == Terms::UNBOUNDED => Lifespan::until(self.first_deadline),
                fresh => Lifespan::new(self.first_deadline, self.fresh.idle, fresh.cap()),
            },
        }
    }

    /// Whether a value that is written with it can have a deadline.
    pub fn may_end(&self) -> bool {
        self.kept.is_some() || self.fresh != Terms::NEVER
    }

    /// Joins the expiries of stacked layers: the earlier one wins.
    #[must_use]
    pub fn min(self, other: Self) -> Self {
        let bounds = |staged: Self| staged.kept.unwrap_or(staged.fresh);
        Self {
            fresh: self.fresh.min(other.fresh),
            kept: (self.kept.or(other.kept)).map(|_| bounds(self).min(bounds(other))),
            first_deadline: self.first_deadline.min(other.first_deadline),
        }
    }

    /// Takes `share` off a relative TTL.
    pub(crate) fn shortened(mut self, share: f64) -> Self {
        if self.fresh.after < Timestamp::NEVER.as_millis() {
            self.fresh.after -= (self.fresh.after as f64 * share) as u64;
        }
        self
    }
}
