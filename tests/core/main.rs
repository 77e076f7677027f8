//! The tests that need no optional feature and no server.

mod conformance;
mod model;
mod polling;
mod stacks;

#[path = "../../examples/tiny_store.rs"]
#[allow(dead_code, unreachable_pub)]
mod tiny_store;
