//! A file share whose links expire, and whose downloads resume.
//!
//! ```text
//! cargo run --example file_share --features disk,object-store
//! curl -T film.mp4 -X POST -H 'content-type: video/mp4' 'localhost:3000/new?ttl=600'   # gives /ID
//! curl -C - -o copy.mp4 localhost:3000/ID
//! ```

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Path, State},
    http::request::Parts,
    response::Response,
    routing::{get, post},
};
use object_store::{ObjectStore, local::LocalFileSystem};
use tower::{BoxError, Layer};
use tower_ttl::{
    ByteStream, Error, Kv, TtlLayer,
    protocol::Store,
    store::{Disk, ObjectLayer},
    web::{self, Ttl},
};

const DAY: Duration = Duration::from_secs(86_400);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // With S3 in place of the folder, and Redis or Postgres in place of `Disk`, run many instances.
    std::fs::create_dir_all("file-share/files")?;
    // Without a sync, a power cut could lose the bytes of a file whose link was given out.
    let objects = Arc::new(LocalFileSystem::new_with_prefix("file-share/files")?.with_fsync(true));
    let app = app(objects, Disk::open("file-share/keys").await?);
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into());
    let listener = tokio::net::TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app).await?)
}

/// The routes.
pub fn app(objects: Arc<dyn ObjectStore>, keys: impl Store) -> Router {
    let layer = TtlLayer::new(DAY).max_stream_len(2 << 30);
    let kv = Kv::new(layer.layer(ObjectLayer::new(objects).layer(keys)));
    Router::new().route("/new", post(upload)).route("/{id}", get(download)).with_state(kv)
}

async fn upload(kv: State<Kv>, ttl: Ttl, body: ByteStream) -> Result<String, Error> {
    // The link is the permission, so nobody must be able to guess it.
    let id = uuid::Uuid::new_v4().simple().to_string();
    let content_type = body.content_type().map(str::to_owned);
    kv.set_stream(&id, body).maybe_ttl(ttl.at_most(DAY)).maybe_content_type(content_type).await?;
    Ok(format!("/{id}\n"))
}

async fn download(kv: State<Kv>, Path(id): Path<String>, parts: Parts) -> Result<Response, Error> {
    web::serve(&kv, id, &parts).await
}
