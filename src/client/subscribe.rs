use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::FutureExt;

use super::{Call, Kv};
use crate::protocol::{Error, Expirations, Expired, Key, Op, Response, Subscription};

impl Kv {
    /// Subscribes to the events that entries make when they expire. Turn events on with
    /// [`TtlLayer::events`](crate::TtlLayer::events). The [manual](crate::manual::events) has the
    /// rules.
    ///
    /// ```
    /// # use {std::time::Duration, tower::Layer, tower_ttl::{Error, Events, Kv, TtlLayer, store::Memory}};
    /// # #[tokio::main] async fn main() -> Result<(), Error> {
    /// # let layer = TtlLayer::new(Duration::from_secs(60)).events(Events::on_startup());
    /// # let kv = Kv::new(layer.layer(Memory::new()));
    /// use futures_util::StreamExt;
    ///
    /// let mut events = kv.expirations().group("release-seats").await?;
    /// kv.set("seat:14C", "ada").ttl(Duration::from_millis(20)).await?;
    /// let event = events.next().await.unwrap()?;
    /// assert_eq!(event.key(), "seat:14C");
    /// event.ack().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::EventsOff`] if events are off.
    /// - [`Error::EventsLost`] from the stream, if the subscriber has missed events. The stream goes
    ///   on.
    /// - The [common errors](crate::Kv#common-errors).
    pub fn expirations(&self) -> Subscribe<'_> {
        Subscribe::new(self, Key::default(), Response::into_events)
    }
}

/// The future of [`Kv::expirations`]. The subscription exists once it has been awaited.
#[derive(Debug)]
#[must_use = "a call does nothing until it is awaited"]
pub struct Subscribe<'a, T = Expired>(Call<'a, Expirations<T>>);

impl<'a, T> Subscribe<'a, T> {
    pub(super) fn new(
        kv: &'a Kv,
        prefix: Key,
        finish: fn(Response) -> Result<Expirations<T>, Error>,
    ) -> Self {
        Self(Call::new(
            kv,
            Op::Subscribe(Box::new(Subscription { prefix, ..Subscription::default() })),
            finish,
        ))
    }

    /// Joins a named group. One member at a time gets each event. The event comes again unless it
    /// is acknowledged within its lease. A group outlives its members. A new group starts with the
    /// oldest event that is still kept.
    pub fn group(self, name: impl Into<String>) -> Self {
        self.edit(|subscription| subscription.group = Some(name.into()))
    }

    /// How long a member has to acknowledge an event. The default is 30 seconds. Give all members
    /// of a group the same lease.
    pub fn lease(self, lease: Duration) -> Self {
        self.edit(|subscription| subscription.lease = Some(lease))
    }

    fn edit(self, change: impl FnOnce(&mut Subscription)) -> Self {
        Self(self.0.edit(|request| {
            if let Op::Subscribe(subscription) = &mut request.op {
                change(subscription);
            }
        }))
    }
}

impl<T> Future for Subscribe<'_, T> {
    type Output = Result<Expirations<T>, Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.0.poll_unpin(cx)
    }
}
