//! Rate limits: 100 requests a minute from each address, of which 5 may be logins.
//!
//! ```text
//! cargo run --example rate_limit --features rate-limit
//! curl -i -X POST localhost:3000/login      # 429 from the sixth on
//! curl -i localhost:3000/
//! ```

use std::{net::SocketAddr, time::Duration};

use axum::{
    Router,
    routing::{get, post},
};
use tower::{BoxError, Layer};
use tower_ttl::{Expiry, Kv, TtlLayer, store::Memory, web::RateLimitLayer};

const MINUTE: Duration = Duration::from_secs(60);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // With a shared store in place of `Memory`, the limits hold over all instances.
    let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into()))
            .await?;
    println!("listening on http://{}", listener.local_addr()?);
    // This is how the layers learn the peer's address.
    Ok(axum::serve(listener, app(kv).into_make_service_with_connect_info::<SocketAddr>()).await?)
}

/// The routes.
pub fn app(kv: Kv) -> Router {
    let logins = RateLimitLayer::new(kv.clone(), "login", 5, MINUTE);
    Router::new()
        .route("/", get(async || "hello"))
        .route("/login", post(async || "welcome").layer(logins))
        .layer(RateLimitLayer::new(kv, "all", 100, MINUTE))
}
