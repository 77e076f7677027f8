use std::{any::Any, fmt, sync::Arc};

use bytes::Bytes;

use super::{
    Attributes, Blob, Error, Labels, envelope,
    stamp::{Stamp, WriterId},
};
use crate::time::{Lifespan, Timestamp};

/// What a store holds under a key: bytes or a stored stream, with its [`Attributes`].
///
/// The attributes travel beside the payload, so a store in memory keeps a `Value` as it is and
/// copies nothing. A store of bytes calls [`into_bytes`](Self::into_bytes), which writes the
/// attributes into them, and later hands them back with `Value::from`.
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

#[derive(Clone)]
struct Full {
    body: Body,
    attributes: Option<Attributes>,
    writer: WriterId,
    content_type: Option<Box<str>>,
}

#[derive(Clone)]
enum Body {
    Bytes(Bytes),
    Blob(Arc<dyn Blob>),
}

impl Value {
    /// A stored stream. Pass the [`attributes`](Self::attributes) that came with the `Set`, or `None`
    /// in the answer to an `Upload`.
    pub fn stream(blob: Arc<dyn Blob>, attributes: Option<Attributes>) -> Self {
        Self::full(Body::Blob(blob), attributes, WriterId::UNKNOWN)
    }

    /// This payload with `attributes` beside it, for a store that keeps the two apart.
    #[must_use]
    pub fn with_attributes(self, attributes: Attributes) -> Self {
        self.written_by(WriterId::UNKNOWN, attributes)
    }

    /// Takes a stored value apart into its payload and its attributes, also after a trip through a
    /// store of bytes. Bytes with no envelope are permanent. A stream has `None` if its store did not
    /// hand the attributes back.
    #[inline]
    pub fn open(self) -> (Self, Option<Attributes>) {
        let attributes = self.attributes();
        match (self.into_body(), attributes) {
            (Body::Blob(blob), attributes) => (Self::stream(blob, None), attributes),
            (Body::Bytes(bytes), Some(attributes)) => (bytes.into(), Some(attributes)),
            (Body::Bytes(bytes), None) => match envelope::parse(&bytes) {
                Some((payload, attributes)) => (payload.into(), Some(attributes)),
                None => (bytes.into(), Some(Attributes::new(Lifespan::FOREVER))),
            },
        }
    }

    /// Replaces the bytes of the payload, and keeps the attributes beside them. A stream stays as it
    /// is. Bytes that a store of bytes gave back hold their envelope, so [`open`](Self::open) those first.
    #[inline]
    #[must_use]
    pub fn map_bytes(self, map: impl FnOnce(Bytes) -> Bytes) -> Self {
        match self.0 {
            Repr::Compact { bytes, stamp } => Self(Repr::Compact { bytes: map(bytes), stamp }),
            Repr::Full(full) => {
                let mut full = Arc::unwrap_or_clone(full);
                full.body = match full.body {
                    Body::Bytes(bytes) => Body::Bytes(map(bytes)),
                    stream @ Body::Blob(_) => stream,
                };
                Self(Repr::Full(Arc::new(full)))
            }
        }
    }

    /// Whether [`open`](Self::open) would take these bytes for an envelope.
    pub fn is_envelope(bytes: &Bytes) -> bool {
        envelope::parse(bytes).is_some()
    }

    /// The lifespan that travels beside the payload. Bytes without one may have it inside.
    #[inline]
    pub fn lifespan(&self) -> Option<Lifespan> {
        match &self.0 {
            Repr::Compact { stamp: Stamp::NONE, .. } => None,
            Repr::Compact { stamp, .. } => Some(Lifespan::until(stamp.deadline())),
            Repr::Full(full) => Some(full.attributes.as_ref()?.lifespan),
        }
    }

    /// The attributes that travel beside the payload. Bytes without them may have them inside.
    #[inline]
    pub fn attributes(&self) -> Option<Attributes> {
        match &self.0 {
            Repr::Compact { .. } => self.lifespan().map(Attributes::new),
            Repr::Full(full) => full.attributes.clone(),
        }
    }

    /// The labels, beside the payload or in its envelope, unless there are none.
    #[inline]
    pub fn labels(&self) -> Option<Labels> {
        let labels = match &self.0 {
            Repr::Compact { bytes, stamp: Stamp::NONE } => envelope::parse_binary(bytes)?.1.labels,
            Repr::Compact { .. } => return None,
            Repr::Full(full) => full.attributes.as_ref()?.labels.clone(),
        };
        Some(labels).filter(|labels| !labels.is_empty())
    }

    /// When a store with the hint [`due_index`](super::Hints::due_index) is to list this value. It is
    /// `None` if the value is permanent, or if its service keeps the record itself.
    #[inline]
    pub fn due(&self) -> Option<Timestamp> {
        let deadline = self.lifespan().filter(|_| self.writer().left_it_to_the_store())?.deadline();
        Some(deadline).filter(|&deadline| deadline != Timestamp::NEVER)
    }

