//! The responses that a layer gives in place of the handler's.

use std::borrow::Cow;

use axum::body::Body;
use http::{HeaderValue, Response, StatusCode, header::CONTENT_TYPE};

use crate::protocol::Error;

/// Sent as `application/problem+json` (RFC 9457).
#[derive(Debug)]
pub(super) struct Problem {
    status: StatusCode,
    detail: Cow<'static, str>,
}

/// Marks the response to a request that a layer kept from its handler. An `IdempotencyLayer` further
/// out does not keep that response, so the client can retry with the same key.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "rate-limit"), allow(dead_code))]
pub(super) struct Unhandled;

impl Problem {
    pub(super) fn new(status: StatusCode, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { status, detail: detail.into() }
    }

    pub(super) fn unknown_caller() -> Self {
        Self::new(StatusCode::BAD_REQUEST, "the request does not name its caller")
    }

    /// A fault in how the app has set the layer up.
    pub(super) fn misconfigured(cause: &'static str) -> Self {
        tracing::error!("{cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, cause)
    }

    pub(super) fn into_response(self) -> Response<Body> {
        let text = serde_json::Value::from(self.detail);
        let (status, title) = (self.status.as_u16(), self.status.canonical_reason().unwrap_or(""));
        let json = format!(r#"{{"status":{status},"title":"{title}","detail":{text}}}"#);
        let mut response = Response::new(json.into());
        *response.status_mut() = self.status;
        let json_type = HeaderValue::from_static("application/problem+json");
        response.headers_mut().insert(CONTENT_TYPE, json_type);
        response
    }
}

/// The store's error goes to the log, and not to the client.
impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        tracing::warn!(%error, "the store failed under an HTTP layer");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "the store is unavailable")
    }
}
