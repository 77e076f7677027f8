//! Glue for axum (feature `axum`) and tower-sessions (feature `sessions`).
//!
//! With `axum`, a handler can return an [`Error`](crate::Error), take and return a
//! [`ByteStream`](crate::ByteStream), and add the headers of a [`Remaining`](crate::Remaining).
//! `docs/recipes.md` shows each.

#[cfg(feature = "axum")]
mod extract;
#[cfg(feature = "axum")]
mod respond;
#[cfg(feature = "sessions")]
mod sessions;

#[cfg(feature = "axum")]
pub use extract::Ttl;
#[cfg(feature = "sessions")]
pub use sessions::KvSessionStore;
