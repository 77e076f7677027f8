//! The rules that every store must keep, as a test that you can run on your own.
//!
//! ```
//! use tower_ttl::{store::Memory, testing::conformance::Suite};
//!
//! # #[tokio::main] async fn main() {
//! Suite::new(async |_time| Memory::new()).run().await;
//! # }
//! ```

/// Lists the cases of a module by name.
macro_rules! cases {
    (takes_real_time: $real:literal; $($case:ident),* $(,)?) => {
        pub(super) const CASES: &[super::Case] = &[$(super::Case {
            name: stringify!($case),
            run: |rig| Box::pin($case(rig)),
            takes_real_time: $real,
        }),*];
    };
    ($($case:ident),* $(,)?) => {
        cases![takes_real_time: false; $($case),*];
    };
}

mod atomics;
mod bare;
mod bare_log;
mod combined;
mod commits;
mod conditions;
mod content_types;
mod counters;
mod event_log;
mod events;
mod expiries;
mod files;
mod groups;
mod indexes;
mod leases;
mod listing;
mod rig;
mod sharing;
mod streams;
mod tags;
mod time;
mod transfers;
mod values;
mod waiting;

use std::{
    fmt,
    panic::AssertUnwindSafe,
    time::{Duration, Instant},
};

use futures_core::future::LocalBoxFuture;
use futures_util::{FutureExt, future::join_all};

use self::rig::{Checked, Claims, MARGIN, Rig, ticks};
pub use self::time::Time;
use crate::protocol::{BoxStore, Error, Kind, OpKind, Store};

/// In real time the cases start this far apart. All at once, they would use up each other's slack.
const STAGGER: Duration = Duration::from_millis(40);

struct Case {
    name: &'static str,
    run: fn(Rig) -> LocalBoxFuture<'static, Checked>,
    /// Whether real time counts in it, even on a manual clock.
    takes_real_time: bool,
}

struct Failure {
    message: String,
    /// Whether real time ran past the case's margin, so that a right store may have failed too.
    overran: bool,
}

impl Case {
    async fn check(&self, rig: Rig) -> Result<(), Failure> {
        let (time, began) = (rig.time.clone(), Instant::now());
        let message = match AssertUnwindSafe((self.run)(rig)).catch_unwind().await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => format!("{} ({error})", self.name),
            Err(_) => self.name.to_owned(),
        };
        let is_real = self.takes_real_time || time.as_manual().is_none();
        let is_late = began.elapsed() >= time.slept() + ticks(MARGIN);
        Err(Failure { message, overran: is_late && is_real })
    }
}

/// Runs each rule on a fresh store, behind a [`TtlLayer`](crate::TtlLayer) that it adds itself.
///
/// It picks the rules by what the store [claims](crate::protocol::Capabilities). An indexed store is
/// also tested with no layer above, and a native one is spared the listings, events, tags and `atomic`
/// that it does not answer. Over an indexed store with a clock of its own, the layer's clock is an hour ahead.
pub struct Suite<F> {
    fresh_store: F,
    time: fn() -> Time,
    lists_keys: bool,
}

impl<F: AsyncFn(Time) -> S, S: Store> Suite<F> {
    /// `fresh_store` makes an empty store that shares no keys with the others. If that has layers
    /// of its own, give them the [`Time`] as their clock.
    pub fn new(fresh_store: F) -> Self {
        Self { fresh_store, time: Time::manual, lists_keys: true }
    }

    /// Lets time pass by sleeping, for a store whose clock cannot be the [`Time`]. It takes about fifteen
    /// seconds.
    ///
    /// Each rule leaves its calls a second in all. A rule that fails after using up that second, as on
    /// a busy machine, is run once more with no other beside it.
    #[must_use]
    pub fn real_time(self) -> Self {
        Self { time: Time::real, ..self }
    }

    /// Leaves out the rules that need `Op::Keys`, for a store that cannot list.
    #[must_use]
    pub fn without_listing(self) -> Self {
        Self { lists_keys: false, ..self }
    }

    /// Runs the suite.
    ///
    /// # Panics
    ///
    /// If the store breaks a rule. The message names each such rule.
    pub async fn run(self) {
        let (store, time) = self.fresh().await;
        let claims = match Claims::of(store, time).await {
            Ok(claims) => claims,
            Err(error) => panic!("the store fails the handshake: {error}"),
        };
        let (store, time) = self.fresh().await;
        let optional = optional_cases(Rig::new(store, time, claims)).await;
        let mut runs = Vec::new();
        for case in self.cases(claims.kind).into_iter().chain(optional).flatten() {
            let (store, time) = self.fresh().await;
            let delay = STAGGER * runs.len() as u32;
            runs.push(async move {
                // A lease runs out in real time, whichever clock its server has.
                if time.as_manual().is_none() || claims.has_own_clock() {
                    tokio::time::sleep(delay).await;
                }
                (case, case.check(Rig::new(store, time, claims)).await)
            });
        }
        let mut broken = Vec::new();
        for (case, mut checked) in join_all(runs).await {
            if checked.as_ref().is_err_and(|failure| failure.overran) {
                let (store, time) = self.fresh().await;
                checked = case.check(Rig::new(store, time, claims)).await;
            }
            broken.extend(checked.err().map(|failure| failure.message));
        }
        assert!(broken.is_empty(), "the store breaks these rules: {broken:#?}");
    }

    async fn fresh(&self) -> (BoxStore, Time) {
        let time = (self.time)();
        (BoxStore::new((self.fresh_store)(time.clone()).await), time)
    }

    fn cases(&self, kind: Kind) -> Vec<&'static [Case]> {
        let mut groups = vec![
            values::CASES,
            expiries::CASES,
            conditions::CASES,
            transfers::CASES,
            streams::CASES,
            files::CASES,
            counters::CASES,
            leases::CASES,
        ];
        let (lists_keys, has_events) = match kind {
            Kind::Plain => (true, true),
            Kind::Indexed { .. } => {
                groups.extend([commits::CASES, indexes::CASES, event_log::CASES, sharing::CASES]);
                (true, true)
            }
            Kind::Native(ops) => (ops.contains(OpKind::Keys), ops.contains(OpKind::Subscribe)),
        };
        groups.extend(has_events.then_some(events::CASES));
        groups.extend((lists_keys && self.lists_keys).then_some(listing::CASES));
        groups
    }
}

/// The rules of the calls that the layer cannot build on a native store. A fanout claims every operation,
/// whatever its last target can do, so the claim of a native store is also put to a harmless test.
async fn optional_cases(Rig { kv, claims, .. }: Rig) -> Vec<&'static [Case]> {
    let answers = |kind, tried: Checked| match claims.kind {
        Kind::Plain | Kind::Indexed { .. } => true,
        Kind::Native(ops) => ops.contains(kind) && !matches!(tried, Err(Error::Unsupported { .. })),
    };
    let atomic = answers(OpKind::Atomic, kv.atomic().with(kv.delete("a")).await.map(drop));
    let tags = answers(OpKind::Tagged, kv.tagged("t").await.map(drop));
    let groups = answers(OpKind::Groups, kv.groups().await.map(drop));
    let all = [
        (atomic, atomics::CASES),
        (tags, tags::CASES),
        (tags, content_types::CASES),
        (groups, groups::CASES),
        (atomic && tags && groups, combined::CASES),
    ];
    all.into_iter().filter_map(|(applies, cases)| applies.then_some(cases)).collect()
}

impl<F> fmt::Debug for Suite<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite").finish_non_exhaustive()
    }
}
