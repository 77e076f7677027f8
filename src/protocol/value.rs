use std::{
    any::Any,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicU16, Ordering},
    },
};

use bytes::Bytes;

use super::{Blob, ByteStream, Error, Lifespan, Limit, MAX_VALUE_LEN, Timestamp, envelope};

/// What a store holds under a key: bytes or a stored stream, and when they end.
///
/// The lifespan travels beside the payload, so a store in memory keeps a `Value` as it is and
/// copies nothing. A store of bytes calls [`into_bytes`](Self::into_bytes), which writes the
/// lifespan into them, and later hands them back with `Value::from`.
///
/// Two values are equal if they would be stored alike.
#[derive(Clone)]
pub struct Value(Repr);

/// The common cases take 40 bytes and no allocation.
#[derive(Clone)]
enum Repr {
    Compact { bytes: Bytes, stamp: Stamp },
    Full(Arc<Full>),
}

struct Full {
    body: Body,
    lifespan: Option<Lifespan>,
    writer: WriterId,
}

#[derive(Clone)]
enum Body {
    Bytes(Bytes),
    Blob(Arc<dyn Blob>),
}

/// A fixed deadline in the low 48 bits, and its writer above them.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Stamp(u64);

impl Stamp {
    const NONE: Self = Self(u64::MAX);
    const DEADLINE_BITS: u32 = 48;

    #[inline]
    fn new(deadline: Timestamp, writer: WriterId) -> Self {
        Self(u64::from(writer.0) << Self::DEADLINE_BITS | deadline.as_millis())
    }

    #[inline]
    fn deadline(self) -> Timestamp {
        Timestamp::from_millis(self.0 & ((1 << Self::DEADLINE_BITS) - 1))
    }

    #[inline]
    fn writer(self) -> WriterId {
        WriterId((self.0 >> Self::DEADLINE_BITS) as u16)
    }
}

/// Tells a service which values it wrote itself, so that reading them needs no look at its records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WriterId(u16);

impl WriterId {
    const UNKNOWN: Self = Self(0);

    pub(crate) fn next() -> Self {
        static NEXT: AtomicU16 = AtomicU16::new(1);
        // The highest id would read as that of `Stamp::NONE`.
        Self(NEXT.fetch_add(1, Ordering::Relaxed).clamp(1, u16::MAX - 1))
    }
}

/// A stored value, taken apart.
pub(crate) struct Opened {
    pub(crate) payload: Value,
    /// `None` for a stream whose store did not hand its lifespan back.
    pub(crate) lifespan: Option<Lifespan>,
    pub(crate) writer: WriterId,
}

impl Value {
    /// Bytes with their lifespan beside them, for a store that keeps the two apart.
    pub fn expiring(payload: Bytes, lifespan: Lifespan) -> Self {
        let mut value = Self::from(payload);
        value.seal(lifespan, WriterId::UNKNOWN);
        value
    }

    /// A stored stream. Pass the [`lifespan`](Self::lifespan) that came with the `Set`, or `None`
    /// in the answer to an `Upload`.
    pub fn stream(blob: Arc<dyn Blob>, lifespan: Option<Lifespan>) -> Self {
        Self::full(Body::Blob(blob), lifespan, WriterId::UNKNOWN)
    }

    /// The lifespan that travels beside the payload. Bytes without one may have it inside.
    #[inline]
    pub fn lifespan(&self) -> Option<Lifespan> {
        match &self.0 {
            Repr::Compact { stamp: Stamp::NONE, .. } => None,
            Repr::Compact { stamp, .. } => Some(Lifespan::until(stamp.deadline())),
            Repr::Full(full) => full.lifespan,
        }
    }

    /// The size of the payload in bytes.
    #[inline]
    pub fn size(&self) -> u64 {
        match self.body() {
            Ok(bytes) => bytes.len() as u64,
            Err(blob) => blob.size(),
        }
    }

    /// Whether this is a stored stream.
    #[inline]
    pub fn is_stream(&self) -> bool {
        self.body().is_err()
    }

    /// The stored stream, if it is a `B`. A store finds its own upload again with this.
    pub fn blob<B: Blob>(&self) -> Option<Arc<B>> {
        let blob: Arc<dyn Any + Send + Sync> = Arc::<dyn Blob>::clone(self.body().err()?);
        blob.downcast().ok()
    }

    /// The bytes, inside their envelope if the value has a lifespan.
    ///
    /// # Errors
    ///
    /// If the value is a stream: see [`read`](Self::read). Only a store that says it keeps
    /// [streams](super::Capabilities::streams) is ever given one.
    #[inline(always)]
    pub fn into_bytes(self) -> Result<Bytes, Error> {
        match self.0 {
            Repr::Compact { bytes, stamp: Stamp::NONE } => Ok(bytes),
            repr => Self(repr).flatten(),
        }
    }

    fn flatten(self) -> Result<Bytes, Error> {
        let lifespan = self.lifespan();
        match (self.into_body(), lifespan) {
            (Body::Bytes(bytes), None) => Ok(bytes),
            (Body::Bytes(bytes), Some(lifespan)) => Ok(envelope::flatten(bytes, lifespan)),
            (Body::Blob(_), _) => Err(Error::unsupported("a stream as plain bytes")),
        }
    }

