//! Layers that go between a [`TtlLayer`](crate::TtlLayer) and a store.

mod codec;
mod inner;
mod prefix;
mod shared_log;

pub use self::{
    codec::{Codec, CodecLayer, Encoded},
    prefix::{PrefixLayer, Prefixed},
};
