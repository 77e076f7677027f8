#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod client;
mod events;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
pub mod protocol;
pub mod store;
mod sync;
mod telemetry;
#[cfg(feature = "testing")]
pub mod testing;
mod ttl;
#[cfg(any(feature = "axum", feature = "sessions"))]
pub mod web;

#[doc(inline)]
pub use self::{
    client::{Keyspace, KeyspaceSettings, Keyspaced, Kv},
    protocol::{
        ByteStream, Error, Events, Expirations, Expired, Expiry, Key, Remaining, Request, Response,
    },
    ttl::{Clock, ResponseFuture, TtlLayer, TtlService},
};

/// Compiles and runs the code in the manual.
#[cfg(all(doctest, feature = "testing"))]
mod manual {
    #[doc = include_str!("../docs/semantics.md")]
    struct Semantics;
    #[doc = include_str!("../docs/events.md")]
    struct Events;
    #[doc = include_str!("../docs/keyspaces.md")]
    struct Keyspaces;
    #[doc = include_str!("../docs/recipes.md")]
    struct Recipes;
    #[doc = include_str!("../docs/writing-a-store.md")]
    struct WritingAStore;
}
