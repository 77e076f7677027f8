//! The operations on entries, as native commands and as scripts.

mod copy;
mod downloads;
mod entry_scripts;
mod executor;
mod expiry_args;
mod fast_paths;
mod get_many;
mod move_ticket;
pub(super) mod reply;
mod scan;
pub(super) mod script;
mod streams;
mod tagged;
mod tracked_keys;
mod trim;
mod values;
mod write_args;
mod writes;

pub(super) use self::{
    executor::Commands,
    fast_paths::FastPaths,
    tracked_keys::TrackedKeys,
    trim::{Trim, Trimmed},
};
