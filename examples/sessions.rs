//! Login sessions that end after 30 idle minutes, and after 12 hours at the latest. A user can
//! list their devices, and log out on one or on all.
//!
//! ```text
//! cargo run --example sessions --features sessions
//! curl -c jar -X POST localhost:3000/login/ada
//! curl -b jar localhost:3000/me
//! curl -b jar localhost:3000/devices
//! curl -b jar -X DELETE localhost:3000/devices/HANDLE
//! curl -b jar -X DELETE localhost:3000/devices     # logs out everywhere
//! curl -b jar -X POST localhost:3000/logout
//! ```

use std::time::Duration;

use axum::{
    Extension, Json, Router,
    extract::Path,
    http::{HeaderMap, StatusCode, header::USER_AGENT},
    routing::{delete, get, post},
};
use serde_json::{Value, json};
use tower::{BoxError, Layer};
use tower_sessions::{Session, SessionManagerLayer};
use tower_ttl::{Expiry, Kv, TtlLayer, store::Memory, web::KvSessionStore};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    let app =
        with_sessions(routes(), kv, Duration::from_secs(1800), Duration::from_secs(12 * 3600))?;
    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into()))
            .await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

/// Gives `routes` a `Session`, and the store as an extension.
pub fn with_sessions(
    routes: Router,
    kv: Kv,
    idle: Duration,
    max_age: Duration,
) -> Result<Router, BoxError> {
    let store = KvSessionStore::new(kv).max_age(max_age).user_field("user");
    let sessions = SessionManagerLayer::new(store.clone())
        .with_expiry(tower_sessions::Expiry::OnInactivity(idle.try_into()?))
        // Each request saves its session, which is what moves the idle deadline.
        .with_always_save(true)
        // Only because this example has no TLS.
        .with_secure(false);
    Ok(routes.layer(sessions).layer(Extension(store)))
}

/// The routes.
pub fn routes() -> Router {
    Router::new()
        .route("/login/{user}", post(login))
        .route("/me", get(me))
        .route("/logout", post(logout))
        .route("/devices", get(devices).delete(log_out_everywhere))
        .route("/devices/{handle}", delete(log_out_device))
}

type Store = Extension<KvSessionStore>;

async fn login(
    session: Session,
    Path(user): Path<String>,
    headers: HeaderMap,
) -> Result<(), StatusCode> {
    // Check the password here. A new id keeps out anyone who knew the old one.
    session.cycle_id().await.map_err(unavailable)?;
    let browser = headers.get(USER_AGENT).and_then(|browser| browser.to_str().ok());
    session.insert("browser", browser).await.map_err(unavailable)?;
    session.insert("user", user).await.map_err(unavailable)
}

async fn me(session: Session) -> Result<String, StatusCode> {
    session.get("user").await.map_err(unavailable)?.ok_or(StatusCode::UNAUTHORIZED)
}

async fn logout(session: Session) -> Result<(), StatusCode> {
    session.flush().await.map_err(unavailable)
}

async fn devices(session: Session, store: Store) -> Result<Json<Vec<Value>>, StatusCode> {
    let user = me(session.clone()).await?;
    let devices = store.sessions_of(user).await.map_err(unavailable)?.into_iter().map(|device| {
        json!({
            "handle": device.handle,
            "browser": device.data.get("browser"),
            "current": device.is(&session),
        })
    });
    Ok(Json(devices.collect()))
}

async fn log_out_device(
    session: Session,
    store: Store,
    Path(handle): Path<String>,
) -> Result<(), StatusCode> {
    let ended = store.revoke(me(session).await?, &handle).await.map_err(unavailable)?;
    ended.then_some(()).ok_or(StatusCode::NOT_FOUND)
}

async fn log_out_everywhere(session: Session, store: Store) -> Result<(), StatusCode> {
    store.revoke_all(me(session.clone()).await?).await.map_err(unavailable)?;
    // The session has ended already. This removes its cookie.
    logout(session).await
}

fn unavailable(_: impl std::error::Error) -> StatusCode {
    StatusCode::SERVICE_UNAVAILABLE
}
