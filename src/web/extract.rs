use std::convert::Infallible;

use axum_core::extract::{FromRequest, FromRequestParts, Request};
use http::request::Parts;
use serde_json::{Map, Number, Value as Json};

use crate::protocol::{ByteStream, Error, Expiry};

/// Extracts `?ttl=SECONDS` or `?expiresAt=EPOCH_MS`. With both, `ttl` wins, and with neither it is
/// `None`. Anything but a number is a 400 with the reason.
///
/// The client chooses this, so cap it with [`TtlLayer::max_ttl`](crate::TtlLayer::max_ttl).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ttl(pub Option<Expiry>);

impl<S: Sync> FromRequestParts<S> for Ttl {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        let mut vars = Map::new();
        for (name, text) in form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes())
        {
            // A name that is spelled a little differently must not fall back to a longer default.
            let name = match name.replace(['_', '-'], "").to_ascii_lowercase().as_str() {
                "ttl" => "ttl",
                "expiresat" => "expiresAt",
                _ => continue,
            };
            let number = text.trim().parse().ok().and_then(Number::from_f64);
            let value = number.map_or_else(|| text.into(), Json::Number);
            if let Some(other) =
                vars.insert(name.into(), value.clone()).filter(|other| *other != value)
            {
                return Err(Error::InvalidTtl { actual: vec![other, value].into() });
            }
        }
        Expiry::from_vars(&vars.into()).map(Self)
    }
}

/// The request's body, for [`Kv::set_stream`](crate::Kv::set_stream).
///
/// axum's default body limit does not apply: set [`TtlLayer::max_stream_len`](crate::TtlLayer::max_stream_len).
impl<S: Sync> FromRequest<S> for ByteStream {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &S) -> Result<Self, Infallible> {
        Ok(Self::new(request.into_body().into_data_stream()))
    }
}
