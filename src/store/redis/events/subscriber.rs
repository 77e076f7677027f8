//! A subscription as a stream, which waits for the logs to grow and outlasts failures.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::{
    StreamExt,
    future::{Either, select},
    stream,
};
use tokio::sync::watch;

use super::{
    claimer::Claimer,
    listener::Listener,
    log::{Batch, Position},
    member::Member,
};
use crate::{
    protocol::{Error, Expirations, Subscription},
    store::redis::commands::Commands,
    sync::portable_sleep,
};

/// How long a subscriber waits for a log to grow before it looks again, and rests after an error.
const PAUSE: Duration = Duration::from_millis(100);

enum Reader {
    Listener(Listener),
    Member(Member),
}

struct Subscriber {
    commands: Weak<Commands>,
    heads: watch::Receiver<Vec<Position>>,
    reader: Reader,
}

pub(crate) async fn subscribe(
    claimer: &Claimer,
    subscription: Subscription,
) -> Result<Expirations, Error> {
    let commands = &claimer.commands;
    let heads = claimer.heads.subscribe();
    if !subscription.events_on || heads.borrow().is_empty() {
        return Err(Error::EventsOff);
    }
    let reader = match subscription.group_key() {
        None => Reader::Listener(Listener::start(commands, subscription.prefix).await?),
        Some(group) => {
            Reader::Member(Member::join(commands, group, &subscription, claimer.periods).await?)
        }
    };
    claimer.subscribed.send_replace(true);
    let subscriber = Subscriber { commands: Arc::downgrade(commands), heads, reader };
    let batches = stream::unfold(subscriber, |mut subscriber| async {
        Some((stream::iter(subscriber.next().await?), subscriber))
    });
    Ok(Expirations::new(batches.flatten()))
}

impl Subscriber {
    /// The batch may be empty. `None` once the store is closed.
    async fn next(&mut self) -> Option<Batch> {
        let heads = self.heads.borrow_and_update().clone();
        let commands = self.commands.upgrade().filter(|_| !heads.is_empty())?;
        // The poller's runtime may have shut down, and a waiting subscriber sends no command.
        commands.router.supervisor.resume();
        let batch = match &mut self.reader {
            Reader::Listener(listener) => listener.next(&commands, &heads).await,
            Reader::Member(member) => member.next(&commands, &heads).await,
        };
        drop(commands);
        match batch {
            Ok(Some(batch)) => Some(batch),
            Ok(None) => match select(pin!(self.heads.changed()), pin!(portable_sleep(PAUSE))).await
            {
                Either::Left((Err(_), _)) => None,
                Either::Left(_) | Either::Right(_) => Some(Vec::new()),
            },
            Err(Error::Closed) => None,
            Err(error) => {
                portable_sleep(PAUSE).await;
                // The log waits through an outage, so the subscriber gets no error for one.
                let is_outage = matches!(error, Error::Unavailable(_) | Error::Overloaded);
                Some(Vec::from_iter((!is_outage).then_some(Err(error))))
            }
        }
    }
}
