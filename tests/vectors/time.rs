//! Runs `time.json`: the rules of time to the millisecond, for the Rust rules and the Lua rules alike.
//!
//! Each case works on one key. A step sets the clock to `at`, does one call, and says when the entry
//! then `ends`. All numbers are milliseconds, and times count from [`START`].

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use tower::Layer;
use tower_ttl::{Expiry, Kv, TtlLayer, protocol::Store, testing::ManualClock};

/// The start of the year 2200, so that a real server expires nothing by itself.
const START: Duration = Duration::from_millis(7_258_118_400_000);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    default: Option<Ttl>,
    max_ttl: Option<u64>,
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    at: u64,
    r#do: Call,
    ends: End,
    /// When it ends on a store that is not durable, and so skips no renewal.
    every_renewal: Option<End>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Call {
    Set(Option<Ttl>),
    Expire(Ttl),
    Get,
    Wait,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ttl {
    Never,
    Keep,
    After(u64),
    AfterNanos(u64),
    At(u64),
    Idle { idle: u64, max: Option<u64> },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum End {
    Missing,
    Never,
    #[serde(untagged)]
    At(u64),
}

fn time(millis: u64) -> SystemTime {
    UNIX_EPOCH + START + Duration::from_millis(millis)
}

impl From<Ttl> for Expiry {
    fn from(ttl: Ttl) -> Self {
        let span = Duration::from_millis;
        match ttl {
            Ttl::Never => Self::Never,
            Ttl::Keep => Self::Keep,
            Ttl::After(millis) => Self::After(span(millis)),
            Ttl::AfterNanos(nanos) => Self::After(Duration::from_nanos(nanos)),
            Ttl::At(millis) => Self::At(time(millis)),
            Ttl::Idle { idle, max } => Self::Idle { idle: span(idle), max: max.map(span) },
        }
    }
}

pub(crate) fn clock() -> ManualClock {
    ManualClock::new(time(0))
}

/// Runs each case on `store`, whose time is that of `clock`, under the layer that `adapt` gives.
pub(crate) async fn check(
    store: impl Store,
    clock: ManualClock,
    durable: bool,
    adapt: impl Fn(TtlLayer) -> TtlLayer,
) {
    let cases: Vec<Case> = serde_json::from_str(include_str!("time.json")).unwrap();
    for Case { name, default, max_ttl, steps } in cases {
        let mut layer = TtlLayer::new(default.map_or(Expiry::Never, Expiry::from));
        if let Some(millis) = max_ttl {
            layer = layer.max_ttl(Duration::from_millis(millis));
        }
        let kv = Kv::new(adapt(layer).clock(clock.clone()).layer(store.clone()));
        for (index, step) in steps.into_iter().enumerate() {
            clock.set(time(step.at));
            let expected = step.every_renewal.filter(|_| !durable).unwrap_or(step.ends);
            let found = call(&kv, &name, step.r#do).await;
            assert!(
                found.is_none_or(|found| found == (expected != End::Missing)),
                "{name}: {index}"
            );
            assert_eq!(end(&kv, &name, step.at).await, expected, "{name}: step {index}");
        }
        kv.delete(name.as_str()).await.unwrap();
    }
}

/// For a get, gives whether it found the value.
async fn call(kv: &Kv, key: &str, call: Call) -> Option<bool> {
    match call {
        Call::Set(None) => kv.set(key, "value").await.unwrap(),
        Call::Set(Some(ttl)) => kv.set(key, "value").ttl(Expiry::from(ttl)).await.unwrap(),
        Call::Expire(ttl) => _ = kv.expire(key, Expiry::from(ttl)).await.unwrap(),
        Call::Get => return Some(kv.get(key).await.unwrap().is_some()),
        Call::Wait => {}
    }
    None
}

async fn end(kv: &Kv, key: &str, now: u64) -> End {
    let Some(remaining) = kv.ttl(key).await.unwrap() else { return End::Missing };
    let Some(left) = remaining.left() else { return End::Never };
    let deadline = now + left.as_millis() as u64;
    assert_eq!(remaining.expires_at(), Some(time(deadline)));
    End::At(deadline)
}
