//! Every place where a request or a response holds a payload, for layers that transform payloads.

use bytes::Bytes;
use futures_util::TryStreamExt;

use super::{
    Error, Evicted, Expirations, Expired, Found, Guard, LogReply, Op, Payload, Response, Value,
};

impl Op {
    /// Replaces each value, also that of a [`Guard::Equals`], with what `map` gives.
    ///
    /// A mapped guard holds only if `map` always gives the same result for the same value. With any
    /// other `map`, take the guard out first, as [`CodecLayer`](crate::store::CodecLayer) does.
    ///
    /// ```
    /// use tower_ttl::Request;
    ///
    /// let op = Request::set("a", "hello").op.map_payloads(|value| {
    ///     value.try_map_bytes(|bytes| Ok(bytes.to_ascii_uppercase().into()))
    /// })?;
    /// assert_eq!(op.describe().value, Some(&"HELLO".into()));
    /// # Ok::<_, tower_ttl::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `map`. [`Error::Unsupported`] for an `Upload`, whose body is no value, and for an
    /// `Increment`, in which the store would interpret the mapped form.
    pub fn map_payloads(
        mut self,
        map: impl Fn(Value) -> Result<Value, Error>,
    ) -> Result<Self, Error> {
        let replace = |value: &mut Value| map(value.clone()).map(|mapped| *value = mapped);
        let replace_in_guard = |guard: &mut Guard| match guard {
            Guard::Equals(value) => replace(value),
            Guard::Always | Guard::Absent | Guard::Present | Guard::Tagged(_) => Ok(()),
        };
        match &mut self {
            Self::Set { key: _, value, guard } => {
                replace(value)?;
                replace_in_guard(guard)?;
            }
            Self::Delete { key: _, guard } | Self::Expire { key: _, guard } => {
                replace_in_guard(guard)?;
            }
            Self::Commit(commit) => {
                for put in &mut commit.puts {
                    match &mut put.payload {
                        Payload::New(value) => replace(value)?,
                        Payload::Of(_) => {}
                    }
                }
            }
            Self::Upload { .. } => {
                return Err(Error::unsupported("an upload through a layer that maps values"));
            }
            Self::Increment { .. } => {
                return Err(Error::unsupported("an increment through a layer that maps values"));
            }
            Self::Atomic(calls) => {
                let map: &dyn Fn(Value) -> Result<Value, Error> = &map;
                for call in calls {
                    call.op = std::mem::replace(&mut call.op, Self::Close).map_payloads(map)?;
                }
            }
            Self::Get { .. }
            | Self::GetMany { .. }
            | Self::Groups { .. }
            | Self::DeleteGroup(_)
            | Self::Has { .. }
            | Self::Ttl { .. }
            | Self::Load { .. }
            | Self::Take { .. }
            | Self::Copy { .. }
            | Self::Move { .. }
            | Self::Keys { .. }
            | Self::Tagged { .. }
            | Self::Clear { .. }
            | Self::Watch { .. }
            | Self::Sweep
            | Self::Ping
            | Self::Stats
            | Self::StartEvents(_)
            | Self::Subscribe(_)
            | Self::Close
            | Self::Hello(_)
            | Self::DeleteDue(_)
            | Self::Read { .. }
            | Self::Due { .. }
            | Self::Log(_) => {}
        }
        Ok(self)
    }
}

