//! How a shared store reports writes, so that a front tier can drop its copies.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_core::{Stream, stream::BoxStream};
use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::Key;

/// One report in [`Changes`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// This key's value or deadline may have changed, through any write, including the watcher's
    /// own. Expiry need not be reported.
    Key(Key),
    /// Any key may have changed. A store sends this when reporting starts, and when it starts again
    /// after a failure.
    Gap,
    /// Every change that was acknowledged between the last `Gap` and this time has been reported.
    /// A store that reports sends this several times a second.
    Heartbeat(Instant),
    /// The store cannot report writes for now. The next `Gap` says that it reports again.
    Unreported,
}

/// The answer to [`Op::Watch`](super::Op::Watch). It does no work until it is polled, and it
/// reconnects by itself. During a failure, the heartbeats stop.
///
/// A store that can no longer tell what others write says so:
///
/// ```
/// use tower_ttl::{Response, protocol::Changes};
///
/// let answer = Response::Changes(Changes::unreported());
/// ```
pub struct Changes(BoxStream<'static, Change>);

impl Changes {
    /// Wraps a stream of reports.
    pub fn new(changes: impl Stream<Item = Change> + Send + 'static) -> Self {
        Self(changes.boxed())
    }

    /// The changes of a shared store that cannot report.
    pub fn unreported() -> Self {
        Self::new(stream::iter([Change::Unreported]))
    }

    /// Replaces each key with what `map` gives, or leaves its report out.
    #[must_use]
    pub fn map_keys(self, map: impl Fn(Key) -> Option<Key> + Send + 'static) -> Self {
        Self::new(self.filter_map(move |change| {
            std::future::ready(match change {
                Change::Key(key) => map(key).map(Change::Key),
                Change::Gap | Change::Heartbeat(_) | Change::Unreported => Some(change),
            })
        }))
    }
}

impl Stream for Changes {
    type Item = Change;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Change>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for Changes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Changes").finish_non_exhaustive()
    }
}
