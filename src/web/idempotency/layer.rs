use std::{sync::Arc, time::Duration};

use http::request::Parts;
use tower_layer::Layer;

use super::{Idempotency, settings::Settings};
use crate::{client::Kv, web::caller::NameCaller};

/// Runs a handler at most once for each caller and `Idempotency-Key`, and replays its response.
///
/// The handler runs in a task of its own, to its end even if the client hangs up. Requests without
/// the header pass, and so do those with a safe method, such as `GET`. Put authentication, compression
/// and time-outs outside this layer.
///
/// ```
/// use axum::{Router, routing::post};
/// use tower::Layer;
/// use tower_ttl::{Expiry, Kv, TtlLayer, store::Memory, web::IdempotencyLayer};
///
/// /// What an outer layer has authenticated.
/// #[derive(Clone)]
/// struct User(String);
///
/// let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
/// let once = IdempotencyLayer::new(kv, |request| Some(request.extensions.get::<User>()?.0.clone()));
/// let app: Router = Router::new().route("/charges", post(async || "charged")).layer(once);
/// ```
///
/// # What a duplicate gets
///
/// | Status | When |
/// |---|---|
/// | the first response's | It has finished, with any status. The replay has `Idempotent-Replayed: true`, and no `Set-Cookie`. |
/// | 409 | The first request is still running. |
/// | 410 | The first response was not kept: see [`max_response_len`](Self::max_response_len). |
/// | 422 | The method, the path, the query or the body differs. |
/// | 500 | The outcome is unknown: the handler panicked, the inner service gave an error, or its instance died. |
///
/// # Refusals
///
/// The handler does not run after any of these.
///
/// | Status | When |
/// |---|---|
/// | 400 | The key is empty, malformed or over 255 characters, the caller is unknown, or the body fails. |
/// | 413 | The body is over [`max_request_len`](Self::max_request_len). |
/// | 500 | The retention or the lease is zero. |
/// | 503 | The store fails. |
#[derive(Clone, Debug)]
pub struct IdempotencyLayer(Arc<Settings>);

impl IdempotencyLayer {
    /// `caller` names the caller of a request. Each caller has keys of its own, so nobody gets
    /// another's response. All the layers on one store share a caller's keys.
    pub fn new(kv: Kv, caller: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Settings::new(kv, NameCaller::new(caller))))
    }

    /// Sets how long a key is remembered once its handler has ended. The default is 24 hours.
    ///
    /// A [`max_ttl`](crate::TtlLayer::max_ttl) on the store shortens it, and that is logged. A key
    /// whose handler is running is renewed for as long as that takes.
    #[must_use]
    pub fn retention(mut self, retention: Duration) -> Self {
        Arc::make_mut(&mut self.0).retention = retention;
        self
    }

    /// Sets how long after an instance's last heartbeat its keys change from "in progress" to
    /// "unknown". The default is 30 seconds. It does not limit how long a handler may take.
    #[must_use]
    pub fn lease(mut self, lease: Duration) -> Self {
        Arc::make_mut(&mut self.0).lease = lease;
        self
    }

    /// Sets the longest body of a request with a key, which is read into memory. The default is 2 MiB.
    #[must_use]
    pub fn max_request_len(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.0).max_request_len = bytes;
        self
    }

    /// Sets the longest response body that is kept. The default is 1 MiB. A response is sent once it
    /// has been read to its end or to this length.
    ///
    /// A longer one still reaches its client. Duplicates get 410, as they do if the body failed or
    /// the store had no room for it.
    #[must_use]
    pub fn max_response_len(mut self, bytes: usize) -> Self {
        Arc::make_mut(&mut self.0).max_response_len = bytes;
        self
    }

    /// Answers 400 to a request that has no key, unless its method is safe.
    #[must_use]
    pub fn require_key(mut self) -> Self {
        Arc::make_mut(&mut self.0).require_key = true;
        self
    }

    /// Runs the handler again for a key whose outcome is unknown. Choose it only if the handler can
    /// find out what an earlier run did, and can run beside an earlier run that has only lost its
    /// heartbeat.
    #[must_use]
    pub fn rerun_unknown(mut self) -> Self {
        Arc::make_mut(&mut self.0).rerun_unknown = true;
        self
    }
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Idempotency<S> {
        Idempotency::new(inner, Arc::clone(&self.0))
    }
}
