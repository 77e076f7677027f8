//! Which events leave the log, and when.

use super::log::{EventLog, groups_in, unexpected_reply};
use crate::{
    protocol::{Error, LogOp, LogReply, LogSettings, LogSize, Timestamp, Trim},
    telemetry::BacklogGauges,
};

/// How long a log in memory keeps an event that nobody needs. It is short, since an expired value
/// should leave memory.
const MEMORY_LINGER_MILLIS: u64 = 500;
const UNLIMITED: LogSize = LogSize { events: u64::MAX, bytes: u64::MAX };

/// Trims a log, about once a second, and notes the backlogs of its groups.
#[derive(Default)]
pub(crate) struct Trimmer {
    /// By how many bytes the needed events were over the bound after the last trim.
    last_excess: u64,
    gauges: BacklogGauges,
}

impl Trimmer {
    pub(crate) async fn trim(&mut self, log: &EventLog) -> Result<(), Error> {
        let status = log.status().await?;
        self.gauges.set(groups_in(&status));
        let Some(settings) = status.settings.filter(|_| status.size.events > 0) else {
            return Ok(());
        };
        let (now, mut size) = (status.now.unwrap_or_else(|| log.clock.now()), status.size);
        let linger =
            if log.is_in_memory() { MEMORY_LINGER_MILLIS } else { LogSettings::LINGER_MILLIS };
        let any = Trim {
            below: u64::MAX,
            logged_before: Timestamp::NEVER,
            spare_needed: false,
            limit: UNLIMITED,
        };
        let unneeded = Self::unneeded(log);
        size -= drop_events(log, Trim { logged_before: now.minus(linger), ..unneeded }).await?;
        let too_old = now.minus(settings.retention_millis);
        size -= drop_events(log, Trim { logged_before: too_old, ..any }).await?;

        for trim in [unneeded, any] {
            let events = size.events.saturating_sub(settings.capacity);
            size -=
                drop_events(log, Trim { limit: LogSize { events, ..UNLIMITED }, ..trim }).await?;
        }
        let excess = |size: LogSize| size.bytes.saturating_sub(settings.capacity_bytes);
        let limit = |size| LogSize { bytes: excess(size), ..UNLIMITED };
        size -= drop_events(log, Trim { limit: limit(size), ..unneeded }).await?;
        // Many large values can expire at once. Readers that are working them off lose nothing.
        if (1..=excess(size)).contains(&self.last_excess) {
            size -= drop_events(log, Trim { limit: limit(size), ..any }).await?;
        }
        self.last_excess = excess(size);
        Ok(())
    }

    /// Drops every event that nobody needs, to make room in a store that is full.
    pub(crate) async fn drop_unneeded(log: &EventLog) -> Result<(), Error> {
        drop_events(log, Self::unneeded(log)).await.map(drop)
    }

    fn unneeded(log: &EventLog) -> Trim {
        let slowest_listener = log.cursors.lock().iter().map(|(_, &cursor)| cursor).min();
        Trim {
            below: slowest_listener.unwrap_or(u64::MAX),
            logged_before: Timestamp::NEVER,
            spare_needed: true,
            limit: UNLIMITED,
        }
    }
}

/// Repeats `trim` until its limit is reached or nothing is left for it, and gives what was dropped.
async fn drop_events(log: &EventLog, trim: Trim) -> Result<LogSize, Error> {
    let mut total = LogSize::default();
    while !total.reaches(trim.limit) {
        let mut limit = trim.limit;
        limit -= total;
        match log.call(LogOp::Trim(Trim { limit, ..trim })).await? {
            LogReply::Trimmed(LogSize { events: 0, .. }) => break,
            LogReply::Trimmed(dropped) => total += dropped,
            _ => return Err(unexpected_reply()),
        }
    }
    Ok(total)
}
