//! The tests of `store::Disk`.

mod child;
mod commits;
mod conformance;
mod crashes;
mod damage;
mod events;
#[path = "../support/eventually.rs"]
mod eventually;
mod format;
#[cfg(unix)]
mod full;
mod large_values;
mod model;
mod opening;
mod pages;
mod restarts;
mod rig;
mod small_volume;
mod streams;
