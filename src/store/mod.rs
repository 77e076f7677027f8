//! Places to keep values. Put a [`TtlLayer`](crate::TtlLayer) around one to make them expire.
//!
//! `docs/writing-a-store.md` shows how to add your own.

mod fanout;
mod memory;

pub use fanout::Fanout;
pub use memory::{Memory, WhenFull};
