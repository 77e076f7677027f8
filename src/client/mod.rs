//! [`Kv`], and the futures that its calls return.
//!
//! Each future is lazy: it sends nothing until it is first polled. Set its options before that.

mod call;
mod dispatch;
mod keys;
mod kv;
mod writes;

pub use call::Call;
pub use keys::Keys;
pub use kv::Kv;
pub use writes::{Change, Set, SetStream};
