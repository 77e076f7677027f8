//! Reads a body into memory, up to a limit.

use std::future::ready;

use axum::body::Body;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, BodyStream, StreamBody};

/// A whole body.
#[derive(Clone, Default)]
pub(super) struct Buffered {
    pub(super) data: Bytes,
    pub(super) trailers: Option<HeaderMap>,
}

/// Each variant holds the whole body, as if nothing had read it.
pub(super) enum Unbuffered {
    TooLarge(Body),
    Failed(Body),
}

pub(super) async fn buffer(mut body: Body, max_len: usize) -> Result<Buffered, Unbuffered> {
    if body.size_hint().lower() > max_len as u64 {
        return Err(Unbuffered::TooLarge(body));
    }
    let (mut data, mut trailers) = (Vec::new(), None);
    while let Some(frame) = body.frame().await {
        match frame.map(Frame::into_data) {
            Ok(Ok(chunk)) if chunk.len() <= max_len - data.len() => data.extend_from_slice(&chunk),
            Ok(Ok(chunk)) => {
                return Err(Unbuffered::TooLarge(rejoin(data, Ok(Frame::data(chunk)), body)));
            }
            Ok(Err(frame)) => trailers = frame.into_trailers().ok(),
            Err(error) => return Err(Unbuffered::Failed(rejoin(data, Err(error), Body::empty()))),
        }
    }
    Ok(Buffered { data: data.into(), trailers })
}

fn rejoin(read: Vec<u8>, next: Result<Frame<Bytes>, axum::Error>, rest: Body) -> Body {
    let start = stream::iter([Ok(Frame::data(read.into())), next]);
    Body::new(StreamBody::new(start.chain(BodyStream::new(rest))))
}

impl From<Buffered> for Body {
    fn from(Buffered { data, trailers }: Buffered) -> Self {
        let Some(trailers) = trailers else { return data.into() };
        // A body of unknown length is sent in chunks, which HTTP/1.1 needs for trailers.
        let chunks = Self::from_stream(stream::once(ready(Ok::<_, axum::Error>(data))));
        Self::new(chunks.with_trailers(ready(Some(Ok(trailers)))))
    }
}
