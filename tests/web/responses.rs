//! Errors, streams and remaining times as responses.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axum::{
    Router,
    body::{Body, to_bytes},
    response::IntoResponse,
    routing::get,
};
use bytes::Bytes;
use futures_util::stream;
use http_body_util::Limited;
use tower_ttl::{
    ByteStream, Error, Expiry,
    protocol::{Cause, Limit},
    store::Memory,
    web::Ttl,
};

use crate::rig::{Checked, Site, clocked, secs};

#[tokio::test]
async fn an_error_has_a_fitting_status_and_tells_no_secret() -> Checked {
    let cause = || Cause::new("secret");
    let missing = || Error::KeyNotFound { key: "secret".into() };
    let from_loader = |error: Error| Error::Load(Cause::new(error));
    let cases = [
        (404, vec![missing(), from_loader(missing()), from_loader(from_loader(missing()))]),
        (400, vec![Error::InvalidTtl { actual: true.into() }, Error::Body(cause())]),
        (413, vec![Error::TooLarge { limit: Limit::Value, max: 1 }]),
        (
            503,
            vec![
                Error::Full,
                Error::Busy,
                Error::Overloaded,
                Error::Closed,
                Error::Unavailable(cause()),
            ],
        ),
        (504, vec![Error::Timeout, Error::OutcomeUnknown(cause())]),
        (
            500,
            vec![
                Error::Store(cause()),
                Error::Load(cause()),
                Error::Damaged { what: "secret".into() },
            ],
        ),
        (500, vec![Error::Decode { keyspace: "secret".into(), reason: "secret".into() }]),
    ];
    for (status, errors) in cases {
        for error in errors {
            let response = error.clone().into_response();
            assert_eq!(response.status(), status, "{error}");
            let headers = format!("{:?}", response.headers());
            let body = to_bytes(response.into_body(), 1000).await?;
            assert!(!format!("{headers} {body:?}").contains("secret"), "{error}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_body_over_a_limit_of_the_router_gives_413() {
    let body = Body::new(Limited::new(Body::from("too long"), 2)).into_data_stream();
    let refused = clocked(Memory::new()).0.set_stream("k", body).await;
    assert_eq!(refused.into_response().status(), 413);
}

#[tokio::test]
async fn a_failing_download_is_never_a_clean_short_body() {
    let failing =
        || async { ByteStream::new(stream::iter([Ok(Bytes::from("half")), Err("lost")])) };
    let site = Site::serve(Router::new().route("/", get(failing))).await;
    assert!(async { site.request("GET /").send().await?.bytes().await }.await.is_err());
}

#[tokio::test]
async fn the_remaining_time_becomes_cache_headers_rounded_down() -> Checked {
    let (kv, clock) = clocked(Memory::new());
    clock.set(UNIX_EPOCH + secs(1_800_000_000));
    let end_of_9999 = UNIX_EPOCH + Duration::from_millis(253_402_300_799_998);
    let cases = [
        (
            Duration::from_millis(90_999).into(),
            vec!["private, max-age=90", "Fri, 15 Jan 2027 08:01:30 GMT"],
        ),
        (
            end_of_9999.into(),
            vec!["private, max-age=251602300799", "Fri, 31 Dec 9999 23:59:59 GMT"],
        ),
        (Duration::MAX.into(), vec!["private"]),
        (Expiry::Never, vec!["private"]),
    ];
    for (expiry, expected) in cases {
        kv.set("k", "v").ttl(expiry).await?;
        let response = (kv.ttl("k").await?, ()).into_response();
        let headers = ["cache-control", "expires"].map(|name| response.headers().get(name));
        assert_eq!(Vec::from_iter(headers.into_iter().flatten()), expected);
    }
    Ok(())
}

#[test]
fn a_clients_ttl_is_capped_where_it_is_read() {
    let (now, cap) = (SystemTime::now(), secs(3600));
    for long in [secs(3601).into(), (now + secs(7200)).into(), Expiry::Never] {
        assert_eq!(Ttl(Some(long)).at_most(cap), Some(cap.into()));
    }
    for short in [None, Some(secs(5).into()), Some((now + secs(5)).into()), Some(UNIX_EPOCH.into())]
    {
        assert_eq!(Ttl(short).at_most(cap), short);
    }
}
