//! Streams in an object store, with their keys and deadlines in the store below.
//!
//! An entry holds a [pointer](pointer) to objects with a random name, and a tag made of that name. The
//! store below carries the tag through every copy and move, so it can tell which keys name a stream.
//! [`reclaim`] lists the bucket and deletes the streams that nothing names or holds.

mod bucket;
mod download;
mod layer;
mod ledger;
mod pointer;
mod reclaim;
mod requests;
mod service;
mod upload;
mod values;

#[cfg(any(test, fuzzing))]
pub(crate) use self::pointer::fuzz;
pub use self::{layer::ObjectLayer, service::ObjectService};
