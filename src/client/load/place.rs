//! Finds out whether the store is shared, and so where a `Kv` keeps its records.

use super::record::Place;
use crate::{
    client::Kv,
    protocol::{Error, Key, Op, RESERVED_PREFIX, Response},
};

impl Kv {
    /// Whether other instances use the store too. Until the store has answered, it counts as
    /// shared.
    pub(super) fn is_shared(&self) -> bool {
        self.records().may_be_shared()
    }

    /// Where the records are, if this `Kv` uses any. The store is asked once whether it is shared.
    pub(in crate::client) async fn record_place(&self) -> Result<Option<&Place>, Error> {
        let records = self.records();
        if !self.capabilities().await?.enforces_expiry() {
            records.place.get_or_init(|| Place { is_shared: false, prefix: Key::default() });
            return Ok(None);
        }
        if records.place.get().is_none() {
            let watch = Op::Watch { prefix: Key::default() };
            let is_shared = match self.send_internal(watch.into()).await {
                Err(Error::Unsupported { .. }) => false,
                answer => matches!(answer?, Response::Changes(_)),
            };
            // On a store that is not shared, only this `Kv` knows that a delete must end a record.
            // So no other `Kv` may read the record, also after a restart.
            let name =
                if is_shared { "load/".into() } else { format!("load-{:x}/", fastrand::u64(..)) };
            let prefix = Key::joined(RESERVED_PREFIX, name.as_bytes());
            records.place.get_or_init(|| Place { is_shared, prefix });
        }
        Ok(records.place.get().filter(|place| place.is_shared || records.keeps_stale()))
    }
}
