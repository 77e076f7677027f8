//! The event log in the database.

mod archive;
mod changes;
mod record;

#[cfg(any(test, fuzzing))]
pub(super) use self::record::EventRecord;
pub(super) use self::{
    archive::open,
    changes::{LogChange, append},
};
