//! Tower middleware that makes the entries of any key-value store expire: on time, across restarts
//! and between instances.
//!
//! Put a [`TtlLayer`] around a [`store`], and call it through a [`Kv`]:
//!
//! ```
//! use std::time::Duration;
//! use tower::Layer;
//! use tower_ttl::{Kv, TtlLayer, store::Memory};
//!
//! # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
//! let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
//! kv.set("token", "ada").ttl(Duration::from_secs(10)).await?;
//! assert_eq!(kv.take("token").await?.unwrap(), "ada");
//! # Ok(()) }
//! ```
//!
//! | For | See |
//! |---|---|
//! | Fixed, absolute and idle deadlines | [`Expiry`] |
//! | Typed values | [`Keyspace`] |
//! | Hearing of what has expired | [`Events`], [`Kv::expirations`] |
//! | Read-through caching | [`Kv::get_or_load`] |
//! | A store or a layer of your own | [`protocol`] |
//!
//! No feature is on by default. `disk`, `postgres` and `redis` add stores; `postgres-tls`, `redis-tls`,
//! `redis-cluster` and `redis-sentinel` add ways to connect; `axum` and `sessions` add glue;
//! `rate-limit` and `idempotency` add HTTP layers; `metrics` adds counters; and `testing` adds clocks
//! and a conformance suite. The manual is the package's `docs` folder.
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
mod time;
mod ttl;
#[cfg(any(
    feature = "axum",
    feature = "idempotency",
    feature = "rate-limit",
    feature = "sessions"
))]
pub mod web;

#[doc(inline)]
pub use self::{
    client::{Keyspace, KeyspaceSettings, Keyspaced, Kv, Lease},
    protocol::{
        ByteStream, Count, Error, Events, Expirations, Expired, Expiry, Key, Remaining, Request,
        Response,
    },
    time::Clock,
    ttl::{ResponseFuture, TtlLayer, TtlService},
};

/// Compiles and runs the code in the manual.
#[cfg(all(doctest, feature = "testing"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/semantics.md")]
    struct Semantics;
    #[doc = include_str!("../docs/caching.md")]
    struct Caching;
    #[doc = include_str!("../docs/events.md")]
    struct Events;
    #[doc = include_str!("../docs/keyspaces.md")]
    struct Keyspaces;
    #[cfg(feature = "postgres")]
    #[doc = include_str!("../docs/postgres.md")]
    struct Postgres;
    #[doc = include_str!("../docs/recipes.md")]
    struct Recipes;
    #[doc = include_str!("../docs/writing-a-store.md")]
    struct WritingAStore;
    #[cfg(all(feature = "idempotency", feature = "rate-limit", feature = "sessions"))]
    #[doc = include_str!("../docs/web.md")]
    struct Web;
}
