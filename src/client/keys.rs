use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use futures_core::Stream;
use futures_util::StreamExt;

use crate::protocol::{Error, Key, Listing};

/// The stream that [`Kv::keys`](super::Kv::keys) and [`Kv::tagged`](super::Kv::tagged) give.
#[derive(Debug)]
pub struct Keys(pub(super) Listing);

impl Stream for Keys {
    type Item = Result<Key, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            match ready!(self.0.poll_next_unpin(cx)) {
                Some(Ok(listed)) if listed.key.is_reserved() => {}
                next => return Poll::Ready(next.map(|listed| Ok(listed?.key))),
            }
        }
    }
}
