use std::time::Duration;

use super::{Expiry, Lifespan, Timestamp, timestamp::millis};

/// An expiry that is not yet tied to the time of a write. Its bounds are in milliseconds, and the
/// tightest one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) after: u64,
    pub(crate) until: Timestamp,
    pub(crate) idle: u64,
}

impl Terms {
    /// Stands for "no bound" in `after` and `idle`.
    pub(crate) const UNBOUNDED: u64 = u64::MAX;

    pub(crate) const NEVER: Self =
        Self { after: Self::UNBOUNDED, until: Timestamp::NEVER, idle: Self::UNBOUNDED };

    #[inline(always)]
    pub(crate) fn after(ttl: Duration) -> Self {
        Self { after: millis(ttl), ..Self::NEVER }
    }

    /// [`Expiry::Keep`] sets no bound of its own.
    #[inline(always)]
    pub(crate) fn of(expiry: Expiry) -> Self {
        match expiry {
            Expiry::Never | Expiry::Keep => Self::NEVER,
            Expiry::After(ttl) => Self::after(ttl),
            Expiry::At(time) => Self { until: time.into(), ..Self::NEVER },
            Expiry::Idle { idle, max } => {
                Self { idle: millis(idle), ..max.map_or(Self::NEVER, Self::after) }
            }
        }
    }

    #[inline(always)]
    pub(crate) fn min(self, other: Self) -> Self {
        Self {
            after: self.after.min(other.after),
            until: self.until.min(other.until),
            idle: self.idle.min(other.idle),
        }
    }

    #[inline(always)]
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
/// A store that [enforces expiry](super::Capabilities::expiry) finds it in the request's
/// [extensions](super::Extensions::staged).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Staged {
    /// For a value that takes over nothing.
    pub(crate) fresh: Terms,
    /// With [`Expiry::Keep`]: the bounds on the lifespan that is taken over.
    pub(crate) kept: Option<Terms>,
}

impl Staged {
    #[inline(always)]
    pub(crate) fn new(asked: Option<Expiry>, default: Expiry, cap: Terms) -> Self {
        let (fresh, kept) = match asked.unwrap_or(default) {
            Expiry::Keep => (default, Some(cap)),
            expiry => (expiry, None),
        };
        let fresh = Terms::of(fresh).min(cap);
        Self { fresh, kept }
    }

    /// The lifespan of a value that is written at `now`, over a value with the lifespan `live`.
    #[inline(always)]
    pub fn lifespan(&self, now: Timestamp, live: Option<Lifespan>) -> Lifespan {
        match (self.kept, live) {
            (Some(bounds), Some(live)) => live.min(bounds.starting(now)),
            _ => self.fresh.starting(now),
        }
    }

    /// Takes `share` off a relative TTL.
    pub(crate) fn shortened(mut self, share: f64) -> Self {
        if self.fresh.after < Timestamp::NEVER.as_millis() {
            self.fresh.after -= (self.fresh.after as f64 * share) as u64;
        }
        self
    }

    /// Whether a value written with it can have a deadline.
    pub(crate) fn may_end(&self) -> bool {
        self.kept.is_some() || self.fresh != Terms::NEVER
    }

    /// Joins the expiries of stacked layers: the earlier one wins.
    pub(crate) fn min(self, other: Self) -> Self {
        let bounds = |staged: Self| staged.kept.unwrap_or(staged.fresh);
        Self {
            fresh: self.fresh.min(other.fresh),
            kept: (self.kept.or(other.kept)).map(|_| bounds(self).min(bounds(other))),
        }
    }
}
