//! A subscriber outside a group, which reads every log from where it began.

use std::mem;

use futures_util::future::try_join_all;

use super::log::{self, Batch, Fields, Position};
use crate::{
    protocol::{Error, Key},
    store::redis::{commands::Commands, transport::Effect},
    telemetry::events_lost,
};

/// The most events to read at once. A listener gets no more turns than each writer does, so a page
/// must hold what all of them add meanwhile.
const PAGE: usize = 4096;
/// About how much to read at once. A page of large values could otherwise outlast every time-out.
const PAGE_BYTES: usize = 1 << 20;

pub(super) struct Listener {
    prefix: Key,
    /// The last event read from each bucket.
    cursors: Vec<Position>,
    /// The bucket that was read last, so that the buckets take turns.
    last: usize,
    /// How many events to read next, going by the size of the last ones.
    page: usize,
}

impl Listener {
    pub(super) async fn start(commands: &Commands, prefix: Key) -> Result<Self, Error> {
        let heads = (0..commands.layout.buckets()).map(|bucket| log::head(commands, bucket));
        Ok(Self { prefix, cursors: try_join_all(heads).await?, last: 0, page: 1 })
    }

    /// `None` if there is nothing to do until a log grows.
    pub(super) async fn next(
        &mut self,
        commands: &Commands,
        heads: &[Position],
    ) -> Result<Option<Batch>, Error> {
        let grown = log::in_turn(self.last, heads.len()).find(|&it| heads[it] != self.cursors[it]);
        let Some(bucket) = grown else { return Ok(None) };
        self.last = bucket;
        if heads[bucket] > self.cursors[bucket] {
            return self.read(commands, bucket, heads[bucket]).await.map(Some);
        }
        // Either the poller is behind this reader, or the server has lost the end of its log.
        let head = log::head(commands, bucket).await?;
        if head >= self.cursors[bucket] {
            return Ok(None);
        }
        self.cursors[bucket] = head;
        Ok(Some(vec![Err(events_lost(None))]))
    }

    async fn read(
        &mut self,
        commands: &Commands,
        bucket: usize,
        head: Position,
    ) -> Result<Batch, Error> {
        let (cursor, count) = (self.cursors[bucket], mem::replace(&mut self.page, 1));
        let log = commands.layout.own_key(bucket, "log", b"");
        let range = ("XRANGE", log, format!("({cursor}"), head.to_string(), "COUNT", count);
        let mut page: Vec<(Position, Fields)> =
            commands.router.query(bucket, range, Effect::Repeatable).await?;
        let largest = page.iter().map(|(_, fields)| log::size(fields)).max().unwrap_or(0);
        let fitting = (PAGE_BYTES / largest.max(1)).clamp(1, PAGE);
        page.truncate(fitting);

        let end = page.last().map_or(head, |(last, _)| *last);
        let missing = end.1.checked_sub(cursor.1 + page.len() as u64);
        page.retain(|(_, fields)| {
            fields.get("key").is_none_or(|key| key.starts_with(&self.prefix))
        });
        let events = log::with_values(commands, bucket, page).await?;
        (self.cursors[bucket], self.page) = (end, fitting.min(8 * count));
        let lost = (missing != Some(0)).then(|| Err(events_lost(missing)));
        Ok(lost.into_iter().chain(events).collect())
    }
}
