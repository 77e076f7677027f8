//! What each case works with. Time is counted in ticks, and every case leaves a margin of four
//! ticks or more.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_core::Stream;
use futures_util::stream;
use tower_layer::Layer;

use super::Time;
use crate::{
    Clock, Error, Expiry, Kv, TtlLayer,
    protocol::{BoxStore, Hello, Kind, MAX_KEY_LEN, MAX_TAG_LEN, SharedClock, handshake},
};

pub(super) type Checked = Result<(), Error>;

const TICK: Duration = Duration::from_millis(250);
/// The default TTL of [`Rig::kv`]. No case waits that long.
pub(super) const DEFAULT: u32 = 1000;
pub(super) const MARGIN: u32 = 4;

pub(super) fn ticks(count: u32) -> Duration {
    TICK * count
}

pub(super) fn idle(count: u32, max: Option<u32>) -> Expiry {
    Expiry::Idle { idle: ticks(count), max: max.map(ticks) }
}

pub(super) fn body(chunks: &[&'static str]) -> impl Stream<Item = Result<Bytes, Error>> + use<> {
    stream::iter(chunks.iter().map(|&chunk| Ok(chunk.into())).collect::<Vec<_>>())
}

/// What the store tells a layer.
#[derive(Clone, Copy)]
pub(super) struct Claims {
    pub(super) kind: Kind,
    pub(super) streams: bool,
    pub(super) max_key_len: u64,
    pub(super) max_tag_len: u64,
}

impl Claims {
    pub(super) async fn of(store: BoxStore, time: Time) -> Result<Self, Error> {
        let said = handshake(store, Hello { clock: Some(SharedClock::new(time)) }).await?;
        let max_key_len = MAX_KEY_LEN.saturating_sub(said.reserved_key_len);
        let max_tag_len = MAX_TAG_LEN.saturating_sub(said.reserved_key_len);
        Ok(Self { kind: said.kind, streams: said.streams, max_key_len, max_tag_len })
    }

    pub(super) fn has_own_clock(self) -> bool {
        self.kind == Kind::Indexed { own_clock: true }
    }

    fn layer(self, time: &Time) -> TtlLayer {
        let (layer, time) = (TtlLayer::new(ticks(DEFAULT)), time.clone());
        if self.has_own_clock() { layer.clock(HourAhead(time)) } else { layer.clock(time) }
    }
}

/// Exposes a store that claims a clock of its own, but leaves a decision to the layer's clock.
struct HourAhead(Time);

impl Clock for HourAhead {
    fn now(&self) -> SystemTime {
        self.0.now() + Duration::from_secs(3600)
    }
}

pub(super) struct Rig {
    pub(super) kv: Kv,
    pub(super) time: Time,
    pub(super) claims: Claims,
    pub(super) store: BoxStore,
}

impl Rig {
    pub(super) fn new(store: BoxStore, time: Time, claims: Claims) -> Self {
        let kv = Kv::new(claims.layer(&time).layer(store.clone()));
        Self { kv, time, claims, store }
    }

    /// Another service on the same store, as after a restart or in another instance.
    pub(super) fn other(&self, configure: impl FnOnce(TtlLayer) -> TtlLayer) -> Kv {
        Kv::new(configure(self.claims.layer(&self.time)).layer(self.store.clone()))
    }

    /// Whether the store itself still holds something under `key`.
    pub(super) async fn is_stored(&self, key: &str) -> Result<bool, Error> {
        Ok(Kv::new(self.store.clone()).stream(key).await?.is_some())
    }

    pub(super) async fn pass(&self, count: u32) {
        self.time.pass(ticks(count)).await;
    }

    pub(super) fn now(&self) -> SystemTime {
        self.time.now()
    }

    pub(super) async fn expect(&self, key: &str, value: &str) -> Checked {
        assert_eq!(self.kv.get(key).await?.as_deref(), Some(value.as_bytes()), "under {key}");
        Ok(())
    }

    pub(super) async fn expect_missing(&self, key: &str) -> Checked {
        assert_eq!(self.kv.get(key).await?, None, "under {key}");
        Ok(())
    }

    /// Expects `count` ticks to be left, or no deadline for `None`. On a manual clock it is exact.
    pub(super) async fn expect_left(&self, key: &str, count: impl Into<Option<u32>>) -> Checked {
        let left = self.kv.ttl(key).await?.map(|remaining| remaining.left());
        let slack = if self.time.as_manual().is_some() { Duration::ZERO } else { ticks(MARGIN) };
        match (left, count.into().map(ticks)) {
            (Some(Some(left)), Some(due)) if left <= due && left + slack >= due => {}
            (left, due) => assert_eq!(left, Some(due), "time left under {key}"),
        }
        Ok(())
    }
}
