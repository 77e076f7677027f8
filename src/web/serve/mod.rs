//! Answering a `GET` or a `HEAD` with a stored value.

mod active_content;
mod conditions;

use std::fmt;

use axum_core::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures_core::future::BoxFuture;
use futures_util::FutureExt;
use headers::{AcceptRanges, Allow, CacheControl, ContentLength, ContentRange, ETag, HeaderMapExt};
use http::{HeaderMap, Method, StatusCode, request::Parts};

#[cfg(any(test, fuzzing))]
pub(crate) use self::conditions::fuzz;
use self::conditions::{Selection, select};
use crate::{
    Kv,
    protocol::{Error, Key, Op, Remaining},
};

/// Answers a `GET` or a `HEAD` with the value under `key`, as RFC 9110 describes.
///
/// | Status | When |
/// |---|---|
/// | 200 | The whole value, with its `Content-Type` and an `ETag`. |
/// | 206 | A `GET` has one `Range`, and any `If-Range` names this content. |
/// | 304 | `If-None-Match` names this content. |
/// | 404 | There is no live value. |
/// | 405 | The method is another. |
/// | 412 | `If-Match` does not name this content. |
/// | 416 | The range starts past the end. |
///
/// No cache may keep the response past the value's deadline, and a shared cache may not keep it at all.
/// A type that a browser could run, such as HTML or SVG, is served as a sandboxed attachment.
///
/// ```
/// use axum::{Router, extract::{Path, State}, http::request::Parts, response::Response, routing::get};
/// use tower_ttl::{Error, Kv, web};
///
/// async fn download(kv: State<Kv>, Path(name): Path<String>, parts: Parts) -> Result<Response, Error> {
///     web::serve(&kv, name, &parts).await
/// }
///
/// let routes: Router<Kv> = Router::new().route("/{name}", get(download));
/// ```
///
/// # Errors
///
/// The store's. If it fails during the body, the connection is cut.
pub fn serve<'a>(kv: &'a Kv, key: impl AsRef<[u8]>, request: &'a Parts) -> Serve<'a> {
    Serve { kv, key: Key::new(key), request, is_public: false, allows_active_content: false }
}

/// A call of [`serve`], yet to be awaited.
#[must_use = "a call does nothing until it is awaited"]
pub struct Serve<'a> {
    kv: &'a Kv,
    key: Key,
    request: &'a Parts,
    is_public: bool,
    allows_active_content: bool,
}

impl Serve<'_> {
    /// Lets a shared cache, such as a CDN, keep the response until the value's deadline.
    pub fn public(self) -> Self {
        Self { is_public: true, ..self }
    }

    /// Lets a browser show and run any type, with your site's rights. Use it only for values that you
    /// trust, or on a domain that holds nothing else.
    pub fn allow_active_content(self) -> Self {
        Self { allows_active_content: true, ..self }
    }

    async fn respond(self) -> Result<Response, Error> {
        let methods = [Method::GET, Method::HEAD];
        if !methods.contains(&self.request.method) {
            let mut response = refusal(StatusCode::METHOD_NOT_ALLOWED);
            response.headers_mut().typed_insert(Allow::from_iter(methods));
            return Ok(response);
        }
        let load = Op::Load { key: self.key.clone(), renew: true };
        let Some((value, remaining)) = self.kv.send(load.into()).await?.into_entry()? else {
            return Ok(refusal(StatusCode::NOT_FOUND));
        };
        let etag: ETag = format!("\"{}\"", value.content_tag()).parse().map_err(Error::store)?;
        let (size, selection) = (value.size(), select(self.request, &etag, value.size()));
        let mut headers = self.cache_headers(remaining);
        headers.typed_insert(etag);
        let (status, range) = match selection {
            Selection::Whole => (StatusCode::OK, 0..size),
            Selection::Part(range) => {
                headers
                    .typed_insert(ContentRange::bytes(range.clone(), size).map_err(Error::store)?);
                (StatusCode::PARTIAL_CONTENT, range)
            }
            Selection::NotModified => {
                return Ok((StatusCode::NOT_MODIFIED, headers).into_response());
            }
            Selection::PreconditionFailed => return Ok(refusal(StatusCode::PRECONDITION_FAILED)),
            Selection::PastTheEnd => {
                let mut response = refusal(StatusCode::RANGE_NOT_SATISFIABLE);
                response.headers_mut().typed_insert(ContentRange::unsatisfied_bytes(size));
                return Ok(response);
            }
        };
        headers.typed_insert(AcceptRanges::bytes());
        headers.typed_insert(ContentLength(range.end - range.start));
        active_content::describe(&mut headers, value.content_type(), self.allows_active_content);
        let body = match self.request.method {
            Method::HEAD => Body::empty(),
            _ => Body::from_stream(value.into_range(range)?),
        };
        Ok((status, headers, body).into_response())
    }

    fn cache_headers(&self, remaining: Remaining) -> HeaderMap {
        let mut headers = (remaining, ()).into_response().into_parts().0.headers;
        if self.is_public {
            let public = CacheControl::new().with_public();
            headers.typed_insert(
                remaining.left().into_iter().fold(public, CacheControl::with_max_age),
            );
        }
        headers
    }
}

/// No cache keeps it, since the key may get a value at any time.
fn refusal(status: StatusCode) -> Response {
    let mut response = status.into_response();
    response.headers_mut().typed_insert(CacheControl::new().with_no_store());
    response
}

impl<'a> IntoFuture for Serve<'a> {
    type Output = Result<Response, Error>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.respond().boxed()
    }
}

impl fmt::Debug for Serve<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Serve").finish_non_exhaustive()
    }
}
