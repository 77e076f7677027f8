//! Keeps the prefixes on an indexed store from overwriting each other's event settings.
//!
//! The store has one log with one set of settings, and every service trims the log by those.

use std::sync::Arc;

use parking_lot::Mutex;

use super::inner::Inner;
use crate::protocol::{
    Error, Extensions, Key, LogOp, LogReply, LogSettings, LogStatus, Op, Request, Response, Store,
};

#[derive(Clone, Debug)]
pub(super) struct SharedLog {
    prefix: Key,
    /// What this prefix has last asked for.
    wanted: Arc<Mutex<Option<LogSettings>>>,
}

impl SharedLog {
    pub(super) fn new(prefix: Key) -> Self {
        Self { prefix, wanted: Arc::default() }
    }

    /// Sends `op`, whose keys have the prefix already.
    pub(super) async fn call<S: Store>(
        &self,
        inner: &mut Inner<S>,
        op: LogOp,
        extensions: Extensions,
    ) -> Result<Response, Error> {
        let request = |op| Request { op: Op::Log(Box::new(op)), extensions: extensions.clone() };
        if let LogOp::Configure(wanted) = op {
            let stored = status_of(inner.call(request(LogOp::Status)).await?)?.settings;
            let merged = self.merge(wanted.clone(), stored);
            let answer = inner.call(request(LogOp::Configure(merged))).await?;
            *self.wanted.lock() = Some(wanted);
            return Ok(answer);
        }
        if !matches!(op, LogOp::Status) {
            return inner.call(request(op)).await;
        }
        let mut status = status_of(inner.call(request(op)).await?)?;
        // Two prefixes that start at once may each merge without the other. The loser finds out here.
        let wanted = self.wanted.lock().clone().filter(|wanted| self.is_named_in(wanted));
        if let Some(wanted) = wanted
            && !status.settings.as_ref().is_some_and(|stored| self.is_named_in(stored))
        {
            let merged = self.merge(wanted, status.settings.take());
            inner.call(request(LogOp::Configure(merged.clone()))).await?;
            status.settings = Some(merged);
        }
        Ok(LogReply::Status(status).into())
    }

    fn is_named_in(&self, settings: &LogSettings) -> bool {
        let is_ours = |covered: &Vec<u8>| covered.starts_with(&self.prefix);
        settings.only.as_ref().is_none_or(|only| only.iter().any(is_ours))
    }

    /// `ours`, widened so that the other prefixes in `stored` lose nothing.
    fn merge(&self, mut ours: LogSettings, stored: Option<LogSettings>) -> LogSettings {
        let Some(mut others) = stored else { return ours };
        if let Some(only) = &mut others.only {
            only.retain(|covered| !covered.starts_with(&self.prefix));
            if only.is_empty() {
                return ours;
            }
        }
        ours.only = ours.only.zip(others.only).map(|(ours, others)| [others, ours].concat());
        ours.shadow_copies |= others.shadow_copies;
        ours.retention_millis = ours.retention_millis.max(others.retention_millis);
        ours.capacity = ours.capacity.max(others.capacity);
        ours.capacity_bytes = ours.capacity_bytes.max(others.capacity_bytes);
        ours
    }
}

fn status_of(answer: Response) -> Result<LogStatus, Error> {
    match answer {
        Response::Log(reply) => match *reply {
            LogReply::Status(status) => Ok(status),
            other => Err(Response::from(other).unexpected()),
        },
        other => Err(other.unexpected()),
    }
}
