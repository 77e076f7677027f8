//! Spans, logs and metrics.

use std::{cell::RefCell, collections::BTreeMap, io, sync::Once, time::SystemTime};

use axum::response::IntoResponse;
use futures_util::{FutureExt, StreamExt, stream};
use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tokio::{runtime::Builder, time::sleep};
use tower::{Layer, ServiceExt};
use tower_ttl::{
    Error, Events, Kv, Response, TtlLayer,
    protocol::{BoxStore, Change, Changes, Op},
    store::{Fanout, Memory},
    testing::{Faulty, ManualClock, TokioClock},
};
use tracing_subscriber::fmt::format::FmtSpan;

use crate::rig::{Checked, clocked, secs};

thread_local!(static LOG: RefCell<Vec<u8>> = RefCell::default());

/// The subscriber is global, since tracing caches for all threads whether anyone listens.
struct ThreadLog;

impl io::Write for ThreadLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        LOG.with_borrow_mut(|log| log.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Seen {
    log: String,
    /// A counter's or a gauge's value, or the largest sample of a histogram.
    metrics: BTreeMap<String, f64>,
}

impl Seen {
    fn lines_with(&self, text: &str) -> usize {
        self.log.lines().filter(|line| line.contains(text)).count()
    }

    fn metric(&self, name: &str) -> f64 {
        self.metrics.get(&format!("tower_ttl_{name}")).copied().unwrap_or_default()
    }
}

/// Runs `work` on paused time. Its keys and values hold the word "secret", which must not get out.
fn watch(work: impl Future<Output = Checked>) -> Seen {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| {
        let logger =
            tracing_subscriber::fmt().with_ansi(false).with_max_level(tracing::Level::TRACE);
        logger.with_span_events(FmtSpan::CLOSE).with_writer(|| ThreadLog).init();
    });
    LOG.take();
    let recorder = DebuggingRecorder::new();
    let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    metrics::with_local_recorder(&recorder, || runtime.block_on(work)).unwrap();
    let snapshot = recorder.snapshotter().snapshot().into_vec();
    let log = String::from_utf8(LOG.take()).unwrap();
    assert!(!format!("{log} {snapshot:?}").contains("secret"), "{log} {snapshot:?}");
    let metrics = snapshot.into_iter().map(|(key, unit, description, value)| {
        assert!(unit.is_some() && description.is_some(), "{key:?} is not described");
        let figure = match value {
            DebugValue::Counter(count) => count as f64,
            DebugValue::Histogram(samples) => samples.into_iter().max().unwrap().0,
            DebugValue::Gauge(level) => level.0,
        };
        (key.key().name().to_owned(), figure)
    });
    Seen { log, metrics: metrics.collect() }
}

