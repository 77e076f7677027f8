//! Runs a script on entries. If an envelope or a move is in the way, it resolves that and runs the
//! script again.

use std::{mem, ops::Range, time::Duration};

use bytes::Bytes;

use super::{
    executor::Commands,
    expiry_args::ExpiryArgs,
    move_ticket::{Ticket, TicketState},
    reply::{Reply, Status},
    script::{self, Invocation, Script},
    write_args::Write,
};
use crate::{
    protocol::{Error, Guard, Key, Lifespan, Value},
    sync::portable_sleep,
};

/// How long a write lets a move of its key go on before it cancels that. It is random, so that two
/// opposite moves do not keep cancelling each other.
const MOVE_GRACE_MILLIS: Range<u64> = 2..30;

impl Commands {
    /// Runs a script on `keys`, which are of one bucket.
    ///
    /// If one holds an envelope, as `@unikvs/ttl` stores them, it is first made a native value. If
    /// a key is being moved to another slot, that move is first completed or cancelled.
    pub(super) async fn on_keys(
        &self,
        script: &'static Script,
        keys: &[&Key],
        args: impl Fn(Invocation) -> Invocation,
    ) -> Result<Reply, Error> {
        let bucket = self.layout.bucket(keys[0]);
        let (mut not_envelopes, mut awaited_move) = (0, None);
        loop {
            let asked = self.fast_paths.now();
            let call = args(self.invocation(script, bucket, keys, not_envelopes));
            let mut reply: Reply = self.run(call).await?;
            let (number, key) = (reply.number, keys.get(reply.number.wrapping_sub(1)).copied());
            let key = || key.ok_or_else(|| Error::store("a reply of Redis names no key"));
            if reply.status == Status::MaybeEnvelope {
                match reply.value.filter(Value::is_envelope) {
                    Some(stored) => self.convert(bucket, key()?, stored).await?,
                    None => not_envelopes = number,
                }
                continue;
            }
            self.fast_paths.note_tracked(mem::take(&mut reply.tracked), asked);
            let Some(mark) = reply.mark.take() else { return Ok(reply) };
            let ticket = Ticket::from_mark(self, &mark)?;
            if reply.status != Status::Moving {
                // A read leaves a pending move alone: until it is done, the source has the value.
                if Box::pin(ticket.state(self)).await? == TicketState::Pending {
                    return Ok(reply);
                }
            } else if awaited_move.as_ref() != Some(&mark) {
                awaited_move = Some(mark);
                portable_sleep(Duration::from_millis(fastrand::u64(MOVE_GRACE_MILLIS))).await;
                continue;
            }
            Box::pin(ticket.resolve(self, key()?)).await?;
        }
    }

    /// Makes an envelope a native value, if `key` still holds it.
    async fn convert(&self, bucket: usize, key: &Key, stored: Bytes) -> Result<(), Error> {
        let (payload, attributes) = Value::from(stored.clone()).open();
        let lifespan = attributes.map_or(Lifespan::FOREVER, |attributes| attributes.lifespan);
        let expiry = ExpiryArgs::exactly(lifespan).or_sooner();
        let write = Write::set(&Guard::equals(stored), payload.into_bytes()?, expiry)?;
        self.run(write.add_to(self.invocation(&script::CONVERT, bucket, &[key], 1).arg(""))).await
    }
}
