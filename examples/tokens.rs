//! One-time tokens, and idempotency keys.
//!
//! ```text
//! cargo run --example tokens
//! token=$(curl -s -X POST localhost:3000/reset/ada)
//! curl -X POST localhost:3000/redeem/$token      # ada, then 404
//! curl -X POST localhost:3000/orders/my-key      # the same order each time
//! ```

use std::time::Duration;

use axum::{
    Router,
    body::Bytes,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use tower::{BoxError, Layer};
use tower_ttl::{Error, Kv, TtlLayer, store::Memory};
use uuid::Uuid;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let kv = Kv::new(TtlLayer::new(Duration::from_secs(15 * 60)).layer(Memory::new()));
    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into()))
            .await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app(kv)).await?)
}

/// The routes.
pub fn app(kv: Kv) -> Router {
    Router::new()
        .route("/reset/{user}", post(issue))
        .route("/redeem/{token}", post(redeem))
        .route("/orders/{idempotency_key}", post(order))
        .with_state(kv)
}

async fn issue(kv: State<Kv>, Path(user): Path<String>) -> Result<String, Error> {
    let token = Uuid::new_v4().simple().to_string();
    kv.set(format!("token:{token}"), user).await?;
    Ok(token)
}

/// Of racing requests, in any instance, exactly one gets the token.
async fn redeem(kv: State<Kv>, Path(token): Path<String>) -> Result<Bytes, Error> {
    kv.take(format!("token:{token}")).await?.ok_or(Error::KeyNotFound { key: token.into() })
}

async fn order(kv: State<Kv>, Path(key): Path<String>) -> Result<(StatusCode, Bytes), Error> {
    let key = format!("order:{key}");
    // The claim is short, so that a crash does not block the key for a day.
    if !kv.set(&key, "").ttl(Duration::from_secs(30)).if_absent().await? {
        let earlier = kv.get(&key).await?.filter(|answer| !answer.is_empty());
        return Ok(earlier.map_or((StatusCode::CONFLICT, "in progress".into()), |answer| {
            (StatusCode::OK, answer)
        }));
    }
    let answer = Bytes::from(format!("order {}", Uuid::new_v4()));
    kv.set(&key, answer.clone()).ttl(Duration::from_secs(86_400)).await?;
    Ok((StatusCode::CREATED, answer))
}
