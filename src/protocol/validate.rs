//! What every request must keep to, whichever store it is for.

use super::{
    Description, Error, Key, Labels, Limit, MAX_ATOMIC_CALLS, MAX_CONTENT_TYPE_LEN, MAX_KEY_LEN,
    MAX_TAG_LEN, MAX_TAGS, MAX_VALUE_LEN, Op, OpKind, Request, Value,
};

impl Op {
    /// Checks the sizes of its keys and its value, and the calls of an `Atomic`.
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`] and [`Error::InvalidCall`].
    pub fn check_limits(&self) -> Result<(), Error> {
        let Description { key, tag, value, reads, calls, writes, .. } = self.describe();
        for key in key.into_iter().chain(reads).chain(writes.keys().iter().copied()) {
            Limit::Key.check(key.len() as u64, MAX_KEY_LEN)?;
        }
        Limit::Tag.check(tag.map_or(0, |tag| tag.len() as u64), MAX_TAG_LEN)?;
        Limit::Value.check(plain_size(value), MAX_VALUE_LEN)?;
        if calls.is_empty() { Ok(()) } else { check_calls(calls, writes.keys().to_vec()) }
    }
}

impl Request {
    /// As [`Op::check_limits`], and checks its labels.
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`], [`Error::InvalidCall`] and [`Error::InvalidContentType`].
    pub fn check_limits(&self) -> Result<(), Error> {
        self.extensions.labels().map_or(Ok(()), Labels::check_limits)?;
        self.op.check_limits()
    }
}

impl Labels {
    /// Checks the number of the tags, the length of each, and the content type.
    ///
    /// # Errors
    ///
    /// [`Error::TooLarge`], [`Error::InvalidCall`] and [`Error::InvalidContentType`].
    pub fn check_limits(&self) -> Result<(), Error> {
        if self.content_type().is_some_and(|text| !is_content_type(text)) {
            return Err(Error::InvalidContentType);
        }
        if self.tags().count() > MAX_TAGS {
            return Err(Error::invalid_call(format!("a value takes at most {MAX_TAGS} tags")));
        }
        self.tags().try_for_each(|tag| Limit::Tag.check(tag.len() as u64, MAX_TAG_LEN))
    }
}

/// Whether `text` is `type/subtype` with any parameters, and fit for a header.
fn is_content_type(text: &str) -> bool {
    let is_token = |name: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
        !name.is_empty() && name.chars().all(is_allowed)
    };
    let essence = text.split(';').next().unwrap_or_default().trim_end();
    text.len() <= MAX_CONTENT_TYPE_LEN
        && text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\t'))
        && essence
            .split_once('/')
            .is_some_and(|(kind, subtype)| is_token(kind) && is_token(subtype))
}

fn check_calls(calls: &[Request], mut keys: Vec<&Key>) -> Result<(), Error> {
    if calls.len() > MAX_ATOMIC_CALLS {
        return Err(Error::invalid_call(format!(
            "an `atomic` takes at most {MAX_ATOMIC_CALLS} calls"
        )));
    }
    let mut size = 0;
    for call in calls {
        let Description { kind, value, .. } = call.op.describe();
        if ![OpKind::Set, OpKind::Delete, OpKind::Expire].contains(&kind) {
            return Err(Error::invalid_call("an `atomic` takes only `set`, `delete` and `expire`"));
        }
        call.check_limits()?;
        size += plain_size(value);
    }
    keys.sort_unstable();
    if keys.windows(2).any(|pair| pair[0] == pair[1]) {
        return Err(Error::invalid_call("an `atomic` has two calls on one key"));
    }
    Limit::Atomic.check(size, MAX_VALUE_LEN)
}

/// A stream has no limit here.
fn plain_size(value: Option<&Value>) -> u64 {
    value.filter(|value| !value.is_stream()).map_or(0, Value::size)
}