    /// The payload, unless it is a stream. Bytes from a store of bytes still hold their envelope.
    #[inline]
    pub fn payload(&self) -> Option<&Bytes> {
        self.body().ok()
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

    /// The bytes, inside their envelope if the value has attributes.
    ///
    /// # Errors
    ///
    /// If the value is a stream: see [`read`](Self::read). Only a store that says it keeps
    /// [streams](super::Capabilities::streams) is ever given one.
    #[inline]
    pub fn into_bytes(self) -> Result<Bytes, Error> {
        match self.0 {
            Repr::Compact { bytes, stamp: Stamp::NONE } => Ok(bytes),
            repr => Self(repr).flatten(),
        }
    }

    fn flatten(self) -> Result<Bytes, Error> {
        self.flat().map_err(|_| Error::unsupported("a stream as plain bytes"))
    }

    /// The bytes inside their envelope, or else the stream.
    pub(super) fn flat(&self) -> Result<Bytes, &Arc<dyn Blob>> {
        let bytes = self.body()?.clone();
        Ok(match self.attributes() {
            Some(attributes) => envelope::flatten(bytes, &attributes),
            None => bytes,
        })
    }

    /// The content type, in a layer's or a native store's answer to a read.
    pub fn content_type(&self) -> Option<&str> {
        match &self.0 {
            Repr::Compact { .. } => None,
            Repr::Full(full) => full.content_type.as_deref(),
        }
    }

    /// This value as the answer to a read of an entry with `content_type`. A write takes its content
    /// type from the [labels](super::Extensions::labels), not from here.
    #[inline]
    #[must_use]
    pub fn with_content_type(self, content_type: Option<&str>) -> Self {
        let Some(content_type) = content_type else { return self };
        let (attributes, writer) = (self.attributes(), self.writer());
        let (body, content_type) = (self.into_body(), Some(content_type.into()));
        Self(Repr::Full(Arc::new(Full { body, attributes, writer, content_type })))
    }

    /// The [id](Blob::id) of the stored stream, if this is one.
    #[inline]
    pub fn stream_id(&self) -> Option<u128> {
        self.body().err().map(|blob| blob.id())
    }

    /// Whether `service` wrote this, and the store kept the `Value` as it was.
    #[inline]
    pub(crate) fn is_written_by(&self, service: WriterId) -> bool {
        self.writer().is(service)
    }

    #[inline]
    fn writer(&self) -> WriterId {
        match &self.0 {
            Repr::Compact { stamp: Stamp::NONE, .. } => WriterId::UNKNOWN,
            Repr::Compact { stamp, .. } => stamp.writer(),
            Repr::Full(full) => full.writer,
        }
    }

    /// The lifespan, if `writer` stored this as plain bytes with a fixed deadline.
    #[inline]
    pub(crate) fn stamped_by(&self, writer: WriterId) -> Option<Lifespan> {
        match self.0 {
            Repr::Compact { stamp, .. } if stamp.writer().is(writer) => {
                Some(Lifespan::until(stamp.deadline()))
            }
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

    /// As [`written_by`](Self::written_by) with a lifespan alone, in place.
    #[inline]
    pub(crate) fn seal(&mut self, writer: WriterId, lifespan: Lifespan) {
        if lifespan.is_idle() || !self.stamp(writer, lifespan.deadline()) {
            *self = std::mem::replace(self, Bytes::new().into())
                .written_by(writer, Attributes::new(lifespan));
        }
    }

    /// Puts a fixed deadline beside plain bytes, in place. Gives `false` for any other value.
    #[inline]
    fn stamp(&mut self, writer: WriterId, deadline: Timestamp) -> bool {
        let Repr::Compact { stamp: stamp @ Stamp::NONE, .. } = &mut self.0 else { return false };
        *stamp = Stamp::new(deadline, writer);
        true
    }

    /// Puts attributes beside a payload. Those that it has already move into its bytes.
    #[inline]
    pub(crate) fn written_by(mut self, writer: WriterId, attributes: Attributes) -> Self {
        let is_compact = attributes.is_lifespan_alone() && !attributes.lifespan.is_idle();
        if is_compact && self.stamp(writer, attributes.deadline()) {
            return self;
        }
        let body = match self.lifespan().and_then(|_| self.flat().ok()) {
            Some(with_envelope) => Body::Bytes(with_envelope),
            None => self.into_body(),
        };
        Self::full(body, Some(attributes), writer)
    }

    fn full(body: Body, attributes: Option<Attributes>, writer: WriterId) -> Self {
        Self(Repr::Full(Arc::new(Full { body, attributes, writer, content_type: None })))
    }

    #[inline]
    pub(super) fn body(&self) -> Result<&Bytes, &Arc<dyn Blob>> {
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
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        // A guard usually holds a clone of the stored value.
        let is_clone = match (&self.0, &other.0) {
            (Repr::Compact { bytes, stamp }, Repr::Compact { bytes: theirs, stamp: same }) => {
                stamp == same && std::ptr::eq(&**bytes, &**theirs)
            }
            (Repr::Full(ours), Repr::Full(theirs)) => Arc::ptr_eq(ours, theirs),
            _ => false,
        };
        is_clone || self.is_stored_like(other)
    }
}

impl Value {
    fn is_stored_like(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.attributes(), other.attributes());
        match (self.body(), other.body()) {
            (Ok(a), Ok(b)) if ours == theirs => a == b,
            (Ok(_), Ok(_)) => self.flat().ok() == other.flat().ok(),
            // A store may have dropped the attributes of a stream.
            (Err(a), Err(b)) => a.id() == b.id() && ours.zip(theirs).is_none_or(|(a, b)| a == b),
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
