//! Writes by script: to one key, or to several in one step.

use std::sync::Arc;

use super::{
    executor::Commands,
    expiry_args::ExpiryArgs,
    move_ticket::Ticket,
    reply::Status,
    script::{self, Invocation},
    write_args::{Action, Write},
};
use crate::protocol::{
    Count, Error, Extensions, Guard, Key, Lifespan, Op, Remaining, Request, Timestamp, Value,
};

impl Commands {
    /// Makes all `writes` or none. With a `ticket`, only while that is pending, and it is then done.
    pub(super) async fn write(
        &self,
        keys: &[&Key],
        writes: &[Write],
        ticket: Option<&Ticket>,
    ) -> Result<bool, Error> {
        let stores_value = writes.iter().any(Write::stores_value);
        let script = if stores_value { &script::WRITE } else { &script::WRITE_NO_VALUE };
        let ticket = ticket.map(|ticket| ticket.key(self)).unwrap_or_default();
        let args = |call: Invocation| {
            writes.iter().fold(call.arg(&ticket[..]), |call, write| write.add_to(call))
        };
        Ok(self.on_keys(script, keys, args).await?.status == Status::Yes)
    }

    /// How to store `value` under `key`. A stream is uploaded first, unless it has been.
    pub(super) async fn storing(
        self: &Arc<Self>,
        key: &Key,
        value: Value,
    ) -> Result<Action, Error> {
        match value.is_stream() {
            true => self.upload_for(key, value).await.map(Action::Commit),
            false => value.into_bytes().map(Action::Set),
        }
    }

    pub(super) async fn set_by_script(
        self: &Arc<Self>,
        key: &Key,
        value: Value,
        guard: &Guard,
        extensions: &Extensions,
    ) -> Result<bool, Error> {
        let action = self.storing(key, value).await?;
        self.write(&[key], &[requested(guard, action, extensions)?], None).await
    }

    pub(crate) async fn expire(
        &self,
        key: &Key,
        guard: &Guard,
        extensions: &Extensions,
    ) -> Result<bool, Error> {
        self.write(&[key], &[requested(guard, Action::Expire, extensions)?], None).await
    }

    pub(crate) async fn atomic(self: &Arc<Self>, calls: Vec<Request>) -> Result<bool, Error> {
        let keys = Vec::from_iter(calls.iter().filter_map(|call| call.op.key().cloned()));
        let keys = Vec::from_iter(&keys);
        if keys.is_empty() {
            return Ok(true);
        }
        self.layout.check_one_bucket(&keys)?;
        let mut writes = Vec::<Write>::with_capacity(calls.len());
        for Request { op, extensions } in calls {
            let write = match op {
                Op::Set { key, value, guard } => {
                    let mut action = self.storing(&key, value.clone()).await?;
                    // A commit takes its upload away, so a second key needs a copy.
                    if writes.iter().any(|earlier| same_upload(&earlier.action, &action)) {
                        let copy = self.upload(&key, value.into_stream()).await?;
                        action = Action::Commit(Arc::new(copy));
                    }
                    requested(&guard, action, &extensions)?
                }
                Op::Expire { guard, .. } => requested(&guard, Action::Expire, &extensions)?,
                Op::Delete { guard, .. } => Write::delete(&guard)?,
                other => {
                    return Err(Error::invalid_call(format!("`{}` in an `atomic`", other.name())));
                }
            };
            writes.push(write);
        }
        self.write(&keys, &writes, None).await
    }

    pub(crate) async fn increment(
        &self,
        key: &Key,
        by: i64,
        extensions: &Extensions,
    ) -> Result<Count, Error> {
        let expiry = ExpiryArgs::of(extensions)?;
        if let Some(Some(("PX", ttl_millis))) = expiry.native()
            && self.fast_paths.makes_no_event(key)
        {
            let call = self.invocation(&script::COUNT, self.layout.bucket(key), &[key], 0);
            let counted: Option<(i64, u64, i64)> = self.run(call.arg((by, ttl_millis))).await?;
            if let Some((sum, now, deadline)) = counted {
                let deadline =
                    u64::try_from(deadline).map_or(Timestamp::NEVER, Timestamp::from_millis);
                let now = Timestamp::from_millis(now);
                return Ok(Count::new(sum, Remaining::new(Lifespan::until(deadline), now)));
            }
        }
        let reply = self.on_keys(&script::INCREMENT, &[key], |call| call.arg((by, expiry))).await?;
        match (reply.status, reply.value) {
            (Status::Overflow, _) => Err(Error::Overflow),
            (_, None) => Err(Error::NotAnInteger),
            (_, Some(sum)) => Ok(Count::new(Count::add(Some(&sum), 0)?, reply.remaining)),
        }
    }
}

/// A write with the expiry and the labels of its request.
fn requested(guard: &Guard, action: Action, extensions: &Extensions) -> Result<Write, Error> {
    let mut write = Write::new(guard, action, ExpiryArgs::of(extensions)?)?;
    write.labels = extensions.labels().cloned().unwrap_or_default();
    write.keeps_labels = extensions.keeps_labels();
    Ok(write)
}

fn same_upload(one: &Action, other: &Action) -> bool {
    matches!((one, other), (Action::Commit(one), Action::Commit(other)) if Arc::ptr_eq(one, other))
}
