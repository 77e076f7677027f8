//! The layers that go between `TtlLayer` and a store, as the tests use them.

use std::sync::atomic::{AtomicU32, Ordering};

use bytes::Bytes;
use tower::{BoxError, Layer};
use tower_ttl::store::{Codec, CodecLayer, Encoded, PrefixLayer, Prefixed};

const MARK: &[u8] = b"scrambled";

/// Stands for a cipher: it changes every byte, and never gives the same result twice.
#[derive(Default)]
struct Scramble(AtomicU32);

impl Codec for Scramble {
    fn encode(&self, plain: Bytes) -> Result<Bytes, BoxError> {
        let nonce = self.0.fetch_add(1, Ordering::Relaxed).to_le_bytes();
        Ok([MARK, &nonce, &flip(&plain, nonce[0])].concat().into())
    }

    fn decode(&self, stored: Bytes) -> Result<Bytes, BoxError> {
        let parts = stored.strip_prefix(MARK).and_then(<[u8]>::split_first_chunk::<4>);
        let (nonce, scrambled) = parts.ok_or("it is not scrambled")?;
        Ok(flip(scrambled, nonce[0]).into())
    }
}

fn flip(bytes: &[u8], nonce: u8) -> Vec<u8> {
    bytes.iter().map(|byte| byte ^ (nonce | 0x80)).collect()
}

pub(crate) fn encoded<S>(store: S) -> Encoded<S> {
    CodecLayer::new(Scramble::default()).layer(store)
}

pub(crate) fn prefixed<S>(store: S) -> Prefixed<S> {
    PrefixLayer::new("t*[1]:").layer(store)
}
