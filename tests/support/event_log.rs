//! What holds for the event log of each store that takes its time from the layer.

use std::time::{Duration, UNIX_EPOCH};

use tower::Layer;
use tower_ttl::{Error, Events, Expirations, Kv, TtlLayer, protocol::Store, testing::ManualClock};

use super::reading::{expect, next, poll};

pub(crate) const SECOND: Duration = Duration::from_secs(1);

/// A service with a default of a second.
pub(crate) struct Watched {
    pub(crate) kv: Kv,
    pub(crate) clock: ManualClock,
}

impl Watched {
    pub(crate) fn new(store: impl Store, events: Events) -> Self {
        Self::at(store, events, 0)
    }

    /// Starts `seconds` later than others do.
    pub(crate) fn at(store: impl Store, events: Events, seconds: u32) -> Self {
        let clock = ManualClock::new(UNIX_EPOCH + (1_800_000_000 + seconds) * SECOND);
        let layer = TtlLayer::new(SECOND).clock(clock.clone()).events(events);
        Self { kv: Kv::new(layer.layer(store)), clock }
    }

    /// Makes an event for each key, in order.
    pub(crate) async fn lapse(&self, keys: &[&str]) {
        for &key in keys {
            self.kv.set(key, "x").await.unwrap();
            self.clock.advance(SECOND);
            self.kv.sweep().await.unwrap();
        }
    }

    pub(crate) async fn listen(&self) -> Expirations {
        self.kv.expirations().await.unwrap()
    }

    pub(crate) async fn join(&self, group: &str) -> Expirations {
        self.kv.expirations().group(group).await.unwrap()
    }

    /// Waits until the log starts with `oldest`. It is trimmed on Tokio's time.
    async fn trimmed_to(&self, oldest: &str) {
        for attempt in 0..100 {
            tokio::time::sleep(SECOND / 4).await;
            let Ok(event) = next(&mut self.join(&format!("probe {attempt}")).await).await else {
                continue;
            };
            // The probe is a group, for which the event would be kept.
            event.ack().await.unwrap();
            if event.key().as_bytes() == oldest.as_bytes() {
                return;
            }
        }
        panic!("the log never started with {oldest}");
    }
}

pub(crate) async fn readers_past_the_capacity_are_told_what_they_lost(store: impl Store) {
    let rig = Watched::new(store, Events::on_startup().capacity(2));
    let (mut listener, mut member) = (rig.listen().await, rig.join("slow").await);
    rig.lapse(&["a", "b", "c", "d", "e"]).await;
    rig.trimmed_to("d").await;
    expect(&mut listener, &["lost 3", "d=x", "e=x"]).await;
    expect(&mut member, &["lost 3", "d=x", "e=x"]).await;
}

pub(crate) async fn readers_past_the_retention_are_told_what_they_lost(store: impl Store) {
    let rig = Watched::new(store, Events::on_startup().retention(3600 * SECOND));
    let (mut listener, mut member) = (rig.listen().await, rig.join("slow").await);
    rig.lapse(&["a", "b"]).await;
    rig.clock.advance(1800 * SECOND);
    rig.lapse(&["c"]).await;
    rig.clock.advance(1800 * SECOND);
    rig.trimmed_to("c").await;
    expect(&mut listener, &["lost 2", "c=x"]).await;
    expect(&mut member, &["lost 2", "c=x"]).await;
}

pub(crate) async fn an_event_that_is_being_handled_is_not_counted_as_lost(store: impl Store) {
    let rig = Watched::new(store, Events::on_startup().capacity(1));
    let mut member = rig.join("slow").await;
    rig.lapse(&["a"]).await;
    let handled = next(&mut member).await.unwrap();
    rig.lapse(&["b", "c"]).await;
    rig.trimmed_to("c").await;
    expect(&mut member, &["lost 1", "c=x"]).await;
    handled.ack().await.unwrap();
}

pub(crate) async fn what_nobody_needs_is_trimmed_after_a_minute(store: impl Store) {
    let rig = Watched::new(store, Events::on_startup());
    let mut member = rig.join("workers").await;
    rig.lapse(&["done", "waiting"]).await;
    expect(&mut member, &["done=x"]).await;
    rig.clock.advance(61 * SECOND);
    rig.trimmed_to("waiting").await;
    expect(&mut member, &["waiting=x"]).await;
}

pub(crate) async fn a_clear_reports_only_what_had_expired(store: impl Store) {
    let rig = Watched::new(store, Events::on_startup());
    let mut events = rig.listen().await;
    rig.kv.set("late", "x").await.unwrap();
    rig.kv.set("in time", "x").ttl(2 * SECOND).await.unwrap();
    rig.clock.advance(SECOND);
    rig.kv.clear().await.unwrap();
    rig.lapse(&["next", "last"]).await;
    expect(&mut events, &["late=x", "next=x", "last=x"]).await;
}

pub(crate) async fn a_handler_may_call_the_store(store: impl Store) {
    let rig = Watched::new(store, Events::on_startup());
    let mut member = rig.join("workers").await;
    rig.lapse(&["a"]).await;
    let event = next(&mut member).await.unwrap();
    assert!(rig.kv.set(event.key(), "again").if_absent().await.unwrap());
    event.ack().await.unwrap();
    rig.clock.advance(SECOND);
    expect(&mut member, &["a=again"]).await;
}

pub(crate) async fn streams_end_on_close(store: impl Store) {
    let rig = Watched::new(store, Events::on_startup());
    let (mut listener, mut member) = (rig.listen().await, rig.join("workers").await);
    let ends: (_, _, Result<(), Error>) =
        tokio::join!(poll(&mut listener), poll(&mut member), rig.kv.close());
    assert!(matches!(ends, (None, None, Ok(()))), "{ends:?}");
}

/// Makes a test of each case above.
macro_rules! cases {
    (#[$test:meta] $folder:pat = $setup:expr => $store:expr) => {
        cases!(#[$test] $folder = $setup => $store;
            readers_past_the_capacity_are_told_what_they_lost
            readers_past_the_retention_are_told_what_they_lost
            an_event_that_is_being_handled_is_not_counted_as_lost
            what_nobody_needs_is_trimmed_after_a_minute
            a_clear_reports_only_what_had_expired
            a_handler_may_call_the_store
            streams_end_on_close
        );
    };
    (#[$test:meta] $folder:pat = $setup:expr => $store:expr; $($case:ident)*) => {$(
        #[$test]
        async fn $case() {
            let $folder = $setup;
            log::$case($store).await;
        }
    )*};
}
pub(crate) use cases;