    /// As [`into_bytes`](Self::into_bytes), but also reads a stream, up to [`MAX_VALUE_LEN`].
    pub async fn read(self) -> Result<Bytes, Error> {
        if !self.is_stream() {
            return self.into_bytes();
        }
        Limit::Value.check(self.size(), MAX_VALUE_LEN)?;
        self.into_stream().into_bytes().await
    }

    /// The chunks of a stream, or what [`into_bytes`](Self::into_bytes) gives as one chunk.
    pub fn into_stream(self) -> ByteStream {
        match self.body() {
            Err(blob) => Arc::clone(blob).open().exactly(blob.size()),
            Ok(bytes) => match self.lifespan() {
                Some(lifespan) => envelope::flatten(bytes.clone(), lifespan).into(),
                None => bytes.clone().into(),
            },
        }
    }

    /// The deadline, if `writer` stored this as plain bytes with a fixed one.
    #[inline]
    pub(crate) fn stamped_by(&self, writer: WriterId) -> Option<Timestamp> {
        match self.0 {
            Repr::Compact { stamp, .. } if stamp.writer() == writer => Some(stamp.deadline()),
            _ => None,
        }
    }

    /// Leaves only the payload of a value that is [`stamped_by`](Self::stamped_by) someone.
    #[inline]
    pub(crate) fn unstamp(&mut self) {
        if let Repr::Compact { stamp, .. } = &mut self.0 {
            *stamp = Stamp::NONE;
        }
    }

    #[inline]
    pub(crate) fn stream_id(&self) -> Option<u128> {
        self.body().err().map(|blob| blob.id())
    }

    #[cfg(feature = "redis")]
    pub(crate) fn is_envelope(bytes: &Bytes) -> bool {
        envelope::parse(bytes).is_some()
    }

    /// Puts a lifespan beside a payload. One that an outer layer gave it moves into the bytes.
    #[inline(always)]
    pub(crate) fn seal(&mut self, lifespan: Lifespan, writer: WriterId) {
        match &mut self.0 {
            Repr::Compact { stamp, .. } if *stamp == Stamp::NONE && !lifespan.is_idle() => {
                *stamp = Stamp::new(lifespan.deadline(), writer);
            }
            _ => self.seal_fully(lifespan, writer),
        }
    }

    fn seal_fully(&mut self, lifespan: Lifespan, writer: WriterId) {
        let body = match (self.clone().into_body(), self.lifespan()) {
            (Body::Bytes(bytes), Some(outer)) => Body::Bytes(envelope::flatten(bytes, outer)),
            (body, _) => body,
        };
        *self = Self::full(body, Some(lifespan), writer);
    }

    /// Undoes [`seal`](Self::seal), also after a trip through a store of bytes.
    #[inline]
    pub(crate) fn open(self) -> Opened {
        let lifespan = self.lifespan();
        let writer = match &self.0 {
            Repr::Compact { stamp: Stamp::NONE, .. } => WriterId::UNKNOWN,
            Repr::Compact { stamp, .. } => stamp.writer(),
            Repr::Full(full) => full.writer,
        };
        let (payload, lifespan) = match (self.into_body(), lifespan) {
            (Body::Blob(blob), _) => (Self::stream(blob, None), lifespan),
            (Body::Bytes(bytes), Some(_)) => (bytes.into(), lifespan),
            (Body::Bytes(bytes), None) => {
                let (bytes, inside) = envelope::parse(&bytes).unwrap_or((bytes, Lifespan::FOREVER));
                (bytes.into(), Some(inside))
            }
        };
        Opened { payload, lifespan, writer }
    }

    fn full(body: Body, lifespan: Option<Lifespan>, writer: WriterId) -> Self {
        Self(Repr::Full(Arc::new(Full { body, lifespan, writer })))
    }

    #[inline]
    fn body(&self) -> Result<&Bytes, &Arc<dyn Blob>> {
        match &self.0 {
            Repr::Compact { bytes, .. } => Ok(bytes),
            Repr::Full(full) => match &full.body {
                Body::Bytes(bytes) => Ok(bytes),
                Body::Blob(blob) => Err(blob),
            },
        }
    }

    #[inline]
    fn into_body(self) -> Body {
        match self.0 {
            Repr::Compact { bytes, .. } => Body::Bytes(bytes),
            Repr::Full(full) => full.body.clone(),
        }
    }
}

impl<T: Into<Bytes>> From<T> for Value {
    #[inline]
    fn from(bytes: T) -> Self {
        Self(Repr::Compact { bytes: bytes.into(), stamp: Stamp::NONE })
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        let same_lifespan = self.lifespan() == other.lifespan();
        match (self.body(), other.body()) {
            (Ok(a), Ok(b)) if same_lifespan => std::ptr::eq(&**a, &**b) || a == b,
            (Ok(_), Ok(_)) => self.clone().into_bytes().ok() == other.clone().into_bytes().ok(),
            (Err(a), Err(b)) => same_lifespan && a.id() == b.id(),
            _ => false,
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value")
            .field("size", &self.size())
            .field("lifespan", &self.lifespan())
            .finish_non_exhaustive()
    }
}
