//! Many callers on one key.

use std::{
    cell::{Cell, RefCell},
    collections::HashSet,
    time::Duration,
};

use bytes::Bytes;
use fastrand::Rng;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;
use tower_ttl::{Error, Expiry, Kv, testing::ManualClock};

const CALLERS: usize = 32;
const ROUNDS: usize = 16;
const KEY: &str = "hot";
const OTHER: &str = "other";
const IDLE: Expiry = Expiry::Idle { idle: Duration::from_secs(30), max: None };

/// The failure that a stack gives its callers under load.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Failure {
    Timeout,
    Overloaded,
    /// The store's own, on a call that a retry policy must not repeat.
    Unrepeatable,
}

pub(super) struct Crowd {
    kv: Kv,
    clock: ManualClock,
    failure: Option<Failure>,
    failed: Cell<bool>,
}

impl Crowd {
    pub(super) fn new(kv: Kv, clock: ManualClock, failure: Option<Failure>) -> Self {
        Self { kv, clock, failure, failed: Cell::new(false) }
    }

    pub(super) fn met_its_failure(&self) -> bool {
        self.failed.get()
    }

    /// Each number is replaced once, while other callers rewrite the value to renew it.
    pub(super) async fn counts_without_losing_an_update(&self) {
        let kv = &self.kv;
        self.insist(async || kv.set(KEY, "0").ttl(IDLE).await).await;
        let (replaced, unknown) = (RefCell::new(HashSet::new()), Cell::new(0));
        let read = async || -> Result<usize, Error> {
            Ok(str::from_utf8(&kv.require(KEY).await?).unwrap().parse().unwrap())
        };
        self.run(async |turn| {
            match turn % 5 {
                0 => assert!(kv.expire(KEY, IDLE).await?),
                1 => assert!(!kv.set(KEY, "0").if_absent().await?),
                _ => {
                    let old = read().await?;
                    let next = kv.set(KEY, (old + 1).to_string()).ttl(Expiry::Keep);
                    let written = next.if_equals(old.to_string()).await;
                    let in_doubt = matches!(written, Err(Error::Timeout));
                    unknown.set(unknown.get() + usize::from(in_doubt));
                    assert!(
                        !written? || replaced.borrow_mut().insert(old),
                        "{old} was replaced twice"
                    );
                }
            }
            Ok(())
        })
        .await;
        let (count, known) = (self.insist(read).await, replaced.borrow().len());
        assert!(known > 0, "nobody got through");
        assert!((known..=known + unknown.get()).contains(&count), "{count} after {known} updates");
    }

    /// Every operation at once. Each value is written once, so it can be taken once.
    pub(super) async fn takes_no_value_twice(&self) {
        let (kv, taken) = (&self.kv, RefCell::new(HashSet::new()));
        self.insist(async || kv.delete(KEY).await).await;
        let whole = |value: &Bytes| assert!(value.starts_with(b"<") && value.ends_with(b">"));
        self.run(async |turn| {
            let value = Bytes::from(format!("<{turn}>"));
            match turn % 21 {
                0 | 1 => kv.set(KEY, value).await?,
                2 => kv.set(KEY, value).ttl(Duration::from_millis(2)).await?,
                3 => _ = kv.set(KEY, value).ttl(IDLE).if_absent().await?,
                4 => _ = kv.set(KEY, value).if_present().await?,
                5 => {
                    let halves = [value.slice(..1), value.slice(1..)].map(Ok::<_, Error>);
                    kv.set_stream(KEY, stream::iter(halves)).await?;
                }
                6..=9 => {
                    if let Some(value) = kv.take(KEY).await? {
                        whole(&value);
                        assert!(taken.borrow_mut().insert(value), "a value was taken twice");
                    }
                }
                10 => whole(&kv.require(KEY).await?),
                11 => {
                    if let Some(body) = kv.stream(KEY).await? {
                        whole(&body.into_bytes().await?);
                    }
                }
                12 => _ = kv.has(KEY).await?,
                13 => _ = kv.ttl(KEY).await?,
                14 => _ = kv.expire(KEY, IDLE).await?,
                15 => _ = kv.delete(KEY).await?,
                16 => kv.copy(KEY, OTHER).await?,
                17 => kv.rename(KEY, OTHER).await?,
                18 => assert!(kv.keys(KEY).await?.try_collect::<Vec<_>>().await?.len() <= 1),
                19 => _ = kv.sweep().await?,
                _ => kv.clear().await?,
            }
            Ok(())
        })
        .await;
        assert!(!taken.borrow().is_empty(), "nobody got through");
    }

    /// The callers start together, and one that is turned away backs off.
    async fn run(&self, act: impl AsyncFn(usize) -> Result<(), Error>) {
        let act = &act;
        let callers = stream::iter(0..CALLERS).for_each_concurrent(None, |caller| async move {
            let mut rng = Rng::with_seed(caller as u64);
            for round in 0..ROUNDS {
                self.clock.advance(Duration::from_millis(1));
                if self.tolerate(act(round * CALLERS + caller).await).is_none() {
                    sleep(Duration::from_millis(rng.u64(..2000))).await;
                }
            }
        });
        callers.await;
    }

    async fn insist<T>(&self, act: impl AsyncFn() -> Result<T, Error>) -> T {
        loop {
            // Writes whose callers have timed out settle first.
            sleep(Duration::from_secs(1)).await;
            if let Some(result) = self.tolerate(act().await) {
                return result;
            }
        }
    }

    fn tolerate<T>(&self, result: Result<T, Error>) -> Option<T> {
        match (result, self.failure) {
            (Ok(result), _) => return Some(result),
            (Err(Error::KeyNotFound { key }), _) => assert_eq!(key, KEY),
            (Err(Error::Timeout), Some(Failure::Timeout))
            | (Err(Error::Overloaded), Some(Failure::Overloaded))
            | (Err(Error::Store(_)), Some(Failure::Unrepeatable)) => self.failed.set(true),
            (Err(error), _) => panic!("this stack should not give {error:?}"),
        }
        None
    }
}
