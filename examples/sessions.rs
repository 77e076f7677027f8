//! Login sessions that end after 30 idle minutes, and after 12 hours at the latest.
//!
//! ```text
//! cargo run --example sessions --features sessions
//! curl -c jar -X POST localhost:3000/login/ada
//! curl -b jar localhost:3000/me
//! curl -b jar -X POST localhost:3000/logout
//! ```

use std::time::Duration;

use axum::{
    Router,
    extract::Path,
    http::StatusCode,
    routing::{get, post},
};
use tower::{BoxError, Layer};
use tower_sessions::{Session, SessionManagerLayer};
use tower_ttl::{Expiry, Kv, TtlLayer, store::Memory, web::KvSessionStore};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    let app =
        routes().layer(sessions(kv, Duration::from_secs(1800), Duration::from_secs(12 * 3600))?);
    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into()))
            .await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

/// Each request saves its session, which is what moves the idle deadline.
pub fn sessions(
    kv: Kv,
    idle: Duration,
    max_age: Duration,
) -> Result<SessionManagerLayer<KvSessionStore>, BoxError> {
    Ok(SessionManagerLayer::new(KvSessionStore::new(kv).max_age(max_age))
        .with_expiry(tower_sessions::Expiry::OnInactivity(idle.try_into()?))
        .with_always_save(true)
        // Only because this example has no TLS.
        .with_secure(false))
}

/// The routes.
pub fn routes() -> Router {
    Router::new()
        .route("/login/{user}", post(login))
        .route("/me", get(me))
        .route("/logout", post(logout))
}

async fn login(session: Session, Path(user): Path<String>) -> Result<(), StatusCode> {
    // Check the password here. A new id keeps out anyone who knew the old one.
    session.cycle_id().await.map_err(unavailable)?;
    session.insert("user", user).await.map_err(unavailable)
}

async fn me(session: Session) -> Result<String, StatusCode> {
    session.get("user").await.map_err(unavailable)?.ok_or(StatusCode::UNAUTHORIZED)
}

async fn logout(session: Session) -> Result<(), StatusCode> {
    session.flush().await.map_err(unavailable)
}

fn unavailable(_: tower_sessions::session::Error) -> StatusCode {
    StatusCode::SERVICE_UNAVAILABLE
}
