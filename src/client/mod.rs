//! [`Kv`], and the futures that its calls return.
//!
//! Each future is lazy: it sends nothing until it is first polled. Set its options before that.

mod call;
mod dispatch;
mod get;
pub(crate) mod json;
mod keys;
mod keyspace;
mod kv;
mod load;
mod send;
mod subscribe;
mod with_ttl;
mod writes;

pub use call::Call;
pub use get::Get;
pub use keys::Keys;
pub use keyspace::{
    ExpiredEntry, Keyspace, KeyspaceSettings, Keyspaced, TypedChange, TypedLoad, TypedSet,
};
pub use kv::Kv;
pub use load::Load;
pub use subscribe::Subscribe;
pub use writes::{Change, Set, SetStream};
