//! What is stored for a key: a line of JSON, and then the response's body. See `docs/formats.md`.

use axum::body::Body;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, header, response::Parts};
use serde::{Deserialize, Serialize};

use super::body::Buffered;
use crate::{protocol::Error, web::problem::Problem};

const FORMAT: u8 = 1;
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
/// Headers that give a credential, or that describe one connection or one moment.
const NOT_REPLAYED: [&str; 9] = [
    "set-cookie",
    "connection",
    "keep-alive",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
    "date",
    "ratelimit",
    "ratelimit-policy",
];

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    format: u8,
    /// Of the request's method, path, query and body.
    pub(super) fingerprint: String,
    pub(super) state: State,
    #[serde(skip)]
    body: Bytes,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum State {
    /// The handler was started. It is still running if this attempt has a heartbeat.
    Running {
        attempt: String,
    },
    Done {
        status: u16,
        headers: Fields,
        trailers: Option<Fields>,
    },
    /// The handler answered, with a body that was too large or that failed.
    NotKept {
        status: u16,
    },
    /// The handler panicked, or gave an error in place of a response.
    Unknown,
}

/// Header names and values. A value can hold any byte, so it is kept as Latin-1.
#[derive(Serialize, Deserialize)]
pub(super) struct Fields(Vec<(String, String)>);

impl Record {
    pub(super) fn new(fingerprint: &str, state: State) -> Self {
        Self { format: FORMAT, fingerprint: fingerprint.into(), state, body: Bytes::new() }
    }

    pub(super) fn done(fingerprint: &str, head: &Parts, body: &Buffered) -> Self {
        let state = State::Done {
            status: head.status.as_u16(),
            headers: Fields::to_replay(&head.headers),
            trailers: body.trailers.as_ref().map(Fields::to_replay),
        };
        Self { body: body.data.clone(), ..Self::new(fingerprint, state) }
    }

    /// Leaves only the status of the response.
    pub(super) fn drop_response(&mut self) {
        if let State::Done { status, .. } = self.state {
            (self.state, self.body) = (State::NotKept { status }, Bytes::new());
        }
    }

    pub(super) fn encode(&self) -> Result<Bytes, Error> {
        let line = serde_json::to_vec(self).map_err(Error::store)?;
        Ok([&line[..], b"\n", &self.body[..]].concat().into())
    }

    pub(super) fn decode(stored: &Bytes) -> Result<Self, Error> {
        let end = stored.iter().position(|&byte| byte == b'\n').ok_or_else(damaged)?;
        let record: Self = serde_json::from_slice(&stored[..end]).map_err(|_| damaged())?;
        if record.format != FORMAT {
            return Err(Error::UnknownFormat { found: record.format.to_string() });
        }
        Ok(Self { body: stored.slice(end + 1..), ..record })
    }

    /// The answer to a duplicate of the request.
    pub(super) fn replay(self) -> Result<Response<Body>, Problem> {
        match self.state {
            State::Done { status, headers, trailers } => {
                let trailers = trailers.map(Fields::into_headers).transpose()?;
                let mut response = Response::new(Buffered { data: self.body, trailers }.into());
                *response.status_mut() = StatusCode::from_u16(status).map_err(|_| damaged())?;
                *response.headers_mut() = headers.into_headers()?;
                response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
                Ok(response)
            }
            State::Running { .. } => Err(Problem::new(
                StatusCode::CONFLICT,
                "a request with this Idempotency-Key is in progress",
            )),
            State::NotKept { status } => Err(Problem::new(
                StatusCode::GONE,
                format!(
                    "the request was answered with status {status}, and its response was not kept"
                ),
            )),
            State::Unknown => Err(outcome_unknown()),
        }
    }
}

impl Fields {
    fn to_replay(headers: &HeaderMap) -> Self {
        let listed = headers.get_all(header::CONNECTION).iter().flat_map(HeaderValue::to_str);
        let hop_by_hop = listed.flat_map(|names| names.split(',')).map(str::trim);
        let left_out: Vec<_> = hop_by_hop.chain(NOT_REPLAYED).collect();
        let kept = (headers.iter()).filter(|(name, _)| {
            !left_out.iter().any(|out| out.eq_ignore_ascii_case(name.as_str()))
        });
        let latin1 =
            |value: &HeaderValue| value.as_bytes().iter().copied().map(char::from).collect();
        Self(kept.map(|(name, value)| (name.to_string(), latin1(value))).collect())
    }

    fn into_headers(self) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        let mut append = |(name, value): (String, String)| {
            let value: Vec<u8> = value.chars().map(|c| c.try_into().ok()).collect::<Option<_>>()?;
            headers.try_append(HeaderName::try_from(name).ok()?, value.try_into().ok()?).ok()
        };
        self.0.into_iter().try_for_each(|field| append(field).map(drop)).ok_or_else(damaged)?;
        Ok(headers)
    }
}

pub(super) fn outcome_unknown() -> Problem {
    let detail = "the outcome of the request with this Idempotency-Key is unknown";
    Problem::new(StatusCode::INTERNAL_SERVER_ERROR, detail)
}

fn damaged() -> Error {
    Error::damaged("an idempotency record does not decode")
}
