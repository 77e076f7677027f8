//! The tests of `store::Disk`.

mod child;
mod commits;
mod conformance;
mod crashes;
mod damage;
mod events;
#[path = "../support/eventually.rs"]
mod eventually;
mod flips;
mod format;
#[cfg(unix)]
mod full;
mod large_values;
mod migration;
mod model;
mod opening;
mod restarts;
mod rig;
mod small_volume;
mod streams;
mod version_1;
