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
    ($($case:ident),* $(,)?) => {
        pub(super) const CASES: &[super::Case] =
            &[$(super::Case { name: stringify!($case), run: |rig| Box::pin($case(rig)) }),*];
    };
}

mod conditions;
mod events;
mod expiries;
mod listing;
mod rig;
mod streams;
mod time;
mod transfers;
mod values;

use std::{fmt, panic::AssertUnwindSafe};

use futures_core::future::LocalBoxFuture;
use futures_util::{FutureExt, future::join_all};

use self::rig::Rig;
pub use self::time::Time;
use crate::protocol::{BoxStore, Error, Store};

type Checked = Result<(), Error>;

struct Case {
    name: &'static str,
    run: fn(Rig) -> LocalBoxFuture<'static, Checked>,
}

/// Runs each rule on a fresh store, behind a [`TtlLayer`](crate::TtlLayer) that it adds itself.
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

    /// Lets time pass by sleeping, for a store that has a clock of its own. It takes about ten seconds.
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
        let mut groups = vec![
            values::CASES,
            expiries::CASES,
            conditions::CASES,
            transfers::CASES,
            streams::CASES,
            events::CASES,
        ];
        if self.lists_keys {
            groups.push(listing::CASES);
        }
        let mut runs = Vec::new();
        for case in groups.into_iter().flatten() {
            let time = (self.time)();
            let store = BoxStore::new((self.fresh_store)(time.clone()).await);
            runs.push(async move {
                match AssertUnwindSafe((case.run)(Rig::new(store, time))).catch_unwind().await {
                    Ok(Ok(())) => None,
                    Ok(Err(error)) => Some(format!("{} ({error})", case.name)),
                    Err(_) => Some(case.name.to_owned()),
                }
            });
        }
        let broken: Vec<String> = join_all(runs).await.into_iter().flatten().collect();
        assert!(broken.is_empty(), "the store breaks these rules: {broken:#?}");
    }
}

impl<F> fmt::Debug for Suite<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite").finish_non_exhaustive()
    }
}
