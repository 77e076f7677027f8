//! A seeded property test for any store: random calls, clock moves, sweeps, restarts, failing
//! targets and dropped futures, checked against a simple model. Odd seeds have events on.
//!
//! A failure prints its seed and its steps. `MODEL_SEED=7` runs that seed alone, and
//! `MODEL_SEEDS=10000` runs more of them.

mod call;
mod events;
mod generate;
mod rules;
mod run;
pub(crate) mod server_clock;
mod state;
mod targets;

use std::env;

use tower_ttl::protocol::Store;

use self::run::Run;
pub(crate) use self::targets::Targets;

/// Runs `seeds` histories, each on an empty store from `make`, which must pass each store that
/// holds data through [`Targets::add`]. It needs a current-thread runtime.
pub(crate) async fn check<S: Store>(seeds: u64, make: impl AsyncFn(&mut Targets) -> S) {
    let setting = |name| env::var(name).ok().map(|text| text.parse::<u64>().expect(name));
    let seeds = match setting("MODEL_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..setting("MODEL_SEEDS").unwrap_or(seeds),
    };
    for seed in seeds {
        let mut targets = Targets::new(seed);
        let store = make(&mut targets).await;
        Run::new(seed, store, targets).await.play().await;
    }
}
