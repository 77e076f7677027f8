//! Calls to the event log of an indexed store. Each repeats its operation where a store may stop early.

use super::{
    Checked,
    bare::{Bare, put, unchanged},
    rig::ticks,
};
use crate::{
    Error, Response,
    protocol::{
        LeaseRequest, Leased, LogOp, LogReply, LogSize, LogStatus, Logged, NewEvent, Op, Timestamp,
        Trim,
    },
};

pub(super) const UNLIMITED: LogSize = LogSize { events: u64::MAX, bytes: u64::MAX };
pub(super) const EVERYTHING: Trim = Trim {
    below: u64::MAX,
    logged_before: Timestamp::NEVER,
    spare_needed: false,
    limit: UNLIMITED,
};
/// In ticks.
pub(super) const LEASE: u32 = 8;

fn unexpected_reply(reply: LogReply) -> Error {
    Response::from(reply).unexpected()
}

impl Bare {
    pub(super) async fn log(&self, op: LogOp) -> Result<LogReply, Error> {
        match self.call(Op::Log(Box::new(op))).await? {
            Response::Log(reply) => Ok(*reply),
            other => Err(other.unexpected()),
        }
    }

    pub(super) async fn done(&self, op: LogOp) -> Checked {
        match self.log(op).await? {
            LogReply::Done => Ok(()),
            other => Err(unexpected_reply(other)),
        }
    }

    pub(super) async fn status(&self) -> Result<LogStatus, Error> {
        match self.log(LogOp::Status).await? {
            LogReply::Status(status) => Ok(status),
            other => Err(unexpected_reply(other)),
        }
    }

    /// Logs an event for each key, in a commit that is made for the time `now`.
    pub(super) async fn append(&self, keys: &[&str], now: Timestamp) -> Checked {
        let deadline = self.at(-1000);
        let puts = Vec::from_iter(keys.iter().map(|key| put(key, "x", deadline)));
        self.store(&puts).await?;
        let taken = self.commit(|commit| {
            commit.now = now;
            for put in &puts {
                commit.checks.push(unchanged(put));
                commit.events.push(NewEvent { key: put.key.clone(), deadline, with_value: true });
                commit.deletes.push(put.key.clone());
            }
        });
        assert!(taken.await?);
        Ok(())
    }

    /// Reads to the end of the log. Gives the pages that have events, and how many were lost.
    pub(super) async fn pages(
        &self,
        mut from: u64,
        prefix: &str,
        limit: LogSize,
    ) -> Result<(Vec<Vec<Logged>>, u64), Error> {
        let (end, mut pages, mut lost) = (self.status().await?.next, Vec::new(), 0);
        while from < end {
            let page = match self.log(LogOp::Read { from, prefix: prefix.into(), limit }).await? {
                LogReply::Page(page) => page,
                other => return Err(unexpected_reply(other)),
            };
            assert!(
                from < page.next && page.next <= end,
                "a read from {from} ends at {}",
                page.next
            );
            (from, lost) = (page.next, lost + page.lost);
            pages.extend(Some(page.events).filter(|events| !events.is_empty()));
        }
        Ok((pages, lost))
    }

    /// The numbers of the events that the log holds.
    pub(super) async fn numbers(&self) -> Result<Vec<u64>, Error> {
        let (pages, _) = self.pages(0, "", UNLIMITED).await?;
        Ok(pages.iter().flatten().map(|event| event.number).collect())
    }

    pub(super) fn lease_request(&self, group: &str, prefix: &str, repeat: bool) -> LogOp {
        LogOp::Lease(LeaseRequest {
            group: group.into(),
            prefix: prefix.into(),
            repeat,
            // A store with a clock of its own must ignore the time that it is given.
            now: if self.own_clock { Timestamp::EPOCH } else { self.at(0) },
            lease_millis: ticks(LEASE).as_millis() as u64,
        })
    }

    /// Gives the number and the attempt of the event that was leased, and how many were lost.
    pub(super) async fn lease(
        &self,
        group: &str,
        prefix: &str,
        repeat: bool,
    ) -> Result<(Option<(u64, u32)>, u64), Error> {
        let mut all_lost = 0;
        for _ in 0..100 {
            let Leased { event, lost, more } =
                match self.log(self.lease_request(group, prefix, repeat)).await? {
                    LogReply::Leased(leased) => leased,
                    other => return Err(unexpected_reply(other)),
                };
            all_lost += lost;
            if event.is_some() || !more {
                return Ok((event.map(|(event, attempt)| (event.number, attempt)), all_lost));
            }
        }
        panic!("the store keeps saying that there is more");
    }

    /// Gives how many events were dropped.
    pub(super) async fn trim(&self, mut trim: Trim) -> Result<u64, Error> {
        let mut total = 0;
        while !LogSize::default().reaches(trim.limit) {
            match self.log(LogOp::Trim(trim)).await? {
                LogReply::Trimmed(LogSize { events: 0, .. }) => break,
                LogReply::Trimmed(dropped) => {
                    total += dropped.events;
                    trim.limit -= dropped;
                }
                other => return Err(unexpected_reply(other)),
            }
            assert!(total < 100, "the store keeps saying that it has dropped events");
        }
        Ok(total)
    }
}
