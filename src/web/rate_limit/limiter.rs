//! Counts a request, and decides whether it may pass.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::body::Body;
use http::{Response, request::Parts};
use quick_cache::sync::Cache;

use super::{
    peer,
    policy::{Policy, Quota},
};
use crate::{
    client::Kv,
    protocol::{Error, Timestamp},
    web::{caller::NameCaller, digest::Digest, problem::Problem},
};

/// The folder of the counters, with the version of their format.
const COUNTERS: &str = "rate-limit/1";
/// How many exhausted callers are remembered. A forgotten caller costs one more store call.
const MAX_EXHAUSTED: usize = 100_000;
/// If a new counter's TTL is shorter than its window by more than this, a `max_ttl` has cut it.
const TOLERANCE: Duration = Duration::from_secs(1);

const NO_PEER: &str = "the rate limit does not know the peer's address: serve the app with \
    `into_make_service_with_connect_info::<SocketAddr>()`, or name the caller with `key`";
const NO_WINDOW: &str = "the rate limit's window is zero";
const WINDOW_CUT: &str = "the rate limit's window is longer than the store's `max_ttl`";

#[derive(Clone, Debug)]
pub(super) struct Limiter {
    kv: Kv,
    pub(super) policy: Policy,
    /// `None` stands for the peer's address.
    pub(super) name_caller: Option<NameCaller>,
    pub(super) allow_unknown_callers: bool,
    pub(super) fail_open: bool,
    learned: Arc<Learned>,
}

/// What this process remembers of the store's answers.
#[derive(Debug)]
struct Learned {
    /// From when to when each caller has nothing left. With the start, a clock that steps back
    /// cannot lengthen a refusal.
    exhausted: Cache<Digest, Range<Timestamp>>,
    /// Only a window's first request can see that it was cut.
    window_is_cut: AtomicBool,
}

pub(super) enum Verdict {
    /// With no quota, the request was not counted.
    Admit(Option<Quota>),
    Refuse(Response<Body>),
}

impl Limiter {
    pub(super) fn new(kv: Kv, policy: Policy) -> Self {
        let learned =
            Arc::new(Learned { exhausted: Cache::new(MAX_EXHAUSTED), window_is_cut: false.into() });
        Self {
            kv,
            policy,
            name_caller: None,
            allow_unknown_callers: false,
            fail_open: false,
            learned,
        }
    }

    /// The counter of the request's caller, or `None` if the request passes uncounted.
    pub(super) fn counter(&self, request: &Parts) -> Result<Option<Digest>, Problem> {
        let caller = match &self.name_caller {
            Some(name_caller) => name_caller.of(request),
            None => peer::address(request).map(|address| peer::network(address).to_string()),
        };
        match caller {
            Some(caller) => Ok(Some(Digest::of(&[self.policy.name.as_bytes(), caller.as_bytes()]))),
            None if self.allow_unknown_callers => Ok(None),
            None if self.name_caller.is_some() => Err(Problem::unknown_caller()),
            None => Err(Problem::misconfigured(NO_PEER)),
        }
    }

    pub(super) async fn decide(&self, counter: Digest) -> Verdict {
        self.count(counter).await.unwrap_or_else(|error| {
            let problem = Problem::from(error);
            if self.fail_open { Verdict::Admit(None) } else { problem.into() }
        })
    }

    async fn count(&self, counter: Digest) -> Result<Verdict, Error> {
        let (Policy { limit, window, .. }, learned) = (&self.policy, &self.learned);
        if window.is_zero() {
            return Ok(Problem::misconfigured(NO_WINDOW).into());
        }
        // The time is taken before the call, so a remembered refusal never outlasts the counter.
        let now = self.kv.capabilities().await?.clock.clone().unwrap_or_default().now();
        if let Some(span) = learned.exhausted.get(&counter).filter(|span| span.contains(&now)) {
            return Ok(self.refuse(Duration::from_millis(span.end.since(now))));
        }
        let count = self.kv.increment(counter.key(COUNTERS), 1).ttl(*window).await?;
        let (used, left) = (count.value().unsigned_abs(), count.remaining().left());
        if used == 1 && left.is_some_and(|left| left + TOLERANCE < *window) {
            learned.window_is_cut.store(true, Relaxed);
        }
        if learned.window_is_cut.load(Relaxed) {
            return Ok(Problem::misconfigured(WINDOW_CUT).into());
        }
        let time = left.unwrap_or(*window);
        if used >= *limit {
            let millis = time.as_millis().try_into().unwrap_or(u64::MAX);
            learned.exhausted.insert(counter, now..now.plus(millis));
        }
        Ok(match limit.checked_sub(used) {
            Some(requests) => Verdict::Admit(Some(Quota { requests, time })),
            None => self.refuse(time),
        })
    }

    fn refuse(&self, wait: Duration) -> Verdict {
        Verdict::Refuse(self.policy.refusal(wait))
    }
}

impl From<Problem> for Verdict {
    fn from(problem: Problem) -> Self {
        Self::Refuse(problem.into_response())
    }
}
