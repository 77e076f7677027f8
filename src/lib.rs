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
//! The [`manual`] has the rules, the stores, and an example for each job.
//!
//! | For | See |
//! |---|---|
//! | Every call | [`Kv`] |
//! | Fixed, absolute and idle deadlines | [`Expiry`] |
//! | Typed values | [`Keyspace`] |
//! | Counters, atomic writes, tags and leases | [`manual::coordination`] |
//! | Hearing of what has expired | [`Events`], [`Kv::expirations`] |
//! | Read-through caching | [`Kv::get_or_load`] |
//! | Sessions, rate limits and idempotency keys | [`manual::web`] |
//! | A store or a layer of your own | [`manual::writing_a_store`], [`protocol`] |
//!
//! No feature is on by default. The manual [lists the features](manual#features).
#![cfg_attr(docsrs, feature(doc_cfg))]

pub mod client;
mod events;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzz;
#[cfg(doc)]
pub mod manual;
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

#[doc(no_inline)]
pub use self::protocol::{Request, Response};
#[doc(inline)]
pub use self::{
    client::{Keyspace, KeyspaceSettings, Keyspaced, Kv, Lease},
    protocol::{ByteStream, Count, Error, Events, Expirations, Expired, Expiry, Key, Remaining},
    time::Clock,
    ttl::{ResponseFuture, TtlLayer, TtlService},
};
