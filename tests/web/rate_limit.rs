//! `RateLimitLayer` in one process.

use std::{net::SocketAddr, time::Duration};

use axum::{Extension, Router, extract::ConnectInfo, http::Response, routing::get};
use tower::Layer;
use tower_ttl::{
    Expiry, Kv, TtlLayer,
    protocol::Op,
    store::{Fanout, Memory},
    testing::Faulty,
    web::RateLimitLayer,
};

use crate::{
    examples,
    rig::{Checked, Site, call, clocked, reserved, secs},
    till::caller,
};

fn by_user(kv: &Kv, name: &str, limit: u64) -> RateLimitLayer {
    RateLimitLayer::new(kv.clone(), name, limit, secs(600)).key(caller)
}

fn app(limit: RateLimitLayer) -> Router {
    Router::new().route("/", get(async || "hello")).layer(limit)
}

async fn ask(app: &Router, user: &str) -> Response<String> {
    call(app, "GET /", &[("user", user)], ()).await
}

async fn status(app: &Router, user: &str) -> u16 {
    ask(app, user).await.status().as_u16()
}

#[tokio::test]
async fn a_window_starts_with_the_first_request_and_refusals_do_not_move_it() {
    let (kv, clock) = clocked(Memory::new());
    let app = app(by_user(&kv, "api", 2));
    let first = ask(&app, "ada").await;
    assert_eq!(first.headers()["ratelimit-policy"], r#""api";q=2;w=600"#);
    assert_eq!(first.headers()["ratelimit"], r#""api";r=1;t=600"#);
    clock.advance(Duration::from_millis(100_500));
    assert_eq!(status(&app, "ada").await, 200);
    let refused = ask(&app, "ada").await;
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "500");
    assert_eq!(refused.headers()["ratelimit"], r#""api";r=0;t=500"#);
    assert_eq!(status(&app, "bob").await, 200);
    clock.advance(Duration::from_millis(499_499));
    assert_eq!(ask(&app, "ada").await.headers()["retry-after"], "1");
    clock.advance(Duration::from_millis(1));
    assert_eq!(status(&app, "ada").await, 200);
}

#[tokio::test]
async fn an_admitted_request_costs_one_call_and_a_refused_one_none() -> Checked {
    let way = Faulty::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    let calls = way.count(|op| !matches!(op, Op::Hello(_)));
    let app = app(by_user(&Kv::new(way), "api", 3));
    for request in 1..=20 {
        assert_eq!(status(&app, "ada").await, if request <= 3 { 200 } else { 429 });
        assert_eq!(calls.hits(), request.min(3));
    }
    Ok(())
}

#[tokio::test]
async fn only_limits_of_one_name_share_their_counts() {
    let kv = clocked(Memory::new()).0;
    let long = "x".repeat(20_000);
    let pairs = [("a", "b:c"), ("a:b", "c"), ("ab", ":c"), ("a", "b:d"), ("\"é\r\n", &long)];
    for expected in [200, 429] {
        for (name, user) in pairs {
            let response = ask(&app(by_user(&kv, name, 1)), user).await;
            assert_eq!(response.status(), expected);
            assert_eq!(response.headers()["ratelimit"].to_str().unwrap().matches('"').count(), 2);
        }
    }
}

#[tokio::test]
async fn the_default_caller_is_the_peers_network_whatever_the_headers_say() {
    let limit = RateLimitLayer::new(clocked(Memory::new()).0, "api", 1, secs(600));
    let peers = [
        ("192.0.2.1:1", 200),
        ("192.0.2.1:2", 429),
        ("[::ffff:192.0.2.1]:3", 429),
        ("[::ffff:192.0.2.2]:3", 200),
        ("[2001:db8::1]:1", 200),
        ("[2001:db8::ffff:0:0:2]:1", 429),
        ("[2001:db8:0:1::1]:1", 200),
    ];
    for (index, (peer, expected)) in peers.into_iter().enumerate() {
        let peer = ConnectInfo(peer.parse::<SocketAddr>().unwrap());
        let (app, claimed) = (app(limit.clone()).layer(Extension(peer)), format!("10.0.0.{index}"));
        let response = call(&app, "GET /", &[("x-forwarded-for", &claimed)], ()).await;
        assert_eq!(response.status(), expected, "{peer:?}");
    }
}

#[tokio::test]
async fn an_address_from_a_proxy_counts_by_its_network() {
    let limit = by_user(&clocked(Memory::new()).0, "api", 1);
    let app = app(limit.address(|request| caller(request)?.parse().ok()));
    for (address, expected) in [("2001:db8::1", 200), ("2001:db8::2", 429), ("?", 400)] {
        assert_eq!(status(&app, address).await, expected);
    }
}

#[tokio::test]
async fn an_unknown_caller_and_a_failing_store_are_errors_unless_let_through() {
    let store = Faulty::new(Memory::new());
    let kv = clocked(store.clone()).0;
    let by_peer = RateLimitLayer::new(kv.clone(), "api", 1, secs(600));
    let no_peer = ask(&app(by_peer.clone().fail_open()), "ada").await;
    assert!(no_peer.status() == 500 && no_peer.body().contains("with_connect_info"));
    assert_eq!(status(&app(by_peer.allow_unknown_callers()), "ada").await, 200);
    let limit = by_user(&kv, "api", 1);
    assert_eq!(status(&app(limit.clone()), "nobody").await, 400);
    assert_eq!(status(&app(limit.clone()), "bob").await, 200);

    let _outage = store.fail(|_| true);
    assert_eq!(status(&app(limit.clone().allow_unknown_callers()), "ada").await, 503);
    let open = app(limit.fail_open());
    assert_eq!((status(&open, "ada").await, status(&open, "bob").await), (200, 429));
}

#[tokio::test]
async fn a_window_that_the_store_would_cut_is_an_error() {
    let kv = Kv::new(TtlLayer::new(Expiry::Never).max_ttl(secs(60)).layer(Memory::new()));
    let cut = app(by_user(&kv, "cut", 5).fail_open());
    for _ in 0..2 {
        let response = ask(&cut, "ada").await;
        assert!(response.status() == 500 && response.body().contains("max_ttl"));
    }
    let fitting = RateLimitLayer::new(kv, "fits", 5, secs(60)).key(caller);
    assert_eq!(status(&app(fitting), "ada").await, 200);
}

#[tokio::test]
async fn extreme_limits_and_windows_do_not_panic() {
    let cases = [
        (0, secs(1), [429, 429]),
        (1, Duration::ZERO, [500, 500]),
        (1, Duration::MAX, [200, 429]),
        (u64::MAX, Duration::from_nanos(1), [200, 200]),
    ];
    for (limit, window, expected) in cases {
        let app = app(RateLimitLayer::new(clocked(Memory::new()).0, "", limit, window).key(caller));
        assert_eq!([status(&app, "ada").await, status(&app, "ada").await], expected);
    }
}

#[tokio::test]
async fn instances_with_tiers_of_their_own_share_the_count() {
    let shared = Memory::new();
    let apps: [_; 2] = std::array::from_fn(|_| {
        let own = TtlLayer::new(secs(1)).max_ttl(secs(1)).layer(Memory::new());
        let tiers = Fanout::new().target("own", own).target("shared", shared.clone());
        app(by_user(&clocked(tiers.repair()).0, "api", 3))
    });
    for (app, expected) in apps.iter().cycle().zip([200, 200, 200, 429, 429]) {
        assert_eq!(status(app, "ada").await, expected);
    }
}

#[tokio::test]
async fn format_1_is_written_as_in_the_fixture() -> Checked {
    let (key, count) = include_str!("../fixtures/rate-limit-1.txt").trim().split_once(' ').unwrap();
    let kv = clocked(Memory::new()).0;
    ask(&app(by_user(&kv, "api", 5)), "ada").await;
    assert_eq!(kv.require(reserved(key)).await?, count);
    Ok(())
}

#[tokio::test]
async fn the_example_limits_logins_apart_and_lists_both_limits() -> Checked {
    let site = Site::serve(examples::rate_limit::app(clocked(Memory::new()).0)).await;
    for expected in [200, 200, 200, 200, 200, 429] {
        let response = site.request("POST /login").send().await?;
        assert_eq!(response.status(), expected);
        assert_eq!(response.headers().get_all("ratelimit").iter().count(), 2);
    }
    assert_eq!(site.status("GET /").await, 200);
    Ok(())
}
