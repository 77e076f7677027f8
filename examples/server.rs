//! A key-value server whose entries expire.
//!
//! ```text
//! cargo run --release --example server
//! curl -T Cargo.toml 'localhost:3000/blobs/manifest?ttl=10'
//! curl localhost:3000/blobs/manifest
//! ```

use std::{net::SocketAddr, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, Path, Query, State},
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::get,
};
use clap::Parser;
use serde_json::{Map, Value};
use tokio::net::TcpListener;
use tower::{BoxError, Layer};
use tower_ttl::{Error, Kv, TtlLayer, protocol::MAX_VALUE_LEN, store::Memory};

/// A key-value server whose entries expire, after an hour unless the request says otherwise.
#[derive(Parser)]
struct Options {
    /// The address to listen on.
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// Where to keep the values: `memory`, `disk:DIR` or `redis://HOST`. The last two need their features.
    #[arg(long, default_value = "memory")]
    store: String,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let options = Options::parse();
    let kv = open(&options.store).await.map_err(|error| error.to_string())?;
    let listener = TcpListener::bind(options.listen).await?;
    println!("listening on http://{}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener, app(kv.clone())) => served?,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(kv.close().await?)
}

async fn open(store: &str) -> Result<Kv, BoxError> {
    let ttl = TtlLayer::new(Duration::from_secs(3600));
    match store.split_once(':') {
        None if store == "memory" => Ok(Kv::new(ttl.layer(Memory::new()))),
        #[cfg(feature = "disk")]
        Some(("disk", dir)) if !dir.is_empty() => {
            Ok(Kv::new(ttl.layer(tower_ttl::store::Disk::open(dir).await?)))
        }
        #[cfg(feature = "redis")]
        Some(("redis" | "rediss", _)) => {
            Ok(Kv::new(ttl.layer(tower_ttl::store::Redis::connect(store).await?)))
        }
        _ => Err("--store takes `memory`, `disk:DIR` (with `--features disk`) or `redis://HOST` \
                  (with `--features redis`)"
            .into()),
    }
}

/// The routes.
pub fn app(kv: Kv) -> Router {
    Router::new()
        .route("/kv/{*key}", get(get_value).put(put_value).delete(delete))
        .route("/blobs/{*key}", get(get_blob).put(put_blob).delete(delete))
        .layer(DefaultBodyLimit::max(MAX_VALUE_LEN as usize))
        .with_state(kv)
}

struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self.0 {
            Error::KeyNotFound { .. } => StatusCode::NOT_FOUND.into_response(),
            error @ Error::InvalidTtl { .. } => {
                (StatusCode::BAD_REQUEST, error.to_string()).into_response()
            }
            error @ Error::TooLarge { .. } => {
                (StatusCode::PAYLOAD_TOO_LARGE, error.to_string()).into_response()
            }
            _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        }
    }
}

fn vars(query: Vec<(String, String)>) -> Value {
    let typed = |(name, text): (String, String)| {
        (name, serde_json::from_str(&text).unwrap_or(Value::String(text)))
    };
    query.into_iter().map(typed).collect::<Map<_, _>>().into()
}

async fn put_value(
    State(kv): State<Kv>,
    Path(key): Path<String>,
    Query(query): Query<Vec<(String, String)>>,
    body: Bytes,
) -> Result<StatusCode, Failure> {
    // A small body is a slice of the connection's buffer, which storing it would keep alive.
    kv.set(key, Bytes::copy_from_slice(&body)).vars(vars(query)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn get_value(State(kv): State<Kv>, Path(key): Path<String>) -> Result<Bytes, Failure> {
    Ok(kv.require(key).await?)
}

async fn put_blob(
    State(kv): State<Kv>,
    Path(key): Path<String>,
    Query(query): Query<Vec<(String, String)>>,
    body: Body,
) -> Result<StatusCode, Failure> {
    kv.set_stream(key, body.into_data_stream()).vars(vars(query)).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn get_blob(State(kv): State<Kv>, Path(key): Path<String>) -> Result<Body, Failure> {
    Ok(Body::from_stream(kv.stream(&key).await?.ok_or(Error::KeyNotFound { key: key.into() })?))
}

async fn delete(State(kv): State<Kv>, Path(key): Path<String>) -> Result<StatusCode, Failure> {
    Ok(if kv.delete(key).await? { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND })
}
