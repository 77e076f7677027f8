//! Concurrent histories, and operations that are cut off or whose store misbehaves.

mod histories;
mod mishaps;
mod sweeper;
mod unruly;

#[path = "../support/model/call.rs"]
#[allow(dead_code)]
mod call;
