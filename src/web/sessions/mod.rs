//! A store for tower-sessions, and its index by user.

mod custom_clock;
mod info;
mod login;
mod record;
mod revoke;
mod session_store;
mod store;
mod user;

pub use self::{info::SessionInfo, store::KvSessionStore};
