//! Every place where a request or a response holds a key, for layers that rewrite keys.

use std::future::ready;

use futures_util::TryStreamExt;

use super::{
    Commit, Evicted, Expirations, Expired, Found, GroupInfo, GroupStatus, Guard, Key, Listed,
    Listing, LogOp, LogReply, LogSettings, Logged, Op, Payload, Request, Response, Value,
};

impl Request {
    /// As [`Op::map_keys`], and also for the tags that a write to a native store has in its extensions.
    #[must_use]
    pub fn map_keys(self, map: impl Fn(Key) -> Key) -> Self {
        let Self { op, mut extensions } = self;
        if let Some(labels) = extensions.labels() {
            extensions.set_labels(labels.map_tags(|tag| Some(map(tag))));
        }
        Self { op: op.map_keys(map), extensions }
    }
}

impl Op {
    /// Replaces each key, key prefix, tag and stored group name with what `map` gives.
    ///
    /// Listings and subscriptions select by prefix, so `map` must give distinct keys distinct
    /// results, and a key that starts with another a result that starts with the other's.
    ///
    /// ```
    /// use tower_ttl::{Key, Request};
    ///
    /// let op = Request::get("cart").op.map_keys(|key| Key::joined(b"shop:", &key));
    /// assert_eq!(op.key().unwrap(), "shop:cart");
    /// ```
    #[must_use]
    pub fn map_keys(mut self, map: impl Fn(Key) -> Key) -> Self {
        let replace = |key: &mut Key| *key = map(std::mem::take(key));
        let replace_tags = |value: &mut Value| map_tags(value, |tag| Some(map(tag)));
        let replace_in_guard = |guard: &mut Guard| match guard {
            Guard::Equals(value) => replace_tags(value),
            Guard::Tagged(tag) => replace(tag),
            Guard::Always | Guard::Absent | Guard::Present => {}
        };
        match &mut self {
            Self::Get { key }
            | Self::Has { key }
            | Self::Ttl { key }
            | Self::Load { key, renew: _ }
            | Self::Take { key }
            | Self::Increment { key, by: _ }
            | Self::Groups { prefix: key }
            | Self::Upload { key, body: _ }
            | Self::Keys { prefix: key }
            | Self::Clear { prefix: key }
            | Self::Watch { prefix: key }
            | Self::Tagged { tag: key } => replace(key),
            Self::Set { key, value, guard } => {
                replace(key);
                replace_tags(value);
                replace_in_guard(guard);
            }
            Self::Delete { key, guard } | Self::Expire { key, guard } => {
                replace(key);
                replace_in_guard(guard);
            }
            Self::Copy { from, to } | Self::Move { from, to } => {
                replace(from);
                replace(to);
            }
            Self::StartEvents(settings) => map_covered(settings, &map),
            // A group is stored under a name that includes the subscription's prefix.
            Self::Subscribe(subscription) | Self::DeleteGroup(subscription) => {
                replace(&mut subscription.prefix)
            }
            Self::DeleteDue(due) => due.iter_mut().for_each(|(key, _)| replace(key)),
            Self::Atomic(calls) => {
                let map: &dyn Fn(Key) -> Key = &map;
                *calls = calls.drain(..).map(|call| call.map_keys(map)).collect();
            }
            Self::GetMany { keys } | Self::Read { keys, payloads: _ } => {
                keys.iter_mut().for_each(replace)
            }
            Self::Commit(commit) => {
                let Commit { checks, events, puts, deletes, now: _, valid_until: _ } =
                    &mut **commit;
                checks.iter_mut().for_each(|check| replace(&mut check.key));
                events.iter_mut().for_each(|event| replace(&mut event.key));
                deletes.iter_mut().for_each(replace);
                for put in puts {
                    replace(&mut put.key);
                    put.attributes.labels = put.attributes.labels.map_tags(|tag| Some(map(tag)));
                    match &mut put.payload {
                        Payload::Of(source) => replace(source),
                        Payload::New(_) => {}
                    }
                }
            }
            Self::Log(op) => match &mut **op {
                LogOp::Configure(settings) => map_covered(settings, &map),
                LogOp::Read { prefix, from: _, limit: _ } => replace(prefix),
                LogOp::Join { group }
                | LogOp::Ack { group, number: _ }
                | LogOp::DeleteGroup { group } => replace(group),
                LogOp::Lease(request) => {
                    replace(&mut request.group);
                    replace(&mut request.prefix);
                }
                LogOp::Status | LogOp::Trim(_) => {}
            },
            Self::Sweep
            | Self::Ping
            | Self::Stats
            | Self::Close
            | Self::Hello(_)
            | Self::Due { now: _ } => {}
        }
        self
    }
}