impl Response {
    /// Replaces each value, also those of evictions and events, with what `map` gives.
    ///
    /// One bad value does not hold up the others. If `map` fails, an entry of a snapshot becomes
    /// [`Found::Damaged`], and an event or an eviction goes on without its value.
    ///
    /// ```
    /// use tower_ttl::Response;
    ///
    /// let answer = Response::Value("HELLO".into()).map_payloads(|value| {
    ///     value.try_map_bytes(|bytes| Ok(bytes.to_ascii_lowercase().into()))
    /// })?;
    /// assert_eq!(answer.into_value()?, Some("hello".into()));
    /// # Ok::<_, tower_ttl::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `map`, for a `Value`, `Values` or an `Entry`.
    pub fn map_payloads(
        self,
        map: impl Fn(Value) -> Result<Value, Error> + Send + 'static,
    ) -> Result<Self, Error> {
        Ok(match self {
            Self::Value(value) => Self::Value(map(value)?),
            Self::Values(values) => {
                let values = values.into_iter().map(|value| value.map(&map).transpose());
                Self::Values(values.collect::<Result<_, _>>()?)
            }
            Self::Entry(entry) => Self::Entry(Box::new((map(entry.0)?, entry.1))),
            Self::Written(mut outcomes) => {
                let evicted = outcomes.take_evicted().into_iter().map(|Evicted { key, value }| {
                    Evicted { key, value: value.and_then(|value| map(value).ok()) }
                });
                Self::Written(outcomes.evicting(evicted.collect()))
            }
            Self::Events(events) => {
                Self::Events(Expirations::new(events.map_ok(move |mut event: Expired| {
                    map_event_value(&mut event.value, &map);
                    event
                })))
            }
            Self::Snapshot(mut snapshot) => {
                for found in &mut snapshot.found {
                    if let Found::Entry(entry) = found {
                        match entry.payload.take().map(&map).transpose() {
                            Ok(payload) => entry.payload = payload,
                            Err(error) => *found = Found::Damaged(error),
                        }
                    }
                }
                Self::Snapshot(snapshot)
            }
            Self::Log(mut reply) => {
                let events = match &mut *reply {
                    LogReply::Page(page) => Vec::from_iter(&mut page.events),
                    LogReply::Leased(leased) => {
                        leased.event.iter_mut().map(|(event, _)| event).collect()
                    }
                    LogReply::Done
                    | LogReply::Status(_)
                    | LogReply::Trimmed(_)
                    | LogReply::NoSuchGroup => Vec::new(),
                };
                events.into_iter().for_each(|event| map_event_value(&mut event.value, &map));
                Self::Log(reply)
            }
            Self::Missing
            | Self::Present
            | Self::Remaining(_)
            | Self::Keys(_)
            | Self::Count(_)
            | Self::Groups(_)
            | Self::Swept(_)
            | Self::Stats(_)
            | Self::Capabilities(_)
            | Self::Changes(_)
            | Self::Done
            | Self::Unsupported => self,
        })
    }
}

fn map_event_value(value: &mut Option<Bytes>, map: impl Fn(Value) -> Result<Value, Error>) {
    match value.take().map(|bytes| map(bytes.into())).transpose() {
        // The event of a stream has no value.
        Ok(mapped) => *value = mapped.and_then(|mapped| mapped.into_bytes().ok()),
        Err(error) => tracing::warn!(%error, "an expiry event goes out without its value"),
    }
}

impl Value {
    /// As [`map_bytes`](Self::map_bytes), with a `map` that may fail.
    ///
    /// # Errors
    ///
    /// Those of `map`, and [`Error::Unsupported`] for a stream, so that none passes untransformed.
    pub fn try_map_bytes(
        self,
        map: impl FnOnce(Bytes) -> Result<Bytes, Error>,
    ) -> Result<Self, Error> {
        if self.is_stream() {
            return Err(Error::unsupported("a stream through a layer that maps bytes"));
        }
        let mut failure = None;
        let mapped = self.map_bytes(|bytes| {
            map(bytes).map_err(|error| failure = Some(error)).unwrap_or_default()
        });
        failure.map_or(Ok(mapped), Err)
    }

    /// Puts the attributes beside the payload, if a store of bytes gave them back inside it.
    ///
    /// Do not call it on a value from a [native](super::Kind::Native) store. That is a payload,
    /// even if it looks like an envelope.
    #[must_use]
    pub fn unpack(self) -> Self {
        if self.lifespan().is_some() {
            return self;
        }
        match self.open() {
            (payload, Some(attributes)) => payload.with_attributes(attributes),
            (stream, None) => stream,
        }
    }
}
