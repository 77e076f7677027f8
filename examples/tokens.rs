//! One-time tokens, and idempotency keys.
//!
//! ```text
//! cargo run --example tokens
//! token=$(curl -s -X POST localhost:3000/reset/ada)
//! curl -X POST localhost:3000/redeem/$token      # ada, then 404
//! curl -d tea localhost:3000/orders/my-key       # the same order each time
//! curl -d jam localhost:3000/orders/my-key       # 422
//! ```

use std::time::Duration;

use axum::{
    Router,
    body::Bytes,
    extract::{Path, State},
    http::StatusCode,
    routing::post,
};
use serde::{Deserialize, Serialize};
use tower::{BoxError, Layer};
use tower_ttl::{Error, Expiry, Keyspaced, Kv, TtlLayer, store::Memory};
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

/// What is known of an idempotency key.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Claim {
    /// Tells this claim from a later one of the same key.
    id: String,
    request: String,
    answer: Option<String>,
}

impl Keyspaced for Claim {
    const KEYSPACE: &str = "order";
    /// An unanswered claim lasts as long as an answer, since a crash may have come after the order
    /// was placed. A shorter one would let a retry place it twice.
    const TTL: Option<Expiry> = Some(Expiry::After(Duration::from_secs(86_400)));
}

type Reply = Result<(StatusCode, String), Error>;

/// With logins, put the user's id in the key too, so that nobody can replay another's order.
async fn order(State(kv): State<Kv>, Path(key): Path<String>, request: String) -> Reply {
    // A task of its own runs to its end even if the client hangs up.
    let placed = tokio::spawn(order_once(kv, key, request)).await;
    placed.unwrap_or_else(|_| Ok((StatusCode::INTERNAL_SERVER_ERROR, "outcome unknown".into())))
}

async fn order_once(kv: Kv, key: String, request: String) -> Reply {
    let claims = kv.keyspace::<Claim>()?;
    let claim = Claim { id: Uuid::new_v4().to_string(), request, answer: None };
    if !claims.set(&key, &claim).if_absent().await? {
        return Ok(match claims.get(&key).await? {
            Some(earlier) if earlier.request != claim.request => {
                (StatusCode::UNPROCESSABLE_ENTITY, "this key was used for another order".into())
            }
            Some(Claim { answer: Some(answer), .. }) => (StatusCode::OK, answer),
            _ => (StatusCode::CONFLICT, "in progress, or its outcome is unknown".into()),
        });
    }
    // Place the order here.
    let answer = format!("order {}", Uuid::new_v4());
    let answered = Claim { answer: Some(answer.clone()), ..claim.clone() };
    // The order stands even if its answer cannot be kept, so the client is told of it.
    if let Err(error) = claims.set(&key, &answered).if_equals(&claim).await {
        eprintln!("an order's answer was not kept: {error}");
    }
    Ok((StatusCode::CREATED, answer))
}
