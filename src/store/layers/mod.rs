//! Layers that go between a [`TtlLayer`](crate::TtlLayer) and a store.

mod codec;
mod encoded;
mod inner;
mod prefix;
mod shared_log;

pub use self::{
    codec::{Codec, CodecLayer},
    encoded::Encoded,
    prefix::{PrefixLayer, Prefixed},
};
