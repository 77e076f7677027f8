//! A set, a change of expiry or a delete, as the arguments of `write.lua`.

use std::sync::Arc;

use bytes::Bytes;

use super::{expiry_args::ExpiryArgs, script::Invocation, streams::Chunks};
use crate::protocol::{Error, Guard, Labels, Lifespan, Limit, MAX_VALUE_LEN, Value};

/// The arguments that `holds` in `entry.lua` takes.
pub(super) struct GuardArgs(&'static str, Bytes);

impl GuardArgs {
    pub(super) fn of(guard: &Guard) -> Result<Self, Error> {
        Ok(match guard {
            Guard::Always => Self("always", Bytes::new()),
            Guard::Absent => Self("absent", Bytes::new()),
            Guard::Present => Self("present", Bytes::new()),
            Guard::Tagged(tag) => Self("tagged", Bytes::copy_from_slice(tag)),
            Guard::Equals(value) => match value.stream_id() {
                Some(id) => Self("stream", format!("{id:032x}").into()),
                None => {
                    // Past its own limit, the server hangs up on everyone who shares the connection.
                    Limit::Value.check(value.size(), MAX_VALUE_LEN)?;
                    Self("equals", Value::clone(value).into_bytes()?)
                }
            },
        })
    }

    pub(super) fn add_to(&self, call: Invocation) -> Invocation {
        call.arg(self.0).value(&self.1)
    }
}

pub(super) enum Action {
    Set(Bytes),
    Commit(Arc<Chunks>),
    Expire,
    Delete,
}

pub(super) struct Write {
    guard: GuardArgs,
    pub(super) action: Action,
    expiry: ExpiryArgs,
    pub(super) labels: Labels,
    /// Whether the labels of a live value take the place of `labels`.
    pub(super) keeps_labels: bool,
}

impl Write {
    pub(super) fn new(guard: &Guard, action: Action, expiry: ExpiryArgs) -> Result<Self, Error> {
        let guard = GuardArgs::of(guard)?;
        Ok(Self { guard, action, expiry, labels: Labels::default(), keeps_labels: false })
    }

    pub(super) fn set(guard: &Guard, value: Bytes, expiry: ExpiryArgs) -> Result<Self, Error> {
        Self::new(guard, Action::Set(value), expiry)
    }

    pub(super) fn delete(guard: &Guard) -> Result<Self, Error> {
        Self::new(guard, Action::Delete, ExpiryArgs::exactly(Lifespan::FOREVER))
    }

    pub(super) fn stores_value(&self) -> bool {
        matches!(self.action, Action::Set(_) | Action::Commit(_))
    }

    pub(super) fn add_to(&self, call: Invocation) -> Invocation {
        let call = self.guard.add_to(call);
        let call = match &self.action {
            Action::Set(value) => {
                let form = if Value::is_envelope(value) { "boxed" } else { "plain" };
                call.arg(form).value(value).arg("")
            }
            Action::Commit(upload) => call.arg(("upload", upload.fields(), upload.key())),
            Action::Expire => call.arg(("expire", "", "")),
            Action::Delete => call.arg(("delete", "", "")),
        };
        call.arg((self.labels.as_bytes(), self.keeps_labels, self.expiry))
    }
}