#[test]
fn reads_and_sweeps_are_counted_and_each_request_has_a_span() {
    let seen = watch(async {
        let (kv, clock) = clocked(Memory::new());
        kv.set("secret read", "secret").await?;
        kv.get_or_load("secret loaded", || async { Ok("secret") }).ttl(secs(70)).await?;
        kv.get("secret read").await?;
        kv.delete("secret absent").await?;
        clock.advance(secs(60));
        assert_eq!(kv.get("secret read").await?, None);
        kv.sweep().await?;
        Ok(())
    });
    assert_eq!(
        ["hits_total", "misses_total", "expired_reads_total"].map(|name| seen.metric(name)),
        [1.0, 2.0, 1.0]
    );
    assert_eq!(seen.lines_with(r#"op="get" outcome="missing""#), 2, "{}", seen.log);
    assert_eq!(seen.lines_with(r#"op="set" outcome="ok""#), 2, "{}", seen.log);
    assert_eq!(seen.lines_with(r#"op="delete" outcome="not found""#), 1, "{}", seen.log);
}

#[test]
fn a_sweep_reports_its_count_and_its_lag() {
    let seen = watch(async {
        let (kv, clock) = clocked(Memory::new());
        kv.set("secret 1", "secret").await?;
        kv.set("secret 2", "secret").ttl(secs(62)).await?;
        clock.advance(secs(65));
        sleep(secs(1)).await;
        Ok(())
    });
    assert_eq!(seen.metric("swept_total"), 2.0);
    assert!((seen.metric("sweep_lag_seconds") - 5.0).abs() < 0.5, "{:?}", seen.metrics);
}

#[test]
fn a_request_through_tiers_counts_once() {
    let seen = watch(async {
        let (clock, back) = (ManualClock::new(SystemTime::now()), Faulty::new(Memory::new()));
        let layer = TtlLayer::new(secs(60)).clock(clock.clone());
        let tiers = Fanout::new()
            .target("front", layer.layer(Memory::new()))
            .target("back", layer.layer(back.clone()));
        let kv = Kv::new(layer.layer(tiers));
        sleep(secs(1)).await;
        kv.get("secret").await?;
        kv.set("secret", "secret").await?;
        kv.get("secret").await?;
        clock.advance(secs(60));
        kv.get("secret").await?;
        let _outage = back.fail(|op| matches!(op, Op::Set { .. }));
        assert!(matches!(kv.set("secret 2", "secret").await, Err(Error::Partial { .. })));
        Ok(())
    });
    assert_eq!(
        ["hits_total", "misses_total", "partial_writes_total"].map(|name| seen.metric(name)),
        [1.0, 2.0, 1.0]
    );
    assert_eq!(seen.lines_with(r#"op="get""#), 3, "{}", seen.log);
    // This one counts entries, and each tier had its own.
    assert_eq!(seen.metric("expired_reads_total"), 2.0);
}

#[test]
fn loads_and_stale_answers_are_counted() {
    let seen = watch(async {
        let (kv, clock) = clocked(Memory::new());
        for source in [Ok("secret"), Err("down")] {
            kv.get_or_load("secret", || async { Ok(source?) }).stale_if_error(secs(60)).await?;
            clock.advance(secs(60));
        }
        Ok(())
    });
    let names = ["misses_total", "loads_total", "load_failures_total", "stale_answers_total"];
    assert_eq!(names.map(|name| seen.metric(name)), [2.0, 2.0, 1.0, 1.0]);
}

#[test]
fn invalidations_and_resets_of_a_front_tier_are_counted() {
    let seen = watch(async {
        let back = Memory::new();
        let reporting = back.map_response(|answer| match answer {
            Response::Capabilities(mut store) => {
                store.shared = true;
                Response::Capabilities(store)
            }
            // `Memory` is asked nothing else that it does not know.
            Response::Unsupported => {
                let first = [Change::Gap, Change::Heartbeat(tokio::time::Instant::now())];
                let later = stream::iter([Change::Key("secret".into()), Change::Gap]);
                let later = later.then(|change| sleep(secs(1) / 4).map(|()| change));
                Response::Changes(Changes::new(stream::iter(first).chain(later)))
            }
            answer => answer,
        });
        let (kv, _) = clocked(
            Fanout::new().target("front", Memory::new()).target("back", reporting).repair(),
        );
        kv.set("secret", "secret").await?;
        sleep(secs(1)).await;
        Ok(())
    });
    assert_eq!(
        ["invalidations_total", "tier_resets_total"].map(|name| seen.metric(name)),
        [1.0, 1.0]
    );
}

#[test]
fn lost_events_are_counted() {
    let seen = watch(async {
        let clock = ManualClock::new(SystemTime::now());
        let layer = TtlLayer::new(secs(1)).clock(clock.clone());
        let kv = Kv::new(layer.events(Events::on_startup().capacity(4)).layer(Memory::new()));
        let mut events = kv.expirations().await?;
        for id in 0..10 {
            kv.set(format!("secret {id}"), "secret").await?;
        }
        clock.advance(secs(1));
        sleep(secs(5)).await;
        assert!(matches!(events.next().await, Some(Err(Error::EventsLost { count: Some(6) }))));
        Ok(())
    });
    assert_eq!(seen.metric("lost_events_total"), 6.0);
}

#[test]
fn a_gauge_follows_the_backlog_of_a_group_until_that_is_deleted() {
    for (acknowledged, is_deleted, backlog) in [(0, false, 3.0), (2, false, 1.0), (0, true, 0.0)] {
        let seen = watch(async {
            let layer = TtlLayer::new(secs(1)).clock(TokioClock::new());
            let kv = Kv::new(layer.events(Events::on_startup()).layer(Memory::new()));
            let mut member = kv.expirations().group("workers").await?;
            for key in 0..3 {
                kv.set(format!("secret {key}"), "secret").await?;
            }
            sleep(secs(5)).await;
            for _ in 0..acknowledged {
                member.next().await.unwrap()?.ack().await?;
            }
            assert!(!is_deleted || kv.delete_group("workers").await?);
            sleep(secs(5)).await;
            Ok(())
        });
        assert_eq!(seen.metrics["tower_ttl_group_backlog"], backlog);
    }
}

#[test]
fn a_custom_clock_that_the_store_ignores_is_reported() {
    let warnings = |store: BoxStore| {
        let seen = watch(async { Ok(clocked(store).0.ping().await?) });
        assert_eq!(seen.metric("misses_total"), 0.0);
        seen.lines_with("keeps its own time")
    };
    let own_time = || TtlLayer::new(secs(1)).layer(Memory::new());
    let front = || Fanout::new().target("front", Memory::new());
    assert_eq!(warnings(BoxStore::new(own_time())), 1);
    assert_eq!(warnings(BoxStore::new(front().target("back", own_time()))), 1);
    assert_eq!(warnings(BoxStore::new(Memory::new())), 0);
    assert_eq!(warnings(BoxStore::new(front().target("back", Memory::new()))), 0);
}

#[test]
fn a_failing_sweeper_logs_once_and_again_when_it_recovers() {
    let seen = watch(async {
        let store = Faulty::new(Memory::new());
        let (kv, clock) = clocked(store.clone());
        kv.set("secret", "secret").await?;
        let outage = store.fail(|_| true);
        clock.advance(secs(60));
        for _ in 0..600 {
            clock.advance(secs(1));
            sleep(secs(1)).await;
        }
        assert!(outage.hits() > 10);
        drop(outage);
        clock.advance(secs(10));
        sleep(secs(10)).await;
        assert!(store.get_ref().is_empty());
        Ok(())
    });
    assert_eq!([seen.lines_with("WARN"), seen.lines_with("works again")], [1, 1], "{}", seen.log);
}

#[test]
fn a_failed_request_is_logged_without_its_key_or_value() {
    let seen = watch(async {
        let (kv, _) = clocked(Memory::new());
        kv.set("numbers:secret", r#""secret""#).await?;
        let _ = kv.keyspace_named::<u8>("numbers")?.get("secret").await.map(drop).into_response();
        let _ = kv
            .get_or_load("secret", || async { Err::<&str, _>("no secret".into()) })
            .await
            .into_response();
        let _ = kv.rename("secret", "secret 2").await.into_response();
        Ok(())
    });
    assert_eq!(seen.lines_with("WARN"), 2, "{}", seen.log);
}

#[test]
fn what_a_load_or_a_session_goes_on_after_is_reported() {
    use tower_sessions::{SessionStore, session::Id};
    let seen = watch(async {
        let store = Faulty::new(Memory::new());
        let (kv, _) = clocked(store.clone());
        kv.set(format!("session:{}", Id(1)), "secret").await?;
        tower_ttl::web::KvSessionStore::new(kv.clone()).load(&Id(1)).await?;
        kv.set("numbers:secret", r#""secret""#).await?;
        kv.keyspace_named::<u8>("numbers")?.get_or_load("secret", || async { Ok(1) }).await?;
        let outage = store.fail(|_| true);
        for _ in 0..10 {
            kv.get_or_load("secret", || async { Ok("secret") }).await?;
        }
        drop(outage);
        kv.get_or_load("secret", || async { Ok("secret") }).await?;
        Ok(())
    });
    let counts = ["undecodable", "store_failures", "store_skips"];
    assert_eq!(counts.map(|name| seen.metric(&format!("load_{name}_total"))), [1.0, 3.0, 8.0]);
    let lines =
        ["no session", "loaded again", "without the store", "no longer wait", "answers again"];
    assert_eq!(lines.map(|text| seen.lines_with(text)), [1, 1, 3, 1, 1], "{}", seen.log);
}
