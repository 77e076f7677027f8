use std::{
    convert::Infallible,
    time::{Duration, SystemTime},
};

use axum_core::extract::{FromRequest, FromRequestParts, Request};
use http::{header::CONTENT_TYPE, request::Parts};
use serde_json::{Map, Number, Value as Json};

use crate::protocol::{ByteStream, Error, Expiry};

/// Extracts `?ttl=SECONDS` or `?expiresAt=EPOCH_MS`. With both, `ttl` wins, and with neither it is
/// `None`. Anything but a number is a 400 with the reason.
///
/// The client chooses this, so cap it with [`at_most`](Self::at_most).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ttl(pub Option<Expiry>);

impl Ttl {
    /// The client's expiry, cut to `max` from now. `None` stays `None`, so the default applies.
    ///
    /// Unlike [`TtlLayer::max_ttl`](crate::TtlLayer::max_ttl), this leaves the app's own writes
    /// alone, such as those with [`Expiry::Never`].
    ///
    /// ```
    /// use std::time::Duration;
    /// use tower_ttl::{Error, Kv, web::Ttl};
    ///
    /// async fn save(kv: &Kv, ttl: Ttl, note: String) -> Result<(), Error> {
    ///     kv.set("note", note).maybe_ttl(ttl.at_most(Duration::from_secs(3600))).await
    /// }
    /// ```
    pub fn at_most(self, max: Duration) -> Option<Expiry> {
        let within =
            |at: SystemTime| at.duration_since(SystemTime::now()).unwrap_or_default() <= max;
        Some(match self.0? {
            Expiry::After(ttl) => Expiry::After(ttl.min(max)),
            Expiry::At(deadline) if within(deadline) => Expiry::At(deadline),
            Expiry::At(_) | Expiry::Never => Expiry::After(max),
            Expiry::Idle { idle, max: cap } => {
                Expiry::Idle { idle, max: Some(cap.map_or(max, |cap| cap.min(max))) }
            }
            Expiry::Keep => Expiry::Keep,
        })
    }
}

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

/// The request's body and its content type, for [`Kv::set_stream`](crate::Kv::set_stream).
///
/// axum's default body limit does not apply: set [`TtlLayer::max_stream_len`](crate::TtlLayer::max_stream_len).
impl<S: Sync> FromRequest<S> for ByteStream {
    type Rejection = Infallible;

    async fn from_request(request: Request, _: &S) -> Result<Self, Infallible> {
        let (parts, body) = request.into_parts();
        let header = parts.headers.get(CONTENT_TYPE).filter(|header| !header.is_empty());
        let content_type = header.map(|header| String::from_utf8_lossy(header.as_bytes()));
        Ok(Self::new(body.into_data_stream()).with_content_type(content_type.as_deref()))
    }
}
