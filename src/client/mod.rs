//! [`Kv`], and the futures that its calls return.
//!
//! Each future is lazy: it sends nothing until it is first polled. Set its options before that.

mod atomic;
mod call;
mod change;
mod dispatch;
mod download;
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
mod maintenance;
mod prepared;
mod reads;
mod send;
mod set;
mod stack;
mod subscribe;
mod tags;
mod transfer;
mod update;
mod upload;
mod with_ttl;

pub use atomic::Atomic;
pub use call::Call;
pub use change::Change;
pub use download::StreamRange;
pub use get::Get;
pub use increment::Increment;
pub use keys::Keys;
pub use keyspace::{
    ExpiredEntry, Keyspace, KeyspaceSettings, Keyspaced, TypedChange, TypedLoad, TypedLoadMany,
    TypedSet, TypedUpdate,
};
pub use kv::Kv;
pub use lease::Lease;
#[cfg(any(test, fuzzing))]
pub(crate) use load::fuzz as fuzz_load_record;
pub use load::{Load, LoadMany};
pub use prepared::AtomicCall;
pub use set::Set;
pub use subscribe::Subscribe;
pub use update::Update;
pub use upload::SetStream;
