//! The member of a group. It takes one event at a time, so that no lease runs out in a buffer.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use futures_util::future::try_join_all;
use tokio::time::Instant;

use super::{
    log::{self, Batch, Fields, Position},
    periods::Periods,
};
use crate::{
    protocol::{Error, Key, LeaseRequest, Subscription, Timestamp},
    store::{
        event_log::RepeatPacing,
        redis::commands::{
            Commands,
            script::{self, Invocation},
        },
    },
    telemetry::events_lost,
};

/// What `lease.lua` gives: how many events were lost (-1 if that is not known), whether new events
/// wait, the milliseconds until a lease lapses, and the event with its attempt.
type Lease = (i64, bool, Option<u64>, Option<(Position, Fields)>, u32);

/// What a member knows of one bucket's log.
#[derive(Clone, Copy)]
struct Outlook {
    /// The head when the group last had no new event waiting.
    caught_up_with: Option<Position>,
    /// When the first lease lapses. Another member can add an earlier one only for a new event.
    next_repeat: Option<Instant>,
}

pub(super) struct Member {
    group: Key,
    prefix: Key,
    /// The length of the lease for each attempt.
    holds: Vec<u64>,
    outlooks: Vec<Outlook>,
    /// The buckets that were last asked for a new event and for a repeat, so that they take turns.
    last: [usize; 2],
    pacing: RepeatPacing,
    periods: Periods,
}

impl Member {
    /// Makes `group` if it is new.
    pub(super) async fn join(
        commands: &Commands,
        group: Key,
        subscription: &Subscription,
        periods: Periods,
    ) -> Result<Self, Error> {
        let buckets = commands.layout.buckets();
        try_join_all(
            (0..buckets).map(|bucket| commands.run::<()>(lease(commands, bucket, &group))),
        )
        .await?;
        let (prefix, lease_millis) = (subscription.prefix.clone(), subscription.lease_millis());
        let request =
            LeaseRequest { group, prefix, repeat: false, now: Timestamp::NEVER, lease_millis };
        let holds = (1..=LeaseRequest::LAST_DOUBLING).map(|attempt| request.hold_millis(attempt));
        Ok(Self {
            holds: holds.collect(),
            group: request.group,
            prefix: request.prefix,
            outlooks: vec![Outlook { caught_up_with: None, next_repeat: None }; buckets],
            last: [0; 2],
            pacing: RepeatPacing::default(),
            periods,
        })
    }

    /// `None` if there is nothing to do for now.
    pub(super) async fn next(
        &mut self,
        commands: &Arc<Commands>,
        heads: &[Position],
    ) -> Result<Option<Batch>, Error> {
        let Some((bucket, repeat)) = self.choose(heads) else { return Ok(None) };
        self.last[usize::from(repeat)] = bucket;
        let call = lease(commands, bucket, &self.group);
        let call = call.arg((repeat, self.prefix.as_bytes(), &self.holds[..]));
        let (lost, has_new, lapses_in, leased, attempt): Lease = commands.run(call).await?;
        self.outlooks[bucket] = Outlook {
            caught_up_with: (!has_new).then_some(heads[bucket]),
            next_repeat: lapses_in
                .map(|it| Instant::now() + Duration::from_millis(it).min(self.periods.routine())),
        };
        let mut batch = Vec::from_iter((lost != 0).then(|| Err(events_lost(lost.try_into().ok()))));
        let Some((position, fields)) = leased else { return Ok(Some(batch)) };
        if repeat {
            self.pacing.looked_for_repeat(true);
        }
        // An event whose value cannot be read comes again once its lease has lapsed.
        let events = log::with_values(commands, bucket, vec![(position, fields)]).await;
        for event in events.into_iter().flatten() {
            let (commands, group) = (Arc::downgrade(commands), self.group.clone());
            let ack = move || ack(commands.clone(), bucket, group.clone(), position);
            if event.is_err() {
                // A repeat could not deliver the value either. If the acknowledgement fails, the
                // loss is reported again.
                drop(ack().await);
            }
            batch.push(event.map(|event| event.leased(attempt, ack)));
        }
        Ok(Some(batch))
    }

    /// The bucket to ask next, and whether for a repeat.
    fn choose(&mut self, heads: &[Position]) -> Option<(usize, bool)> {
        let (repeat_first, now) = (self.pacing.repeat_goes_first(), Instant::now());
        [repeat_first, !repeat_first].into_iter().find_map(|repeat| {
            let may_have_one = |&bucket: &usize| match (repeat, self.outlooks[bucket]) {
                (true, outlook) => outlook.next_repeat.is_some_and(|at| at <= now),
                (false, outlook) => outlook.caught_up_with != Some(heads[bucket]),
            };
            let mut buckets = log::in_turn(self.last[usize::from(repeat)], heads.len());
            Some((buckets.find(may_have_one)?, repeat))
        })
    }
}

fn lease(commands: &Commands, bucket: usize, group: &Key) -> Invocation {
    commands.invocation(&script::LEASE, bucket, &[], 0).arg(group.as_bytes())
}

async fn ack(
    commands: Weak<Commands>,
    bucket: usize,
    group: Key,
    position: Position,
) -> Result<(), Error> {
    let commands = commands.upgrade().ok_or(Error::Closed)?;
    let call = commands.invocation(&script::ACK, bucket, &[], 0);
    commands.run(call.arg((group.as_bytes(), position.to_string()))).await
}
