//! A key-value server whose entries expire.
//!
//! ```text
//! cargo run --release -p server
//! curl localhost:3000
//! curl -T Cargo.toml 'localhost:3000/blobs/manifest?ttl=10'
//! curl localhost:3000/blobs/manifest
//! curl -N localhost:3000/events
//! ```

use std::{net::SocketAddr, time::Duration};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, Path, Query, State},
    handler::Handler,
    http::{HeaderMap, StatusCode, request::Parts},
    response::{IntoResponse, Response, Sse, sse},
    routing::get,
    serve::ListenerExt,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Parser;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;
use tower::{BoxError, Layer, timeout::Timeout};
use tower_ttl::{
    ByteStream, Error, Events, Expired, Kv, TtlLayer,
    protocol::{MAX_VALUE_LEN, Store, Timestamp},
    store,
    web::{self, Ttl},
};

/// A key-value server whose entries expire, after an hour unless the request says otherwise.
#[derive(Parser)]
struct Options {
    /// The address to listen on.
    #[arg(long, default_value = "127.0.0.1:3000")]
    listen: SocketAddr,
    /// Where to keep the values: `memory`, `disk:DIR`, `redis://HOST` or `postgres://USER@HOST/DB`.
    /// All but the first need their features.
    #[arg(long, default_value = "memory")]
    store: String,
}

/// The answer to `GET /`.
const ROUTES: &str = "\
PUT    /kv/KEY?ttl=SECONDS   stores the body; the default TTL is an hour
PUT    /kv/KEY?expiresAt=MS  stores the body until this time, in epoch milliseconds
GET    /kv/KEY               gives the value, or 404 once it has expired
DELETE /kv/KEY               removes the value
PUT    /blobs/KEY            as /kv, streamed, for files of any size
GET    /blobs/KEY
DELETE /blobs/KEY
GET    /events               sends a server-sent event for each value that expires
GET    /events?group=NAME    shares those events among the clients of a group
";

#[tokio::main]
async fn main() {
    if let Err(error) = run(Options::parse()).await {
        eprintln!("error: {error}");
        std::process::exit(1);
    }
}

async fn run(Options { listen, store }: Options) -> Result<(), BoxError> {
    let (app, kv) = app(store::open(store).await?);
    let listener = TcpListener::bind(listen).await?;
    println!("listening on http://{}", listener.local_addr()?);
    tokio::select! {
        served = axum::serve(listener.tap_io(|socket| _ = socket.set_nodelay(true)), app) => served?,
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    Ok(kv.close().await?)
}

/// The routes, and a handle on their store.
pub fn app(store: impl Store) -> (Router, Kv) {
    let service =
        TtlLayer::new(Duration::from_secs(3600)).events(Events::on_startup()).layer(store);
    // An upload takes as long as its client does, so its handle has no time-out.
    let quick = Kv::new(Timeout::new(service.clone(), Duration::from_secs(10)));
    let patient = Kv::new(service);
    let routes = Router::new()
        .route("/", get(ROUTES))
        .route(
            "/kv/{*key}",
            get(get_value)
                .put(put_value.layer(DefaultBodyLimit::max(MAX_VALUE_LEN as usize)))
                .delete(delete),
        )
        .route(
            "/blobs/{*key}",
            get(get_blob).put(put_blob).delete(delete).with_state(patient.clone()),
        )
        .route("/events", get(events));
    (routes.with_state(quick), patient)
}

async fn put_value(
    kv: State<Kv>,
    Path(key): Path<String>,
    Ttl(ttl): Ttl,
    body: Bytes,
) -> Result<StatusCode, Error> {
    kv.set(key, body).maybe_ttl(ttl).await.map(|()| StatusCode::NO_CONTENT)
}

async fn get_value(kv: State<Kv>, Path(key): Path<String>) -> Result<impl IntoResponse, Error> {
    let (value, remaining) =
        kv.get_with_ttl(&key).await?.ok_or(Error::KeyNotFound { key: key.into() })?;
    // The remaining time becomes `Cache-Control` and `Expires`.
    Ok((remaining, value))
}

async fn put_blob(
    kv: State<Kv>,
    Path(key): Path<String>,
    Ttl(ttl): Ttl,
    body: ByteStream,
) -> Result<StatusCode, Error> {
    let content_type = body.content_type().map(str::to_owned);
    kv.set_stream(key, body).maybe_ttl(ttl).maybe_content_type(content_type).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn get_blob(kv: State<Kv>, Path(key): Path<String>, parts: Parts) -> Result<Response, Error> {
    web::serve(&kv, key, &parts).await
}

async fn delete(kv: State<Kv>, Path(key): Path<String>) -> Result<StatusCode, Error> {
    Ok(if kv.delete(key).await? { StatusCode::NO_CONTENT } else { StatusCode::NOT_FOUND })
}

#[derive(Deserialize)]
struct Audience {
    group: Option<String>,
}

async fn events(
    kv: State<Kv>,
    Query(audience): Query<Audience>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Error> {
    let events = match audience.group {
        Some(group) => kv.expirations().group(group).await?,
        None => kv.expirations().await?,
    };
    // An event is acknowledged once the connection has taken it and asks for the next.
    let messages = stream::unfold((events, None::<Expired>), |(mut events, sent)| async move {
        if let Some(sent) = sent {
            let _ = sent.ack().await;
        }
        let event = events.next().await?;
        Some((message(&event), (events, event.ok())))
    });
    // A client that reconnects sends the last id that it saw, so every client gets one at once.
    let first = if headers.contains_key("last-event-id") {
        message(&Err(Error::EventsLost { count: None }))
    } else {
        Ok(sse::Event::default().id("start"))
    };
    Ok(Sse::new(stream::iter([first]).chain(messages)).keep_alive(sse::KeepAlive::default()))
}

fn message(event: &Result<Expired, Error>) -> Result<sse::Event, axum::Error> {
    let event = match event {
        Ok(event) => event,
        Err(Error::EventsLost { count }) => {
            return sse::Event::default().event("lost").json_data(json!({ "count": count }));
        }
        Err(_) => return Ok(sse::Event::default().comment("the store failed")),
    };
    let expires_at = Timestamp::from(event.expires_at()).as_millis();
    let mut data = json!({ "key": null, "value": null, "expiresAt": expires_at });
    for (name, bytes) in
        [("key", Some(&event.key()[..])), ("value", event.value().map(|value| &value[..]))]
    {
        let Some(bytes) = bytes else { continue };
        match str::from_utf8(bytes) {
            Ok(text) => data[name] = text.into(),
            Err(_) => data[format!("{name}Base64")] = BASE64_STANDARD.encode(bytes).into(),
        }
    }
    sse::Event::default().id(event.id()).json_data(data)
}
