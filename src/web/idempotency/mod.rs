//! Middleware that runs a handler at most once for each caller and `Idempotency-Key`
//! (draft-ietf-httpapi-idempotency-key-header).
//!
//! A lock that expires is not enough for that, since a slow handler outlasts it and a crashed one may
//! have done its work. So a key stays claimed whatever becomes of its handler, and a separate
//! heartbeat tells one that is still running from one that has died. See [`IdempotencyLayer`].

mod body;
mod claim;
mod exchange;
mod future;
#[cfg(any(test, fuzzing))]
pub(super) mod fuzz;
mod header;
mod layer;
mod record;
mod service;
mod settings;

pub use self::{future::ResponseFuture, layer::IdempotencyLayer, service::Idempotency};
