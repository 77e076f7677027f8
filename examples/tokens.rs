//! One-time tokens.
//!
//! ```text
//! cargo run --example tokens
//! token=$(curl -s -X POST localhost:3000/reset/ada)
//! curl -X POST localhost:3000/redeem/$token      # ada, then 404
//! ```

use std::time::Duration;

use axum::{
    Router,
    body::Bytes,
    extract::{Path, State},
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
