//! A read-through cache in front of a slow source.
//!
//! ```text
//! cargo run --example read_through
//! curl -i localhost:3000/reports/march      # slow once, then quick for about a minute
//! curl 'localhost:3000/reports?names=march,april,may'
//! curl -X DELETE localhost:3000/reports/march
//! ```
//!
//! With the store of `tiers.rs` in place of `Memory`, several instances share all of this.

use std::time::Duration;

use axum::{
    Router,
    extract::{Path, Query, State},
    http::header::CACHE_CONTROL,
    response::{IntoResponse, Response},
    routing::get,
};
use serde::Deserialize;
use tokio::time::timeout;
use tower::{BoxError, Layer};
use tower_ttl::{
    Error, Key, Kv, TtlLayer,
    store::{Memory, WhenFull},
};

const TIMEOUT: Duration = Duration::from_secs(10);
/// For how long an expired report stands in while the source is down.
const GRACE: Duration = Duration::from_secs(3600);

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
    Router::new()
        .route("/reports", get(reports))
        .route("/reports/{name}", get(report).delete(forget))
        .with_state(kv)
}

async fn report(kv: State<Kv>, Path(name): Path<String>) -> Result<Response, Error> {
    // A refresh outlives this request, so the loader owns its data.
    let key = Key::new(&name);
    let load = kv.get_or_load(&name, || async { Ok(compile(vec![key]).await?.remove(0).1) });
    let report = load.jitter(0.1).timeout(TIMEOUT).stale_if_error(GRACE).refresh_ahead(0.8).await?;
    // The remaining time becomes `Cache-Control` and `Expires`. The report is served without it if
    // the store is failing, or no longer holds this edition.
    Ok(match timeout(Duration::from_millis(50), kv.get_with_ttl(&name)).await {
        Ok(Ok(Some((stored, remaining)))) if stored == report => {
            (remaining, report).into_response()
        }
        _ => ([(CACHE_CONTROL, "no-store")], report).into_response(),
    })
}

#[derive(Deserialize)]
struct Page {
    names: String,
}

/// However many of the reports are missing, the source is asked once.
async fn reports(kv: State<Kv>, Query(page): Query<Page>) -> Result<Vec<u8>, Error> {
    let load = kv.get_many_or_load(page.names.split(',').take(100), compile);
    let reports = load.jitter(0.1).timeout(TIMEOUT).stale_if_error(GRACE).await?;
    Ok(reports.into_iter().flatten().flatten().collect())
}

/// Call this after a change to the source. A load that is under way then stores nothing.
async fn forget(kv: State<Kv>, Path(name): Path<String>) -> Result<(), Error> {
    kv.delete(name).await.map(drop)
}

async fn compile(names: Vec<Key>) -> Result<Vec<(Key, String)>, BoxError> {
    tokio::time::sleep(Duration::from_millis(300)).await;
    let edition = uuid::Uuid::new_v4();
    let report = |name: Key| (name.clone(), format!("report {name}, edition {edition}\n"));
    Ok(names.into_iter().map(report).collect())
}
