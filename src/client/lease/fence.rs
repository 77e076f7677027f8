//! Fences, from one counter for all the leases of a store.

use crate::{
    client::Kv,
    protocol::{Count, Error, Expiry, Key, RESERVED_PREFIX},
};

/// The counter is kept near the time in microseconds, so that it never starts over if the store loses
/// it, or loses its last writes in a failover.
const PER_MILLI: i64 = 1000;
/// The counter is moved up to the clock only when it is this far behind, since the move takes two
/// more calls.
const MAX_LAG_MILLIS: i64 = 1000;

/// Gives the next fence. Call it while the lease is held, so that each later holder gets a greater
/// number.
pub(super) async fn next(kv: &Kv) -> Result<u64, Error> {
    let key = Key::joined(RESERVED_PREFIX, b"fence");
    let count = kv.increment(&key, 1).ttl(Expiry::Never).await?;
    let now = count.remaining().seen_at().as_millis() as i64;
    if count.value() > (now - MAX_LAG_MILLIS).max(0) * PER_MILLI {
        return Ok(count.value().unsigned_abs());
    }
    let move_up = kv.update_entry(key, |old| {
        let fence = Count::add(old.as_ref().map(|(text, _)| &text[..]), 1)?.max(now * PER_MILLI);
        Ok((fence.to_string().into(), Some(Expiry::Never), fence.unsigned_abs()))
    });
    move_up.await
}
