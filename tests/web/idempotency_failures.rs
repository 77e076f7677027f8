//! `IdempotencyLayer` over a store that fails, cuts TTLs or keeps copies. Time is tokio's, and paused.

use std::time::{Duration, SystemTime};

use axum::{Router, body::Body, routing::post};
use futures_util::stream;
use tokio::time::{Instant, sleep};
use tower::{Layer, ServiceExt};
use tower_ttl::{
    Expiry, Kv, TtlLayer,
    protocol::{Guard, Op, Store},
    store::{Fanout, Memory, WhenFull},
    testing::Faulty,
    web::IdempotencyLayer,
};

use crate::{
    idempotency::KEY,
    rig::{Checked, call, secs},
    till::{Till, caller},
};

fn ttl() -> TtlLayer {
    let (wall, start) = (SystemTime::now(), Instant::now());
    TtlLayer::new(Expiry::Never).clock(move || wall + start.elapsed())
}

fn layer(stack: impl Store) -> IdempotencyLayer {
    IdempotencyLayer::new(Kv::new(stack), caller)
}

async fn status(app: &Router, path: &str) -> u16 {
    call(app, &format!("POST {path}"), &[KEY], ()).await.status().as_u16()
}

fn is_claim(op: &Op) -> bool {
    matches!(op, Op::Set { guard: Guard::Absent, .. })
}

fn is_outcome(op: &Op) -> bool {
    matches!(op, Op::Set { guard: Guard::Equals(_), .. })
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_keeps_the_handler_from_running_and_the_key_unused() {
    let (way, till) = (Faulty::new(ttl().layer(Memory::new())), Till::default());
    let app = till.routes().layer(layer(way.clone()));
    for fault in 0..3 {
        let _fault = match fault {
            0 => way.fail(|_| true),
            1 => way.fail(is_claim),
            _ => way.lose_reply(is_claim),
        };
        assert_eq!((status(&app, "/pay").await, till.charges()), (503, 0));
    }
    assert_eq!((status(&app, "/pay").await, till.charges()), (201, 1));
}

#[tokio::test(start_paused = true)]
async fn an_outcome_that_is_not_stored_reaches_its_client_and_is_written_again() {
    for hangs in [false, true] {
        let (way, till) = (Faulty::new(ttl().layer(Memory::new())), Till::default());
        let app = till.routes().layer(layer(way.clone()));
        let fault = if hangs { way.hold(is_outcome) } else { way.fail(is_outcome) };
        assert_eq!([status(&app, "/pay").await, status(&app, "/pay").await], [201, 409]);
        drop(fault);
        sleep(secs(60)).await;
        assert_eq!((status(&app, "/pay").await, till.charges()), (201, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_running_handler_keeps_its_key_past_the_retention_and_the_stores_max_ttl() {
    let capped = layer(ttl().max_ttl(secs(3)).layer(Memory::new()));
    let brief = layer(ttl().layer(Memory::new())).retention(secs(3));
    for layer in [capped, brief] {
        let till = Till::default();
        let app = till.routes().layer(layer.rerun_unknown());
        let duplicates = async {
            for _ in 0..20 {
                sleep(Duration::from_millis(7300)).await;
                assert_eq!(status(&app, "/slow").await, 409);
            }
            till.finish();
        };
        assert_eq!(tokio::join!(status(&app, "/slow"), duplicates).0, 201);
        assert_eq!((status(&app, "/slow").await, till.charges()), (201, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_runs_again_only_if_chosen() {
    let (till, layer) = (Till::default(), layer(ttl().layer(Memory::new())));
    let apps = [layer.clone(), layer.rerun_unknown()].map(|layer| till.routes().layer(layer));
    for (app, charges) in [(0, 1), (0, 1), (1, 2), (0, 2)] {
        assert_eq!((status(&apps[app], "/panic").await, till.charges()), (500, charges));
    }
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_was_cut_off_never_overwrites_a_later_one() {
    let (stack, cut_off, other) = (ttl().layer(Memory::new()), Till::default(), Till::default());
    let way = Faulty::new(stack.clone());
    let first = cut_off.routes().layer(layer(way.clone()));
    let second = Router::new().route("/slow", post(async || "rerun"));
    let second = second.layer(layer(stack.clone()).rerun_unknown());
    let take_over = async {
        cut_off.charged().await;
        let partition = way.fail(|_| true);
        sleep(secs(31)).await;
        assert_eq!(status(&other.routes().layer(layer(stack)), "/slow").await, 500);
        assert_eq!(status(&second, "/slow").await, 200);
        drop(partition);
        cut_off.finish();
    };
    assert_eq!(tokio::join!(status(&first, "/slow"), take_over).0, 201);
    assert_eq!(call(&first, "POST /slow", &[KEY], ()).await.body(), "rerun");
}

#[tokio::test(start_paused = true)]
async fn a_front_tier_never_answers_for_a_key() {
    let (shared, till) = (Memory::new(), Till::default());
    let [here, there] = std::array::from_fn(|_| {
        let tiers = Fanout::new().target("own", Memory::new()).target("shared", shared.clone());
        till.routes().layer(layer(ttl().layer(tiers.repair())))
    });
    let duplicate = async {
        till.charged().await;
        assert_eq!(status(&there, "/slow").await, 409);
        till.finish();
    };
    tokio::join!(status(&here, "/slow"), duplicate);
    assert_eq!((status(&there, "/slow").await, till.charges()), (201, 1));
}

#[tokio::test(start_paused = true)]
async fn a_response_that_the_store_has_no_room_for_is_not_kept() {
    let app = Router::new().route("/", post(async || "x".repeat(100_000)));
    let app = app.layer(layer(ttl().layer(Memory::bounded(50_000, WhenFull::Refuse))));
    assert_eq!([status(&app, "/").await, status(&app, "/").await], [200, 410]);
}

#[tokio::test(start_paused = true)]
async fn a_response_body_that_fails_is_not_replayed_as_whole() -> Checked {
    let broken = async || Body::from_stream(stream::iter([Ok("half"), Err("cut")]));
    let app = Router::new().route("/", post(broken)).layer(layer(ttl().layer(Memory::new())));
    let request = axum::http::Request::post("/").header(KEY.0, KEY.1).body(Body::empty())?;
    let body = app.clone().oneshot(request).await?.into_body();
    assert!(axum::body::to_bytes(body, usize::MAX).await.is_err());
    assert_eq!(status(&app, "/").await, 410);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn extreme_times_do_not_panic_or_let_a_duplicate_run() {
    for (time, expected) in [(Duration::ZERO, (500, 0)), (Duration::MAX, (201, 1))] {
        let till = Till::default();
        let app =
            till.routes().layer(layer(ttl().layer(Memory::new())).lease(time).retention(time));
        status(&app, "/pay").await;
        assert_eq!((status(&app, "/pay").await, till.charges()), expected);
    }
}
