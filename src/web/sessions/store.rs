//! The store's settings, and how it reads and writes one session.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use quick_cache::sync::Cache;
use tower_sessions_core::session::Id;

use super::{
    custom_clock::Ends,
    login::{self, Data, Login},
    record::Stored,
    user::UserField,
};
use crate::{
    client::{Kv, json},
    protocol::{Error, Expiry, Guard, Key, Op, Request, SharedClock, Timestamp},
    web::authority,
};

/// Enough for the sessions that are between their load and their save.
const REMEMBERED: usize = 8192;
/// Each further attempt needs a save without the index to get in between.
const MAX_INDEX_ATTEMPTS: usize = 8;

/// A tower-sessions store over any [`Kv`] that has a `TtlLayer`. It needs no deletion task.
///
/// A session that `Session::flush` has ended stays ended, whatever other requests still save:
///
/// - A save only updates a session that is still there.
/// - A new session always gets a new id, never one that a client has held.
/// - Over a [`Fanout`](crate::store::Fanout), sessions are read from its last target alone.
///
/// So log out with `flush`. Log in with `cycle_id`, and call it only then, since it makes a new session
/// of whatever its request has loaded. After `Session::clear` alone, a login keeps the cookie's id,
/// and is not saved if that session has ended.
///
/// `Session::clear` and `Session::remove` only change the data, and of
/// concurrent requests the last to save wins. Do not combine this store with `CachingSessionStore`,
/// whose saves bring a deleted session back into its cache.
///
/// With a [`user_field`](Self::user_field), it can list a user's sessions and end them.
///
/// Sessions follow the layer's [clock](crate::TtlLayer::clock), so a test can move their time.
///
/// A record that does not decode counts as no session, and is logged. Data that would not load
/// again, such as a value nested more than 125 deep, is refused when it is saved.
///
/// ```
/// use std::time::Duration;
/// use tower::Layer;
/// use tower_sessions::SessionManagerLayer;
/// use tower_ttl::{Expiry, Kv, TtlLayer, store::Memory, web::KvSessionStore};
///
/// let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
/// let store = KvSessionStore::new(kv).max_age(Duration::from_secs(12 * 3600));
/// let layer = SessionManagerLayer::new(store);
/// ```
#[derive(Clone, Debug)]
pub struct KvSessionStore {
    pub(super) kv: Kv,
    pub(super) prefix: String,
    pub(super) cap: Option<Cap>,
    pub(super) user_field: Option<UserField>,
    pub(super) ends: Ends,
}

#[derive(Clone, Debug)]
pub(super) struct Cap {
    max_age: Duration,
    /// When each recently loaded session was created. That never changes, and it spares a save a read.
    pub(super) created: Arc<Cache<Id, u64>>,
}

impl KvSessionStore {
    /// Keeps sessions under the keys `session:<id>`.
    pub fn new(kv: Kv) -> Self {
        Self { kv, prefix: "session:".into(), cap: None, user_field: None, ends: Ends::default() }
    }

    /// Puts `prefix` before each id, in place of `session:`.
    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Ends each session this long after it was created, however often it is saved.
    ///
    /// `Session::cycle_id` creates a new session from the data that its request loaded, so it starts
    /// the count again. Call it when the user has proved who they are, and not on every request.
    #[must_use]
    pub fn max_age(self, max_age: Duration) -> Self {
        Self { cap: Some(Cap { max_age, created: Arc::new(Cache::new(REMEMBERED)) }), ..self }
    }

    /// Indexes each session by the user in this field of its data, for
    /// [`sessions_of`](Self::sessions_of) and [`revoke_all`](Self::revoke_all).
    ///
    /// The user is a string or a number, and `42` is the same user as `"42"`. A session without the
    /// field, or with null in it, is nobody's. Any other value is refused when it is saved.
    ///
    /// A user's session is loaded with one more field, `tower-ttl.login`. Leave it in place: it keeps
    /// a request in flight from undoing a revocation.
    ///
    /// ```
    /// # fn store(kv: tower_ttl::Kv) -> tower_ttl::web::KvSessionStore {
    /// tower_ttl::web::KvSessionStore::new(kv).user_field("user_id")
    /// # }
    /// ```
    #[must_use]
    pub fn user_field(self, field: impl Into<String>) -> Self {
        self.nested_user_field(field, "")
    }

