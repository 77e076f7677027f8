//! [`Kv`], and the futures that its calls return.
//!
//! Each future is lazy: it sends nothing until it is first polled. Set its options before that.

mod atomic;
mod call;
mod dispatch;
mod get;
mod get_many;
mod groups;
mod health;
mod increment;
pub(crate) mod json;
mod keys;
mod keyspace;
mod kv;
mod lease;
mod load;
mod prepared;
mod send;
mod streams;
mod subscribe;
mod tags;
mod update;
mod with_ttl;
mod writes;

pub use atomic::Atomic;
pub use call::Call;
pub use get::Get;
pub use increment::Increment;
pub use keys::Keys;
pub use keyspace::{
    ExpiredEntry, Keyspace, KeyspaceSettings, Keyspaced, TypedChange, TypedLoad, TypedLoadMany,
    TypedSet, TypedUpdate,
};
pub use kv::Kv;
pub use lease::Lease;
pub use load::{Load, LoadMany};
pub use prepared::AtomicCall;
pub use streams::{SetStream, StreamRange};
pub use subscribe::Subscribe;
pub use update::Update;
pub use writes::{Change, Set};
