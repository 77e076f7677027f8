//! The tests of `store::Disk`.

mod backups;
mod atomics;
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
mod log;
#[path = "../support/layers.rs"]
mod layers;
mod migration;
mod model;
mod opening;
mod requests;
mod pressure;
mod restarts;
mod rig;
mod small_volume;
mod space;
mod streams;
mod tags;
mod version_1;
