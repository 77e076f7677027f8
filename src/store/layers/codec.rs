use std::{fmt, sync::Arc};

use bytes::Bytes;
use tower::BoxError;

use super::inner::may_hold_envelopes;
use crate::protocol::{Error, Kind, Response, Value};

/// A reversible transformation of payloads, such as encryption or compression.
///
/// It may give a different result each time. It is not told the key, since a store copies and moves
/// payloads without decoding them. Its errors are logged, so keep data out of them.
pub trait Codec: Send + Sync + 'static {
    /// Gives the form to store.
    ///
    /// # Errors
    ///
    /// Any. The write then fails with [`Error::Store`], and changes nothing.
    fn encode(&self, plain: Bytes) -> Result<Bytes, BoxError>;

    /// Undoes [`encode`](Self::encode).
    ///
    /// # Errors
    ///
    /// Any. A read then fails with [`Error::Damaged`], and an event comes without its value.
    fn decode(&self, stored: Bytes) -> Result<Bytes, BoxError>;
}

/// Passes each payload through a [`Codec`], so that the store and its event log hold only the
/// encoded form. Keys, deadlines and tags stay readable.
///
/// ```
/// use std::time::Duration;
/// use bytes::Bytes;
/// use miniz_oxide::{deflate::compress_to_vec, inflate::decompress_to_vec_with_limit};
/// use tower::{BoxError, ServiceBuilder};
/// use tower_ttl::{Kv, TtlLayer, protocol::MAX_VALUE_LEN, store::{Codec, CodecLayer, Memory}};
///
/// struct Deflate;
///
/// impl Codec for Deflate {
///     fn encode(&self, plain: Bytes) -> Result<Bytes, BoxError> {
///         Ok(compress_to_vec(&plain, 6).into())
///     }
///
///     fn decode(&self, stored: Bytes) -> Result<Bytes, BoxError> {
///         let plain = decompress_to_vec_with_limit(&stored, MAX_VALUE_LEN as usize);
///         Ok(plain.map_err(|error| error.to_string())?.into())
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let stack = ServiceBuilder::new().layer(TtlLayer::new(Duration::from_secs(60)));
/// let kv = Kv::new(stack.layer(CodecLayer::new(Deflate)).service(Memory::new()));
/// kv.set("page", "ha".repeat(1000)).await?;
/// assert_eq!(kv.require("page").await?.len(), 2000);
/// # Ok(()) }
/// ```
///
/// A stream is stored as one value, up to [`MAX_VALUE_LEN`](crate::protocol::MAX_VALUE_LEN). A write
/// that compares values costs one more read, except on an indexed store.
#[derive(Clone)]
pub struct CodecLayer(Arc<dyn Codec>);

impl CodecLayer {
    /// A layer that stores what `codec` encodes.
    pub fn new(codec: impl Codec) -> Self {
        Self(Arc::new(codec))
    }

    pub(super) fn encode(&self, plain: Value) -> Result<Value, Error> {
        plain.try_map_bytes(|bytes| self.0.encode(bytes).map_err(Error::store))
    }

    fn decode(&self, stored: Value) -> Result<Value, Error> {
        if stored.is_stream() {
            return Err(Error::damaged("a stream was stored without the codec"));
        }
        let damaged = |error| Error::damaged(format!("the codec cannot decode a value: {error}"));
        stored.try_map_bytes(|bytes| self.0.decode(bytes).map_err(damaged))
    }

    pub(super) fn decode_answer(&self, kind: Kind, answer: Response) -> Result<Response, Error> {
        let (codec, unpack) = (self.clone(), may_hold_envelopes(kind, &answer));
        answer.map_payloads(move |value| codec.decode(if unpack { value.unpack() } else { value }))
    }
}

impl fmt::Debug for CodecLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CodecLayer").finish_non_exhaustive()
    }
}
