//! Set-up that the topics share.

use std::{
    net::SocketAddr,
    time::{Duration, SystemTime},
};

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{Request, Response},
};
use reqwest::{Client, Method, RequestBuilder};
use tokio::net::TcpListener;
use tower::{BoxError, Layer, ServiceExt};
use tower_ttl::{
    Kv, TtlLayer,
    protocol::{RESERVED_PREFIX, Store},
    testing::ManualClock,
};

pub(crate) type Checked = Result<(), BoxError>;

/// How long to wait for something that should happen at once.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) fn secs(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// A layer with a default of a minute, on a clock that stands at the present.
pub(crate) fn clocked(store: impl Store) -> (Kv, ManualClock) {
    let clock = ManualClock::new(SystemTime::now());
    (Kv::new(TtlLayer::new(secs(60)).clock(clock.clone()).layer(store)), clock)
}

/// An app on a loopback port, and a client with a cookie jar.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) address: String,
    pub(crate) client: Client,
}

impl Site {
    pub(crate) async fn serve(app: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self::at(listener.local_addr().unwrap());
        let app = app.into_make_service_with_connect_info::<SocketAddr>();
        tokio::spawn(axum::serve(listener, app).into_future());
        site
    }

    pub(crate) fn at(address: SocketAddr) -> Self {
        Self { address: address.to_string(), client: new_client() }
    }

    pub(crate) fn with_empty_jar(&self) -> Self {
        Self { client: new_client(), ..self.clone() }
    }

    /// `line` is a method and a path, as in `GET /me`.
    pub(crate) fn request(&self, line: &str) -> RequestBuilder {
        let (method, path) = line.split_once(' ').unwrap();
        let method: Method = method.parse().unwrap();
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    pub(crate) async fn ask(&self, line: &str) -> (u16, String) {
        answer(self.request(line)).await
    }

    pub(crate) async fn status(&self, line: &str) -> u16 {
        self.ask(line).await.0
    }

    /// The body of an answer that must be a 200.
    pub(crate) async fn text(&self, line: &str) -> String {
        let (status, text) = self.ask(line).await;
        assert_eq!(status, 200, "{line}: {text}");
        text
    }

    pub(crate) async fn put(&self, path: &str, body: impl Into<reqwest::Body>) {
        let answer = answer(self.request(&format!("PUT {path}")).body(body)).await;
        assert_eq!(answer, (204, String::new()), "{path}");
    }
}

pub(crate) async fn answer(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

fn new_client() -> Client {
    Client::builder().no_proxy().cookie_store(true).timeout(PATIENCE).build().unwrap()
}

/// Calls an app with no network. `line` is a method and a path.
pub(crate) async fn call(
    app: &Router,
    line: &str,
    headers: &[(&str, &str)],
    body: impl Into<Body>,
) -> Response<String> {
    let (method, path) = line.split_once(' ').unwrap();
    let request = Request::builder().method(method).uri(path);
    let request = headers
        .iter()
        .fold(request, |request, (name, value)| request.header(*name, value.as_bytes()));
    let (head, body) =
        app.clone().oneshot(request.body(body.into()).unwrap()).await.unwrap().into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap();
    Response::from_parts(head, String::from_utf8_lossy(&body).into())
}

/// The key of a stored format: the reserved prefix, and then `rest`.
pub(crate) fn reserved(rest: &str) -> Vec<u8> {
    [RESERVED_PREFIX, rest.as_bytes()].concat()
}
