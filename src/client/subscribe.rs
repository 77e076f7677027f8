use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::FutureExt;

use super::{Call, Kv};
use crate::protocol::{Error, Expirations, Expired, Key, Op, Response, Subscription};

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
