use std::{convert::Infallible, error::Error as StdError, iter, time::UNIX_EPOCH};

use axum_core::{
    body::Body,
    response::{IntoResponse, IntoResponseParts, Response, ResponseParts},
};
use headers::{ContentRange, HeaderMapExt};
use http::{HeaderValue, StatusCode, header};
use http_body_util::LengthLimitError;

use crate::protocol::{ByteStream, Error, Remaining};

/// | Status | For |
/// |---|---|
/// | 404 | `KeyNotFound`, also from a loader |
/// | 400 | `InvalidTtl` and `InvalidContentType`, with the reason; `Body` |
/// | 413 | `TooLarge`, with the limit |
/// | 416 | `InvalidRange`, with the size |
/// | 503 | `Full`, `Busy`, `Overloaded`, `Unavailable`, `Closed` |
/// | 504 | `Timeout`, `OutcomeUnknown` |
/// | 500 | the rest |
///
/// The body of a 5xx is only the status's name. The error is logged.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match &self {
            Self::InvalidTtl { .. } | Self::InvalidContentType => {
                return (StatusCode::BAD_REQUEST, self.to_string()).into_response();
            }
            Self::TooLarge { .. } => {
                return (StatusCode::PAYLOAD_TOO_LARGE, self.to_string()).into_response();
            }
            Self::InvalidRange { size } => {
                let mut response =
                    (StatusCode::RANGE_NOT_SATISFIABLE, self.to_string()).into_response();
                response.headers_mut().typed_insert(ContentRange::unsatisfied_bytes(*size));
                return response;
            }
            error if is_not_found(error) => StatusCode::NOT_FOUND,
            Self::Body(_) if is_over_limit(&self) => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Body(_) => StatusCode::BAD_REQUEST,
            Self::Full | Self::Busy | Self::Overloaded | Self::Unavailable(_) | Self::Closed => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::Timeout | Self::OutcomeUnknown(_) => StatusCode::GATEWAY_TIMEOUT,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        match &self {
            // Its message is the caller's own, and may hold a key.
            Self::Load(_) if status.is_server_error() => tracing::warn!(%status, "a loader failed"),
            error if status.is_server_error() => {
                tracing::warn!(%status, %error, "a request failed")
            }
            _ => {}
        }
        (status, status.canonical_reason().unwrap_or_default()).into_response()
    }
}

fn is_not_found(error: &Error) -> bool {
    match error {
        Error::Load(cause) => cause.downcast_ref().is_some_and(is_not_found),
        other => matches!(other, Error::KeyNotFound { .. }),
    }
}

fn is_over_limit(error: &(dyn StdError + 'static)) -> bool {
    iter::successors(Some(error), |&error| error.source())
        .any(|error| error.is::<LengthLimitError>())
}

/// A download of `application/octet-stream`, with its length. If the stream fails, the connection is
/// cut, so the client cannot take a short body for a whole one.
impl IntoResponse for ByteStream {
    fn into_response(self) -> Response {
        let length = self.size().map(|size| [(header::CONTENT_LENGTH, HeaderValue::from(size))]);
        let kind = [(header::CONTENT_TYPE, HeaderValue::from_static("application/octet-stream"))];
        (length, kind, Body::from_stream(self)).into_response()
    }
}

/// `Cache-Control: private, max-age=…` and `Expires`, both rounded down so that no cache outlives the
/// value. A permanent value gets `Cache-Control: private` alone.
impl IntoResponseParts for Remaining {
    type Error = Infallible;

    fn into_response_parts(self, mut parts: ResponseParts) -> Result<ResponseParts, Infallible> {
        if let Some(left) = self.left() {
            let control = format!("private, max-age={}", left.as_secs());
            let expires = httpdate::fmt_http_date(self.expires_at().unwrap_or(UNIX_EPOCH));
            for (name, text) in [(header::CACHE_CONTROL, control), (header::EXPIRES, expires)] {
                parts.headers_mut().extend(HeaderValue::try_from(text).map(|value| (name, value)));
            }
        } else {
            parts.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("private"));
        }
        Ok(parts)
    }
}
