//! What `IdempotencyLayer` replays and refuses.

use std::{convert::Infallible, future::ready};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderMap, HeaderValue, Request, Response, StatusCode},
    response::AppendHeaders,
    routing::post,
};
use futures_util::{future::join_all, stream};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_ttl::{
    Kv,
    store::Memory,
    web::{IdempotencyLayer, RateLimitLayer},
};

use crate::{
    examples,
    rig::{Checked, Site, answer, call, clocked, reserved, secs},
    till::{Till, caller},
};

pub(crate) const KEY: (&str, &str) = ("idempotency-key", "k");

fn layer() -> IdempotencyLayer {
    IdempotencyLayer::new(clocked(Memory::new()).0, caller)
}

async fn pay(app: &Router, headers: &[(&str, &str)]) -> String {
    let response = call(app, "POST /pay", headers, ()).await;
    if response.status() == 201 { response.into_body() } else { response.status().as_str().into() }
}

fn in_chunks(count: usize) -> Body {
    Body::from_stream(stream::iter(vec![Ok::<_, Infallible>("0123456789"); count]))
}

#[tokio::test]
async fn a_key_is_the_same_with_and_without_quotes_and_belongs_to_its_caller() {
    let app = Till::default().routes().layer(layer());
    let cases = [
        ("ada", r#"a"b"#, "charge 1"),
        ("ada", r#""a\"b""#, "charge 1"),
        ("bob", r#"a"b"#, "charge 2"),
        ("a", "b:c", "charge 3"),
        ("a:b", "c", "charge 4"),
        ("ab", ":c", "charge 5"),
        ("nobody", "k", "400"),
    ];
    for (user, key, expected) in cases {
        assert_eq!(pay(&app, &[("user", user), (KEY.0, key)]).await, expected);
    }
}

#[tokio::test]
async fn a_bad_key_is_refused() {
    let app = Till::default().routes().layer(layer());
    for key in ["", r#""""#, r#""open"#, r#""a"b"#, r#""\n""#, "é", &"k".repeat(256)] {
        assert_eq!(pay(&app, &[(KEY.0, key)]).await, "400", "{key}");
    }
    assert_eq!(pay(&app, &[KEY, KEY]).await, "400");
    assert_eq!(pay(&app, &[(KEY.0, &"k".repeat(255))]).await, "charge 1");
}

#[tokio::test]
async fn safe_methods_and_requests_without_a_key_pass() {
    let till = Till::default();
    let (app, strict) = (till.routes().layer(layer()), till.routes().layer(layer().require_key()));
    for _ in 0..2 {
        pay(&app, &[("user", "nobody")]).await;
        call(&app, "GET /pay", &[KEY], ()).await;
        call(&strict, "GET /pay", &[], ()).await;
    }
    assert_eq!(pay(&strict, &[]).await, "400");
    assert_eq!(till.charges(), 6);
}

#[tokio::test]
async fn another_method_path_query_or_body_is_refused() {
    let (till, layer) = (Till::default(), layer());
    let routes = till.routes().layer(layer);
    let app = Router::new().nest("/a", routes.clone()).nest("/b", routes);
    let cases = [
        ("POST /a/pay?x", "1", 201),
        ("PUT /a/pay?x", "1", 422),
        ("POST /b/pay?x", "1", 422),
        ("POST /a/pay?y", "1", 422),
        ("POST /a/pay?x", "2", 422),
        ("POST /a/pay?x1", "", 422),
        ("POST /a/pay?x", "1", 201),
    ];
    for (line, body, expected) in cases {
        assert_eq!(call(&app, line, &[KEY], body).await.status(), expected, "{line}");
    }
    assert_eq!(till.charges(), 1);
}

#[tokio::test]
async fn an_overlong_or_failing_body_leaves_the_key_unused() {
    let app = Router::new().route("/", post(async |body: Bytes| body));
    let app = app.layer(layer().max_request_len(20));
    let failing = Body::from_stream(stream::iter([Ok("a"), Err("cut")]));
    for (body, expected) in [("x".repeat(21).into(), 413), (in_chunks(3), 413), (failing, 400)] {
        assert_eq!(call(&app, "POST /", &[KEY], body).await.status(), expected);
    }
    assert_eq!(call(&app, "POST /", &[KEY], in_chunks(2)).await.body().len(), 20);
}

#[tokio::test]
async fn a_response_too_large_to_keep_reaches_its_client_once() {
    for (chunks, duplicate) in [(2, 200), (3, 410), (1000, 410)] {
        let app = Router::new().route("/", post(move || ready(in_chunks(chunks))));
        let app = app.layer(layer().max_response_len(20));
        assert_eq!(*call(&app, "POST /", &[KEY], ()).await.body(), "0123456789".repeat(chunks));
        assert_eq!(call(&app, "POST /", &[KEY], ()).await.status(), duplicate);
    }
}

fn declining(kv: Kv) -> Router {
    let declined = async || {
        let headers = [
            ("set-cookie", &b"id=secret"[..]),
            ("connection", b"X-Hop"),
            ("x-hop", b"1"),
            ("link", b"<a>"),
            ("link", b"<\xe9>"),
        ];
        let headers = headers.map(|(name, value)| (name, HeaderValue::from_bytes(value).unwrap()));
        (StatusCode::BAD_GATEWAY, AppendHeaders(headers), "card\ndeclined")
    };
    Router::new().route("/pay", post(declined)).layer(IdempotencyLayer::new(kv, caller))
}

#[tokio::test]
async fn an_error_is_replayed_with_its_headers_but_no_cookie() {
    let app = declining(clocked(Memory::new()).0);
    let mut first = call(&app, "POST /pay", &[KEY], ()).await;
    let mut replay = call(&app, "POST /pay", &[KEY], ()).await;
    for name in ["set-cookie", "connection", "x-hop"] {
        assert!(first.headers_mut().remove(name).is_some());
    }
    assert_eq!(replay.headers_mut().remove("idempotent-replayed").unwrap(), "true");
    assert_eq!(replay.headers(), first.headers());
    assert_eq!((replay.status(), replay.body()), (StatusCode::BAD_GATEWAY, first.body()));
}

#[tokio::test]
async fn trailers_are_passed_on_and_replayed() -> Checked {
    let echo = async |body: Body| Response::new(body);
    let app = Router::new().route("/", post(echo)).layer(layer());
    let trailers = HeaderMap::from_iter([("grpc-status".parse()?, 0.into())]);
    for _ in 0..2 {
        let body = in_chunks(1).with_trailers(ready(Some(Ok(trailers.clone()))));
        let request = Request::post("/").header(KEY.0, KEY.1).body(body)?;
        let response = app.clone().oneshot(request).await?.collect().await?;
        assert_eq!(response.trailers(), Some(&trailers));
    }
    Ok(())
}

#[tokio::test]
async fn a_refusal_by_an_inner_rate_limit_leaves_the_key_unused() {
    let (kv, clock) = clocked(Memory::new());
    let limit = RateLimitLayer::new(kv.clone(), "pay", 1, secs(60)).key(caller);
    let app = Till::default().routes().layer(limit).layer(IdempotencyLayer::new(kv, caller));
    pay(&app, &[]).await;
    assert_eq!(pay(&app, &[KEY]).await, "429");
    clock.advance(secs(60));
    assert_eq!(pay(&app, &[KEY]).await, "charge 2");
    let replay = call(&app, "POST /pay", &[KEY], ()).await;
    assert!(replay.status() == 201 && !replay.headers().contains_key("ratelimit"));
}

#[tokio::test]
async fn format_1_is_written_and_read_as_in_the_fixture() -> Checked {
    let fixture: serde_json::Value =
        serde_json::from_str(include_str!("../fixtures/idempotency-1.json"))?;
    let text = |name: &str| fixture[name].as_str().unwrap().to_owned();
    let (kv, key) = (clocked(Memory::new()).0, reserved(&text("key")));
    call(&declining(kv.clone()), "POST /pay", &[KEY], ()).await;
    assert_eq!(kv.require(&key).await?, text("done"));

    let till = Till::default();
    let app = till.routes().layer(IdempotencyLayer::new(kv.clone(), caller));
    kv.set(reserved(&text("heartbeat")), "1").await?;
    for (state, expected) in [("done", 502), ("running", 409), ("not_kept", 410), ("unknown", 500)]
    {
        kv.set(&key, text(state)).await?;
        assert_eq!(pay(&app, &[KEY]).await, expected.to_string());
    }
    for foreign in ["?".into(), text("done").replace(r#""format":1"#, r#""format":2"#)] {
        kv.set(&key, foreign).await?;
        assert_eq!(pay(&app, &[KEY]).await, "503");
    }
    assert_eq!(till.charges(), 0);
    Ok(())
}

#[tokio::test]
async fn the_example_gives_a_user_the_same_order_for_a_day() {
    let (kv, clock) = clocked(Memory::new());
    let site = Site::serve(examples::idempotency::app(kv)).await;
    let order = |user: &str| {
        answer(site.request("POST /orders").basic_auth(user, Some("")).header(KEY.0, KEY.1))
    };
    let mut answers = join_all((0..20).map(|_| order("ada"))).await;
    answers.retain(|(status, _)| *status != 409);
    answers.dedup();
    let [first @ (201, _)] = &answers[..] else { panic!("{answers:?}") };
    assert_ne!(&order("bob").await, first);
    assert_eq!(site.status("POST /orders").await, 401);
    clock.advance(secs(86_399));
    assert_eq!(&order("ada").await, first);
    clock.advance(secs(1));
    assert_ne!(&order("ada").await, first);
}
