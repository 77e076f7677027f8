//! The tests of `store::Disk`.

mod atomics;
mod backups;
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
#[path = "../support/layers.rs"]
mod layers;
mod log;
mod migration;
mod model;
mod opening;
mod operating;
#[path = "../support/paused_time.rs"]
mod paused_time;
mod pressure;
mod requests;
mod restarts;
mod rig;
mod small_volume;
mod space;
mod streams;
mod tags;
mod version_1;
