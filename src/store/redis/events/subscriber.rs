//! Reading the logs on the server: all of them, or a share of them as the member of a group.

use std::{
    mem,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{Either, select, try_join_all},
    stream,
};
use tokio::{sync::watch, time::Instant};

use super::{
    claimer::Claimer,
    log::{self, Fields, Position, event},
};
use crate::{
    protocol::{Error, Expirations, Expired, Key, Subscription},
    store::redis::{commands::Commands, transport::Effect},
    sync::portable_sleep,
    telemetry::events_lost,
};

/// The most events to read at once.
const PAGE: usize = 128;
/// About how much to read at once. A page of large values could otherwise outlast every time-out.
const PAGE_BYTES: usize = 1 << 20;
/// How often a member looks for leases that have ended, and how long a reader rests after an error.
const PAUSE: Duration = Duration::from_millis(100);

type Batch = Vec<Result<Expired, Error>>;

/// What a reader knows of one bucket's log.
#[derive(Clone, Copy)]
struct Cursor {
    /// The last event read. For a member, the head when it last found nothing.
    position: Position,
    /// When to look again even if the log has not grown.
    revisit: Option<Instant>,
}

struct Reader {
    commands: Weak<Commands>,
    heads: watch::Receiver<Vec<Position>>,
    subscription: Subscription,
    cursors: Vec<Cursor>,
    /// The bucket that was read last, so that the buckets take turns.
    last: usize,
    /// How many events to read next, going by the size of the last ones.
    page: usize,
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
    let group = subscription.group_key();
    let cursors = try_join_all((0..commands.layout.buckets()).map(async |bucket| match &group {
        None => Ok(Cursor { position: log::head(commands, bucket).await?, revisit: None }),
        Some(group) => {
            commands.run::<()>(log::lease(commands, bucket, group)).await?;
            Ok::<_, Error>(Cursor { position: Position::default(), revisit: Some(Instant::now()) })
        }
    }))
    .await?;
    claimer.subscribed.send_replace(true);
    let reader = Reader {
        commands: Arc::downgrade(commands),
        heads,
        subscription,
        cursors,
        last: 0,
        page: 1,
    };
    let batches = stream::unfold(reader, |mut reader| async {
        Some((stream::iter(reader.next().await?), reader))
    });
    Ok(Expirations::new(batches.flatten()))
}

impl Reader {
    async fn next(&mut self) -> Option<Batch> {
        let (bucket, head) = self.next_bucket().await?;
        let commands = self.commands.upgrade()?;
        let batch = match self.subscription.group_key() {
            None => self.read(&commands, bucket, head).await,
            Some(group) => self.lease(&commands, bucket, head, &group).await,
        };
        drop(commands);
        match batch {
            Ok(batch) => Some(batch),
            Err(Error::Closed) => None,
            Err(error) => {
                portable_sleep(PAUSE).await;
                // The log waits through an outage, so the subscriber gets no error for one.
                Some(Vec::from_iter(
                    (!matches!(error, Error::Unavailable(_))).then_some(Err(error)),
                ))
            }
        }
    }

    /// Waits for a bucket that may have something. `None` once the store is closed.
    async fn next_bucket(&mut self) -> Option<(usize, Position)> {
        loop {
            let (heads, now, count) =
                (self.heads.borrow_and_update().clone(), Instant::now(), self.cursors.len());
            for bucket in (1..=count).map(|step| (self.last + step) % count) {
                let (head, cursor) = (*heads.get(bucket)?, self.cursors[bucket]);
                if head != cursor.position || cursor.revisit.is_some_and(|at| at <= now) {
                    self.last = bucket;
                    return Some((bucket, head));
                }
            }
            self.wait_for_poller().await?;
        }
    }

    /// Waits until a log has grown, or for [`PAUSE`]. `None` once the store is gone.
    async fn wait_for_poller(&mut self) -> Option<()> {
        // The poller's runtime may have shut down, and a waiting subscriber sends no command.
        self.commands.upgrade()?.router.supervisor.resume();
        match select(pin!(self.heads.changed()), pin!(portable_sleep(PAUSE))).await {
            Either::Left((changed, _)) => changed.ok(),
            Either::Right(_) => Some(()),
        }
    }

    async fn read(
        &mut self,
        commands: &Commands,
        bucket: usize,
        head: Position,
    ) -> Result<Batch, Error> {
        let cursor = &mut self.cursors[bucket].position;
        if head < *cursor {
            // Either the poller is behind this reader, or the server has lost the end of its log.
            let head = log::head(commands, bucket).await?;
            if head >= *cursor {
                self.wait_for_poller().await;
                return Ok(Vec::new());
            }
            *cursor = head;
            return Ok(vec![Err(events_lost(None))]);
        }
        let (log, count) =
            (commands.layout.own_key(bucket, "log", b""), mem::replace(&mut self.page, 1));
        let range = ("XRANGE", log, format!("({cursor}"), head.to_string(), "COUNT", count);
        let page: Vec<(Position, Fields)> =
            commands.router.query(bucket, range, Effect::Repeatable).await?;
        let largest =
            page.iter().filter_map(|(_, fields)| fields.get("value")).map(Bytes::len).max();
        self.page = (PAGE_BYTES / largest.unwrap_or(0).max(1)).clamp(1, PAGE);
        let before_first = page.first().map_or(head.1, |(first, _)| first.1.saturating_sub(1));
        let lost = (before_first != cursor.1)
            .then(|| Err(events_lost(before_first.checked_sub(cursor.1))));
        *cursor = page.last().map_or(head, |(last, _)| *last);
        let events = page.into_iter().map(|(_, fields)| event(fields));
        let wanted = events.filter(|event| {
            !event.as_ref().is_ok_and(|event| !event.key().starts_with(&self.subscription.prefix))
        });
        Ok(lost.into_iter().chain(wanted).collect())
    }

    /// Takes one event at a time, so that no lease runs out while its event waits in a buffer.
    async fn lease(
        &mut self,
        commands: &Arc<Commands>,
        bucket: usize,
        head: Position,
        group: &Key,
    ) -> Result<Batch, Error> {
        let call = log::lease(commands, bucket, group).arg(self.subscription.lease_millis());
        let call = call.arg(self.subscription.prefix.as_bytes());
        let (lost, again, leased): (i64, u8, Option<(Position, Fields)>) =
            commands.run(call).await?;
        let revisit =
            (again > 0).then(|| Instant::now() + if again == 1 { PAUSE } else { Duration::ZERO });
        self.cursors[bucket] = Cursor { position: head, revisit };
        let lost = (lost != 0).then(|| Err(events_lost(lost.try_into().ok())));
        let leased = leased.map(|(position, fields)| {
            event(fields).map(|event| log::leased(event, commands, bucket, group, position))
        });
        Ok(lost.into_iter().chain(leased).collect())
    }
}
