//! An order that is placed once, however often its request is sent.
//!
//! ```text
//! cargo run --example idempotency --features idempotency
//! order() { curl -i -u ada: -H 'Idempotency-Key: my-key' -d "$1" localhost:3000/orders; }
//! order tea      # the same order each time
//! order jam      # 422
//! ```

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header::AUTHORIZATION},
    middleware::map_request,
    routing::post,
};
use tower::{BoxError, Layer};
use tower_ttl::{Expiry, Kv, TtlLayer, store::Memory, web::IdempotencyLayer};
use uuid::Uuid;

#[derive(Clone)]
struct User(String);

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // `Memory` forgets its keys in a restart. Real orders need a store that keeps them.
    let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    let listener =
        tokio::net::TcpListener::bind(std::env::args().nth(1).unwrap_or("127.0.0.1:3000".into()))
            .await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, app(kv)).await?)
}

/// The routes. The last layer is the outermost, so a request is authenticated first.
pub fn app(kv: Kv) -> Router {
    let once =
        IdempotencyLayer::new(kv, |request| Some(request.extensions.get::<User>()?.0.clone()));
    Router::new()
        .route("/orders", post(order))
        .layer(once.require_key())
        .layer(map_request(authenticate))
}

async fn authenticate(mut request: Request) -> Result<Request, StatusCode> {
    let credentials = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
    // Check the credentials here, and take the user's id. That stays the same if they are renewed.
    let user = User(credentials.ok_or(StatusCode::UNAUTHORIZED)?.to_owned());
    request.extensions_mut().insert(user);
    Ok(request)
}

async fn order(item: String) -> (StatusCode, String) {
    // Place the order here.
    (StatusCode::CREATED, format!("order {} of {item}", Uuid::new_v4()))
}
