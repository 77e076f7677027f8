//! The event log of a store in this process: subscribers, groups and trimming.
//!
//! The events themselves are in an [`Archive`]: in memory for a plain store, and in the database
//! for `Disk`. Redis has a log of its own, on the server.

mod archive;
mod group;
mod listener;
mod log;
mod member;
mod memory;
mod subscribe;

#[cfg(feature = "disk")]
pub(crate) use self::{
    archive::{Archive, Logged, Trim},
    group::Group,
    log::Head,
};
pub(crate) use self::{log::EventLog, memory::MemoryArchive};
