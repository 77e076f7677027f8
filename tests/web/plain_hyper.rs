//! The HTTP layers as ordinary tower layers, with no axum router.

use std::convert::Infallible;

use axum::http::{Request, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::net::TcpListener;
use tower::{Layer, Service, ServiceBuilder, ServiceExt, limit::ConcurrencyLimit, service_fn};
use tower_ttl::{
    store::Memory,
    web::{Body, IdempotencyLayer, RateLimitLayer},
};

use crate::{
    idempotency::KEY,
    rig::{Checked, Site, answer, clocked, secs},
    till::caller,
};

async fn echo(request: Request<Body>) -> Result<Response<Full<Bytes>>, Infallible> {
    Ok(Response::new(request.collect().await.unwrap().to_bytes().into()))
}

fn keyed() -> Request<Body> {
    Request::post("/").header(KEY.0, KEY.1).body(Body::empty()).unwrap()
}

#[tokio::test]
async fn both_layers_work_in_plain_hyper() -> Checked {
    let kv = clocked(Memory::new()).0;
    let stack = ServiceBuilder::new()
        .layer(RateLimitLayer::new(kv.clone(), "api", 3, secs(60)))
        .layer(IdempotencyLayer::new(kv, caller))
        .service_fn(echo);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let site = Site::at(listener.local_addr()?);
    tokio::spawn(async move {
        while let Ok((socket, peer)) = listener.accept().await {
            let service = stack.clone().map_request(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer);
                request
            });
            let service = TowerToHyperService::new(service);
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
        }
    });
    for (body, expected) in [("tea", 200), ("tea", 200), ("jam", 422), ("tea", 429)] {
        let (status, text) = answer(site.request("POST /").header(KEY.0, KEY.1).body(body)).await;
        assert_eq!((status, text == body), (expected, expected == 200));
    }
    Ok(())
}

/// A `ConcurrencyLimit` panics if it is called unready, and a permit that is kept blocks its clones.
async fn take_turns(service: impl Service<Request<Body>, Error = Infallible> + Clone) {
    let mut clones = [service.clone(), service];
    for turn in 0..4 {
        let request = async { clones[turn % 2].ready().await?.call(keyed()).await };
        assert!(tokio::time::timeout(secs(5), request).await.is_ok());
    }
}

#[tokio::test(start_paused = true)]
async fn each_call_uses_the_inner_readiness_or_frees_it() {
    let (kv, inner) = (clocked(Memory::new()).0, ConcurrencyLimit::new(service_fn(echo), 1));
    let limit = RateLimitLayer::new(kv.clone(), "api", 1, secs(60)).key(caller);
    take_turns(limit.layer(inner.clone())).await;
    take_turns(IdempotencyLayer::new(kv, caller).layer(inner)).await;
}

#[tokio::test]
async fn an_error_of_the_inner_service_is_passed_on_and_leaves_the_outcome_unknown() {
    let failing = service_fn(async |_: Request<Body>| Err::<Response<Body>, _>("broken"));
    let service = IdempotencyLayer::new(clocked(Memory::new()).0, caller).layer(failing);
    assert_eq!(service.clone().oneshot(keyed()).await.unwrap_err(), "broken");
    assert_eq!(service.oneshot(keyed()).await.unwrap().status(), 500);
}
