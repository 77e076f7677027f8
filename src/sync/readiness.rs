//! The readiness of a store that takes writes only while its backlog has room.

use std::{
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::Shared};

use super::Backlog;

/// The wait for room, while this clone of the store is not ready.
#[derive(Clone, Default)]
pub(crate) struct Readiness(Option<Shared<BoxFuture<'static, ()>>>);

impl Readiness {
    /// A caller that gives up here leaves nothing in the queue. If the backlog has stalled, the store
    /// is ready again, so that reads go on and writes fail quickly.
    #[inline]
    pub(crate) fn poll(&mut self, backlog: &Arc<Backlog>, cx: &mut Context<'_>) -> Poll<()> {
        if backlog.is_full() {
            let room = self.0.get_or_insert_with(|| {
                let backlog = Arc::clone(backlog);
                async move { backlog.room().await.unwrap_or(()) }.boxed().shared()
            });
            ready!(room.poll_unpin(cx));
        }
        self.0 = None;
        Poll::Ready(())
    }
}
