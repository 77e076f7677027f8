//! A limit, and the headers that tell a client of it (draft-ietf-httpapi-ratelimit-headers).

use std::time::Duration;

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header::RETRY_AFTER};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::web::problem::Problem;

const RATE_LIMIT: HeaderName = HeaderName::from_static("ratelimit");
const RATE_LIMIT_POLICY: HeaderName = HeaderName::from_static("ratelimit-policy");
/// What a string in a structured header cannot hold as it is.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'"').add(b'\\').add(b'%');
/// The largest integer in a structured header.
const MAX_INTEGER: u64 = 999_999_999_999_999;

#[derive(Clone, Debug)]
pub(super) struct Policy {
    pub(super) name: String,
    pub(super) limit: u64,
    pub(super) window: Duration,
    escaped_name: String,
    header: Option<HeaderValue>,
}

/// What a caller has left of its window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Quota {
    pub(super) requests: u64,
    pub(super) time: Duration,
}

impl Policy {
    pub(super) fn new(name: String, limit: u64, window: Duration) -> Self {
        let escaped_name = utf8_percent_encode(&name, ESCAPED).to_string();
        let (quota, seconds) = (limit.min(MAX_INTEGER), whole_seconds(window));
        let header = HeaderValue::try_from(format!("\"{escaped_name}\";q={quota};w={seconds}"));
        Self { name, limit, window, escaped_name, header: header.ok() }
    }

    /// Appends, so that a response lists each of several limits.
    pub(super) fn describe(&self, left: Quota, headers: &mut HeaderMap) {
        let (requests, seconds) = (left.requests.min(MAX_INTEGER), whole_seconds(left.time));
        let state = format!("\"{}\";r={requests};t={seconds}", self.escaped_name);
        if let (Some(policy), Ok(state)) =
            (&self.header, HeaderValue::from_maybe_shared(Bytes::from(state)))
        {
            headers.append(RATE_LIMIT_POLICY, policy.clone());
            headers.append(RATE_LIMIT, state);
        }
    }

    pub(super) fn refusal(&self, wait: Duration) -> Response<Body> {
        let problem = Problem::new(StatusCode::TOO_MANY_REQUESTS, "the rate limit is used up");
        let mut response = problem.into_response();
        response.headers_mut().insert(RETRY_AFTER, whole_seconds(wait).into());
        self.describe(Quota { requests: 0, time: wait }, response.headers_mut());
        response
    }
}

/// Rounds up, so that a client which waits this long is not early.
fn whole_seconds(time: Duration) -> u64 {
    time.as_millis().div_ceil(1000).clamp(1, MAX_INTEGER.into()) as u64
}