impl Response {
    /// Undoes [`Op::map_keys`]. Where `map` gives `None`, the key is not the caller's, and its
    /// listed key, eviction, event, tag or group is left out. Such an event is acknowledged, since the
    /// caller's group would get it again and again.
    ///
    /// It sees only the tags in attributes that are beside their payload: see [`Value::unpack`].
    ///
    /// ```
    /// use tower_ttl::{Key, Response};
    ///
    /// let stored = Response::Keys(["shop:cart", "blog:draft"].map(Key::new).into_iter().collect());
    /// let ours = stored.map_keys(|key| key.strip_prefix(b"shop:").map(Key::new));
    /// ```
    #[must_use]
    pub fn map_keys(self, map: impl Fn(Key) -> Option<Key> + Send + 'static) -> Self {
        match self {
            Self::Value(mut value) => {
                map_tags(&mut value, map);
                Self::Value(value)
            }
            Self::Values(mut values) => {
                values.iter_mut().flatten().for_each(|value| map_tags(value, &map));
                Self::Values(values)
            }
            Self::Groups(groups) => {
                let ours =
                    |group: GroupInfo| Some(GroupInfo { prefix: map(group.prefix)?, ..group });
                Self::Groups(groups.into_iter().filter_map(ours).collect())
            }
            Self::Entry(mut entry) => {
                map_tags(&mut entry.0, map);
                Self::Entry(entry)
            }
            Self::Written(mut outcomes) => {
                let evicted = outcomes.take_evicted().into_iter();
                let evicted = evicted.filter_map(|Evicted { key, mut value }| {
                    value.iter_mut().for_each(|value| map_tags(value, &map));
                    Some(Evicted { key: map(key)?, value })
                });
                Self::Written(outcomes.evicting(evicted.collect()))
            }
            Self::Keys(listing) => {
                Self::Keys(Listing::new(listing.try_filter_map(move |Listed { key, deadline }| {
                    ready(Ok(map(key).map(|key| Listed { key, deadline })))
                })))
            }
            Self::Events(events) => {
                Self::Events(Expirations::new(events.try_filter_map(move |mut event: Expired| {
                    let key = map(event.key.clone());
                    async move {
                        let Some(key) = key else { return event.ack().await.map(|()| None) };
                        event.key = key;
                        Ok(Some(event))
                    }
                })))
            }
            Self::Changes(changes) => Self::Changes(changes.map_keys(map)),
            Self::Snapshot(mut snapshot) => {
                for found in &mut snapshot.found {
                    match found {
                        Found::Entry(entry) => {
                            entry.attributes.labels = entry.attributes.labels.map_tags(&map);
                        }
                        Found::Missing | Found::Damaged(_) => {}
                    }
                }
                Self::Snapshot(snapshot)
            }
            Self::Log(mut reply) => {
                map_log_reply(&mut reply, map);
                Self::Log(reply)
            }
            Self::Missing
            | Self::Present
            | Self::Remaining(_)
            | Self::Count(_)
            | Self::Swept(_)
            | Self::Stats(_)
            | Self::Capabilities(_)
            | Self::Done
            | Self::Unsupported => self,
        }
    }
}

fn map_log_reply(reply: &mut LogReply, map: impl Fn(Key) -> Option<Key>) {
    let map_event = |event: Logged| Some(Logged { key: map(event.key.clone())?, ..event });
    match reply {
        LogReply::Status(status) => {
            status.settings = status.settings.take().and_then(|stored| unmap_covered(stored, &map));
            let groups = status.groups.drain(..);
            let ours = |each: GroupStatus| Some(GroupStatus { group: map(each.group)?, ..each });
            status.groups = groups.filter_map(ours).collect();
        }
        LogReply::Page(page) => page.events = page.events.drain(..).filter_map(map_event).collect(),
        LogReply::Leased(leased) => {
            if let Some((event, attempt)) = leased.event.take() {
                leased.event = map_event(event).map(|event| (event, attempt));
                leased.more |= leased.event.is_none();
            }
        }
        LogReply::Done | LogReply::Trimmed(_) | LogReply::NoSuchGroup => {}
    }
}

/// "Every key" is the empty prefix, and is mapped as such.
fn map_covered(settings: &mut LogSettings, map: impl Fn(Key) -> Key) {
    let prefixes = settings.only.take().unwrap_or_else(|| vec![Vec::new()]);
    settings.only = Some(prefixes.into_iter().map(|each| map(each.into()).to_vec()).collect());
}

/// Settings that cover only others' keys are no settings.
fn unmap_covered(mut stored: LogSettings, map: impl Fn(Key) -> Option<Key>) -> Option<LogSettings> {
    if let Some(prefixes) = stored.only.take() {
        let ours = prefixes.into_iter().filter_map(|each| Some(map(each.into())?.to_vec()));
        let ours = Some(Vec::from_iter(ours)).filter(|ours| !ours.is_empty())?;
        stored.only = Some(ours).filter(|ours| !ours.iter().any(Vec::is_empty));
    }
    Some(stored)
}

fn map_tags(value: &mut Value, map: impl Fn(Key) -> Option<Key>) {
    if let Some(mut attributes) = value.attributes()
        && attributes.labels.tags().next().is_some()
    {
        attributes.labels = attributes.labels.map_tags(map);
        *value = value.clone().open().0.with_attributes(attributes);
    }
}
