use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_core::Stream;
use futures_util::StreamExt;

use crate::protocol::{Error, Key, Listing};

/// The stream that [`Kv::keys`](super::Kv::keys) gives.
#[derive(Debug)]
pub struct Keys(pub(super) Listing);

impl Stream for Keys {
    type Item = Result<Key, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx).map_ok(|listed| listed.key)
    }
}
