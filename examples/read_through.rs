//! A read-through cache in front of a slow source.
//!
//! ```text
//! cargo run --example read_through
//! curl -i localhost:3000/reports/march      # slow once, then quick for about a minute
//! curl -X DELETE localhost:3000/reports/march
//! ```

use std::time::Duration;

use axum::{
    Router,
    extract::{Path, State},
    http::header::CACHE_CONTROL,
    response::{IntoResponse, Response},
    routing::get,
};
use tokio::time::timeout;
use tower::{BoxError, Layer};
use tower_ttl::{
    Error, Kv, TtlLayer,
    store::{Memory, WhenFull},
};

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let kv = Kv::new(
        TtlLayer::new(Duration::from_secs(60)).layer(Memory::bounded(64 << 20, WhenFull::Evict)),
    );
    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into()))
            .await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app(kv)).await?)
}

/// The routes.
pub fn app(kv: Kv) -> Router {
    Router::new().route("/reports/{name}", get(report).delete(forget)).with_state(kv)
}

async fn report(kv: State<Kv>, Path(name): Path<String>) -> Result<Response, Error> {
    let load = kv.get_or_load(&name, || async { Ok(compile(&name).await?) });
    let report = load.jitter(0.1).timeout(Duration::from_secs(10)).await?;
    // The remaining time becomes `Cache-Control` and `Expires`. The report is served without it if
    // the store is failing, or no longer holds this edition.
    Ok(match timeout(Duration::from_millis(50), kv.get_with_ttl(&name)).await {
        Ok(Ok(Some((stored, remaining)))) if stored == report => {
            (remaining, report).into_response()
        }
        _ => ([(CACHE_CONTROL, "no-store")], report).into_response(),
    })
}

async fn forget(kv: State<Kv>, Path(name): Path<String>) -> Result<(), Error> {
    kv.delete(name).await.map(drop)
}

async fn compile(name: &str) -> std::io::Result<String> {
    tokio::time::sleep(Duration::from_millis(300)).await;
    Ok(format!("report {name}, edition {}\n", uuid::Uuid::new_v4()))
}
