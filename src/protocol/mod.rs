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

mod capabilities;
mod envelope;
mod error;
mod events;
mod expired;
mod expiry;
mod extensions;
mod guard;
mod key;
mod lifespan;
mod limits;
mod outcome;
mod request;
mod response;
mod staged;
mod store;
mod stream;
mod timestamp;
mod untyped;
mod value;

pub use capabilities::{Capabilities, Hello};
pub use error::{Cause, Error, Limit};
pub use events::{Events, Subscription};
pub use expired::{Expirations, Expired};
pub use expiry::Expiry;
pub use extensions::Extensions;
pub use guard::Guard;
pub use key::Key;
pub use lifespan::{Lifespan, Remaining};
pub use limits::{MAX_KEY_LEN, MAX_VALUE_LEN};
pub use outcome::{Evicted, Outcome, Outcomes, TargetOutcome};
pub use request::{Op, Request};
pub use response::{Listed, Listing, Response};
pub use staged::Staged;
pub use store::Store;
pub use stream::{Blob, ByteStream};
pub use timestamp::Timestamp;
pub use value::Value;

pub(crate) use capabilities::{Now, Token};
pub(crate) use events::Start;
pub(crate) use expired::{Ack, Lapse, Report};
pub(crate) use guard::MovedFrom;
pub(crate) use staged::Terms;
pub(crate) use store::{BoxStore, send};
pub(crate) use value::{Opened, WriterId};
