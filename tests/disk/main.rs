//! The tests of `store::Disk`.

mod conformance;
mod events;
