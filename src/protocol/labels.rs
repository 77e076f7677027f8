use std::{fmt, iter, sync::Arc};

use bytes::Bytes;

use super::Key;

/// The kinds of label. The numbers are stored, so they never change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Label {
    Tag = 1,
    /// A rename in some service is about to remove the entry.
    MoveClaim = 2,
    ContentType = 3,
}

/// The attributes of an entry that have nothing to do with time, such as its tags and its content type.
///
/// A store keeps them as opaque bytes, so a new kind of label needs no change to any store.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Labels(Option<Arc<[u8]>>);

impl Labels {
    /// Reads what [`as_bytes`](Self::as_bytes) gave.
    pub fn from_bytes(bytes: Bytes) -> Self {
        Self::copy_of(&bytes)
    }

    pub(super) fn copy_of(bytes: &[u8]) -> Self {
        Self((!bytes.is_empty()).then(|| bytes.into()))
    }

    /// The form to store. It is empty if there are no labels.
    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_deref().unwrap_or_default()
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The tags, each once.
    pub fn tags(&self) -> impl Iterator<Item = &[u8]> {
        self.all(Label::Tag)
    }

    /// Whether `tag` is among the tags.
    pub fn has_tag(&self, tag: &[u8]) -> bool {
        self.tags().any(|each| each == tag)
    }

    /// The same labels, and `tag`.
    #[must_use]
    pub fn with_tag(&self, tag: &[u8]) -> Self {
        self.with(Label::Tag, tag)
    }

    /// The same labels, with each tag replaced by what `map` gives, or left out.
    #[must_use]
    pub fn map_tags(&self, map: impl Fn(Key) -> Option<Key>) -> Self {
        let tags = self.tags().filter_map(|tag| map(Key::new(tag)));
        tags.fold(self.without(Label::Tag), |labels, tag| labels.with_tag(&tag))
    }

    /// The content type, if there is one.
    pub fn content_type(&self) -> Option<&str> {
        str::from_utf8(self.all(Label::ContentType).next()?).ok()
    }

    /// The same labels, with this content type in place of any other.
    #[must_use]
    pub fn with_content_type(&self, content_type: &str) -> Self {
        self.without(Label::ContentType).with(Label::ContentType, content_type.trim().as_bytes())
    }

    pub(crate) fn all(&self, kind: Label) -> impl Iterator<Item = &[u8]> {
        self.fields().filter(move |field| field.0 == kind as u8).map(|field| field.1)
    }

    pub(crate) fn with(&self, kind: Label, content: &[u8]) -> Self {
        let added = (kind as u8, content);
        Self::of(self.fields().filter(|&field| field != added).chain([added]))
    }

    pub(crate) fn without(&self, kind: Label) -> Self {
        Self::of(self.fields().filter(|field| field.0 != kind as u8))
    }

    /// Each field is its kind, its length in four bytes, and its content.
    fn of<'a>(fields: impl Iterator<Item = (u8, &'a [u8])>) -> Self {
        let mut bytes = Vec::new();
        for (kind, content) in fields {
            bytes.push(kind);
            bytes.extend((content.len() as u32).to_be_bytes());
            bytes.extend(content);
        }
        Self::copy_of(&bytes)
    }

    fn fields(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let mut rest = self.as_bytes();
        iter::from_fn(move || {
            let (&kind, after_kind) = rest.split_first()?;
            let (len, after_len) = after_kind.split_first_chunk()?;
            let content;
            (content, rest) = after_len.split_at_checked(u32::from_be_bytes(*len) as usize)?;
            Some((kind, content))
        })
    }
}

/// A tag often names a user, so only the size is shown.
impl fmt::Debug for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Labels({} bytes)", self.as_bytes().len())
    }
}
