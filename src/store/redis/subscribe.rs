//! Reading the logs on the server: all of them, or a share of them as the member of a group.

use std::{
    collections::HashMap,
    fmt, mem,
    sync::{Arc, Weak},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::try_join_all, stream};
use redis::FromRedisValue;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use super::{
    Server,
    failure::Effect,
    script::{self, Invocation},
};
use crate::{
    protocol::{Ack, Error, Expirations, Expired, Key, Lapse, Subscription, Timestamp},
    telemetry::events_lost,
};

/// The most events to read at once.
const PAGE: usize = 128;
/// About how much to read at once. A page of large values could otherwise outlast every time-out.
const PAGE_BYTES: usize = 1 << 20;
/// How often a member looks for leases that have ended, and how long a reader rests after an error.
const PAUSE: Duration = Duration::from_millis(100);

/// The id of an event in a log: when it was logged, and how many there have been.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct Position(u64, u64);

impl FromRedisValue for Position {
    fn from_redis_value(id: redis::Value) -> Result<Self, redis::ParsingError> {
        let id = String::from_redis_value(id)?;
        let parts = id
            .split_once('-')
            .and_then(|(at, count)| Some(Self(at.parse().ok()?, count.parse().ok()?)));
        Ok(parts.ok_or("not a stream id")?)
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

pub(super) type Fields = HashMap<String, Bytes>;
type Batch = Vec<Result<Expired, Error>>;

pub(super) fn event(mut fields: Fields, ack: Option<Ack>) -> Result<Expired, Error> {
    let mut text = |name: &str| String::from_utf8(fields.remove(name)?.into()).ok();
    let (id, deadline) = (text("id"), text("deadline").and_then(|millis| millis.parse().ok()));
    let (Some(id), Some(deadline), Some(key)) = (id, deadline, fields.remove("key")) else {
        return Err(Error::damaged("an event in the log"));
    };
    let lapse = Lapse {
        key: key.into(),
        deadline: Timestamp::from_millis(deadline),
        value: fields.remove("value"),
    };
    Ok(Expired { lapse, id, ack })
}

/// What a reader knows of one bucket's log.
#[derive(Clone, Copy)]
struct Cursor {
    /// The last event read. For a member, the head when it last found nothing.
    position: Position,
    /// When to look again even if the log has not grown.
    revisit: Option<Instant>,
}

struct Reader {
    server: Weak<Server>,
    heads: watch::Receiver<Vec<Position>>,
    subscription: Subscription,
    cursors: Vec<Cursor>,
    /// The buckets take turns.
    last: usize,
    /// How many events to read next, going by the size of the last ones.
    page: usize,
}

impl Server {
    pub(super) async fn subscribe(
        self: &Arc<Self>,
        subscription: Subscription,
    ) -> Result<Expirations, Error> {
        let heads = self.claims.heads.subscribe();
        if !subscription.allowed || heads.borrow().is_empty() {
            return Err(Error::EventsOff);
        }
        let group = subscription.group_key();
        let cursors = try_join_all((0..self.layout.buckets()).map(async |bucket| match &group {
            None => Ok(Cursor { position: self.head(bucket).await?, revisit: None }),
            Some(group) => {
                self.run::<()>(self.lease(bucket, group)).await?;
                Ok::<_, Error>(Cursor {
                    position: Position::default(),
                    revisit: Some(Instant::now()),
                })
            }
        }))
        .await?;
        self.claims.subscribed.send_replace(true);
        let reader =
            Reader { server: Arc::downgrade(self), heads, subscription, cursors, last: 0, page: 1 };
        let batches = stream::unfold(reader, |mut reader| async {
            Some((stream::iter(reader.next().await?), reader))
        });
        Ok(Expirations::new(batches.flatten()))
    }

    async fn head(&self, bucket: usize) -> Result<Position, Error> {
        let read = ("HGET", self.layout.own_key(bucket, "settings", b""), "head");
        let head: Option<_> = self.link.query(bucket, read, Effect::Repeatable).await?;
        Ok(head.unwrap_or_default())
    }

    fn lease(&self, bucket: usize, group: &Key) -> Invocation {
        let keys = ["log", "settings"].map(|kind| self.layout.own_key(bucket, kind, b""));
        Invocation::new(&script::LEASE, bucket, 2).arg(&keys[..]).arg(group.as_bytes())
    }

    fn ack(self: &Arc<Self>, bucket: usize, group: &Key, position: Position) -> Ack {
        let (server, group) = (Arc::downgrade(self), group.clone());
        Arc::new(move || {
            let (server, group) = (server.upgrade(), group.clone());
            async move {
                let server = server.ok_or(Error::Closed)?;
                let log = server.layout.own_key(bucket, "log", b"");
                let ack = ("XACK", log, group.as_bytes(), position.to_string());
                server.link.query(bucket, ack, Effect::Repeatable).await
            }
            .boxed()
        })
    }
}

impl Reader {
    async fn next(&mut self) -> Option<Batch> {
        let (bucket, head) = self.next_bucket().await?;
        let server = self.server.upgrade()?;
        let batch = match self.subscription.group_key() {
            None => self.read(&server, bucket, head).await,
            Some(group) => self.lease(&server, bucket, head, &group).await,
        };
        drop(server);
        match batch {
            Ok(batch) => Some(batch),
            Err(Error::Closed) => None,
            Err(error) => {
                sleep(PAUSE).await;
                // The log waits through an outage, so there is nothing to tell.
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
            if let Ok(Err(_)) = timeout(PAUSE, self.heads.changed()).await {
                return None;
            }
        }
    }

    async fn read(
        &mut self,
        server: &Server,
        bucket: usize,
        head: Position,
    ) -> Result<Batch, Error> {
        let cursor = &mut self.cursors[bucket].position;
        if head < *cursor {
            // Either the poller is behind this reader, or the server has lost the end of its log.
            let head = server.head(bucket).await?;
            if head >= *cursor {
                let _ = timeout(PAUSE, self.heads.changed()).await;
                return Ok(Vec::new());
            }
            *cursor = head;
            return Ok(vec![Err(events_lost(None))]);
        }
        let (log, count) =
            (server.layout.own_key(bucket, "log", b""), mem::replace(&mut self.page, 1));
        let range = ("XRANGE", log, format!("({cursor}"), head.to_string(), "COUNT", count);
        let page: Vec<(Position, Fields)> =
            server.link.query(bucket, range, Effect::Repeatable).await?;
        let largest =
            page.iter().filter_map(|(_, fields)| fields.get("value")).map(Bytes::len).max();
        self.page = (PAGE_BYTES / largest.unwrap_or(0).max(1)).clamp(1, PAGE);
        let before_first = page.first().map_or(head.1, |(first, _)| first.1.saturating_sub(1));
        let lost = (before_first != cursor.1)
            .then(|| Err(events_lost(before_first.checked_sub(cursor.1))));
        *cursor = page.last().map_or(head, |(last, _)| *last);
        let events = page.into_iter().map(|(_, fields)| event(fields, None));
        let wanted = events.filter(|event| {
            !event.as_ref().is_ok_and(|event| !event.key().starts_with(&self.subscription.prefix))
        });
        Ok(lost.into_iter().chain(wanted).collect())
    }

    /// Takes one event at a time, so that no lease runs out while its event waits in a buffer.
    async fn lease(
        &mut self,
        server: &Arc<Server>,
        bucket: usize,
        head: Position,
        group: &Key,
    ) -> Result<Batch, Error> {
        let call = server.lease(bucket, group).arg(self.subscription.lease_millis());
        let call = call.arg(self.subscription.prefix.as_bytes());
        let (lost, again, leased): (i64, u8, Option<(Position, Fields)>) = server.run(call).await?;
        let revisit =
            (again > 0).then(|| Instant::now() + if again == 1 { PAUSE } else { Duration::ZERO });
        self.cursors[bucket] = Cursor { position: head, revisit };
        let lost = (lost != 0).then(|| Err(events_lost(lost.try_into().ok())));
        let leased = leased
            .map(|(position, fields)| event(fields, Some(server.ack(bucket, group, position))));
        Ok(lost.into_iter().chain(leased).collect())
    }
}
