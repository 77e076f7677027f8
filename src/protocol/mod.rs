//! The vocabulary that clients, middleware and stores share.
//!
//! An application needs none of this: [`Kv`](crate::Kv) speaks it. It is for those who write a
//! store or a layer, or who call the [`Service`](tower_service::Service) themselves.
//!
//! ```
//! use std::time::Duration;
//! use tower::{Layer, Service, ServiceExt};
//! use tower_ttl::{Request, TtlLayer, store::Memory};
//!
//! # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
//! let mut service = TtlLayer::new(Duration::from_secs(60)).layer(Memory::new());
//! service.ready().await?.call(Request::set("a", "hello")).await?;
//! let value = service.ready().await?.call(Request::get("a")).await?.into_value()?;
//! assert_eq!(value.unwrap().into_bytes()?, "hello");
//! # Ok(()) }
//! ```

mod attributes;
mod blob;
mod capabilities;
mod changes;
mod commit;
mod content;
mod count;
mod description;
mod download;
mod envelope;
mod error;
mod events;
mod expired;
mod extensions;
mod guard;
mod key;
mod key_buffers;
mod labels;
mod limits;
mod log;
mod map_keys;
mod map_payloads;
mod op_kind;
mod outcome;
mod request;
mod response;
mod stamp;
mod stats;
mod store;
mod stream;
mod untyped;
mod validate;
mod value;

pub use attributes::{Attributes, Version};
pub use blob::Blob;
pub use capabilities::{Capabilities, Hello, Hints, Kind, StoreContext};
pub use changes::{Change, Changes};
pub use commit::{Check, Commit, Entry, Found, NewEvent, Payload, Put, Snapshot};
pub use content::ContentTag;
pub use count::Count;
pub use description::{Description, Writes};
pub use error::{Cause, Error, Outcome, TargetOutcome};
pub use events::{Events, GroupInfo, LogSettings, Subscription};
pub use expired::{Expirations, Expired};
pub use extensions::Extensions;
pub use guard::Guard;
pub use key::{Key, RESERVED_PREFIX};
pub use labels::Labels;
pub use limits::{
    Limit, MAX_ATOMIC_CALLS, MAX_CONTENT_TYPE_LEN, MAX_KEY_LEN, MAX_TAG_LEN, MAX_TAGS,
    MAX_VALUE_LEN,
};
pub use log::{
    GroupStatus, LeaseRequest, Leased, LogOp, LogReply, LogSize, LogStatus, Logged, Page, Trim,
};
pub use op_kind::{OpKind, OpSet};
pub use outcome::{Evicted, Outcomes};
pub use request::{Op, Request};
pub use response::{Listed, Listing, Response};
pub use stats::Stats;
pub use store::{BoxStore, Store, get_each, handshake, send};
pub use stream::ByteStream;
pub use value::Value;

pub use crate::time::{Expiry, Lifespan, Remaining, SharedClock, Staged, Terms, Timestamp};

pub(crate) use self::{events::Start, labels::Label, stamp::WriterId};