    /// As [`user_field`](Self::user_field), for a user inside the field's value, at a JSON pointer.
    ///
    /// ```
    /// # fn store(kv: tower_ttl::Kv) -> tower_ttl::web::KvSessionStore {
    /// // For `session.insert("auth", json!({ "user": { "id": 42 } }))`.
    /// tower_ttl::web::KvSessionStore::new(kv).nested_user_field("auth", "/user/id")
    /// # }
    /// ```
    #[must_use]
    pub fn nested_user_field(self, field: impl Into<String>, pointer: impl Into<String>) -> Self {
        Self { user_field: Some(UserField { name: field.into(), pointer: pointer.into() }), ..self }
    }

    pub(super) fn key(&self, id: &Id) -> Key {
        Key::joined(self.prefix.as_bytes(), id.to_string().as_bytes())
    }

    pub(super) fn left(&self, stored: &Stored<'_>, now: Timestamp) -> Duration {
        stored.left(self.cap.as_ref().map(|cap| cap.max_age), now)
    }

    pub(super) async fn clock(&self) -> Result<SharedClock, Error> {
        Ok(self.kv.capabilities().await?.clock.clone().unwrap_or_default())
    }

    pub(super) async fn now(&self) -> Result<Timestamp, Error> {
        Ok(self.clock().await?.now())
    }

    /// The tag of the user in `data`, or why that is no user.
    pub(super) fn tag_in(&self, data: &Data) -> Result<Option<String>, &'static str> {
        let Some(field) = &self.user_field else { return Ok(None) };
        Ok(field.user_in(data)?.map(|user| login::user_tag(&self.prefix, &user)))
    }

    /// The live session, and the bytes that it was read from.
    pub(super) async fn read(&self, id: &Id) -> Result<Option<(Stored<'static>, Bytes)>, Error> {
        let Some(bytes) = authority::get(&self.kv, self.key(id)).await? else { return Ok(None) };
        let Some(stored) = Stored::decode(&bytes) else {
            // An error would also fail `cycle_id`, and so keep this browser from logging in.
            tracing::warn!("a session record does not decode, and counts as no session");
            return Ok(None);
        };
        if let Some((cap, created)) = self.cap.as_ref().zip(stored.created) {
            cap.created.insert(*id, created);
        }
        let clock = self.clock().await?;
        if let Some(date) = stored.expiry_date() {
            self.ends.remember(date, stored.ends, &clock);
        }
        let is_live = !self.left(&stored, clock.now()).is_zero();
        Ok(is_live.then_some((stored, bytes)))
    }

    /// Reads a session, and first puts it into the index if it has a user and is not there.
    pub(super) async fn read_and_index(&self, id: Id) -> Result<Option<Stored<'static>>, Error> {
        for _ in 0..MAX_INDEX_ATTEMPTS {
            let Some((stored, bytes)) = self.read(&id).await? else { return Ok(None) };
            let indexed_as = stored.login.as_ref().map(|login| &login.tag);
            let tag =
                self.tag_in(&stored.data).ok().flatten().filter(|tag| Some(tag) != indexed_as);
            let Some(tag) = tag else { return Ok(Some(stored)) };
            let now = self.now().await?;
            let stored = stored.with_login(Some(Login::begin(&self.kv, tag, now).await?), now);
            let value = json::encode(&stored).map_err(Error::damaged)?;
            if self.write(&id, &stored, value, Guard::equals(bytes), Expiry::Keep).await? {
                return Ok(Some(stored));
            }
        }
        Err(Error::Busy)
    }

    /// Stores `value`, which encodes `stored`, and gives whether `guard` held.
    pub(super) async fn write(
        &self,
        id: &Id,
        stored: &Stored<'_>,
        value: Bytes,
        guard: Guard,
        expiry: Expiry,
    ) -> Result<bool, Error> {
        let set = Op::Set { key: self.key(id), value: value.into(), guard };
        let mut set = Request::from(set).ttl(expiry);
        if let Some(login) = &stored.login {
            set.extensions.add_tag(&login.tag);
        }
        authority::send(&self.kv, set).await?.into_committed()
    }
}
