//! Middleware and glue for web apps.
//!
//! | Feature | Adds |
//! |---|---|
//! | `axum` | A handler can return an [`Error`](crate::Error), take and return a [`ByteStream`](crate::ByteStream), and add the headers of a [`Remaining`](crate::Remaining). `serve` answers a download. |
//! | `rate-limit` | `RateLimitLayer` |
//! | `idempotency` | `IdempotencyLayer` |
//! | `sessions` | `KvSessionStore`, a store for tower-sessions |
//!
//! The manual has [recipes](crate::manual::recipes) and [the rules](crate::manual::web) for each.

#[cfg(any(feature = "idempotency", feature = "sessions"))]
mod authority;
#[cfg(any(feature = "idempotency", feature = "rate-limit"))]
mod caller;
#[cfg(any(feature = "idempotency", feature = "rate-limit", feature = "sessions"))]
mod digest;
#[cfg(feature = "axum")]
mod extract;
#[cfg(feature = "idempotency")]
pub mod idempotency;
#[cfg(any(feature = "idempotency", feature = "rate-limit"))]
mod problem;
#[cfg(feature = "rate-limit")]
pub mod rate_limit;
#[cfg(feature = "axum")]
mod respond;
#[cfg(feature = "axum")]
mod serve;
#[cfg(feature = "sessions")]
mod sessions;

/// The body type of the HTTP layers. It is axum's, and works in plain hyper too.
#[cfg(any(feature = "idempotency", feature = "rate-limit"))]
pub use ::axum::body::Body;
#[cfg(feature = "axum")]
pub use extract::Ttl;
#[cfg(feature = "idempotency")]
#[doc(inline)]
pub use idempotency::IdempotencyLayer;
#[cfg(feature = "rate-limit")]
#[doc(inline)]
pub use rate_limit::RateLimitLayer;
#[cfg(feature = "axum")]
pub use serve::{Serve, serve};
#[cfg(feature = "sessions")]
pub use sessions::{KvSessionStore, SessionInfo};

#[cfg(all(any(test, fuzzing), feature = "idempotency"))]
pub(crate) use self::idempotency::fuzz::check as fuzz_idempotency;
#[cfg(all(any(test, fuzzing), feature = "axum"))]
pub(crate) use self::serve::fuzz as fuzz_ranges;
