use std::{borrow::Cow, collections::HashMap, sync::Arc, time::Duration};

use async_trait::async_trait;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use tower_sessions_core::{
    SessionStore,
    session::{Id, Record},
    session_store::{Error as StoreError, Result},
};

use crate::{
    client::{Kv, json},
    protocol::{Error, Guard, Key, Op, Request, Response, Timestamp},
};

const FORMAT: u8 = 1;
/// Enough for the sessions that are between their load and their save.
const REMEMBERED: usize = 8192;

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
    kv: Kv,
    prefix: String,
    cap: Option<Cap>,
}

#[derive(Clone, Debug)]
struct Cap {
    max_age: Duration,
    /// When each recently loaded session was created. That never changes, and it spares a save a read.
    created: Arc<Cache<Id, u64>>,
}

/// `docs/formats.md` describes it.
#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    format: u8,
    /// In epoch milliseconds. Kept only under a cap.
    created: Option<u64>,
    /// In epoch nanoseconds.
    expires: i128,
    data: Cow<'a, HashMap<String, serde_json::Value>>,
}

impl Stored<'_> {
    fn expiry_date(&self) -> Option<OffsetDateTime> {
        OffsetDateTime::from_unix_timestamp_nanos(self.expires).ok()
    }

    fn is_valid(&self) -> bool {
        self.format == FORMAT && self.expiry_date().is_some()
    }
}

impl KvSessionStore {
    /// Keeps sessions under the keys `session:<id>`.
    pub fn new(kv: Kv) -> Self {
        Self { kv, prefix: "session:".into(), cap: None }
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

    fn key(&self, id: &Id) -> Key {
        Key::joined(self.prefix.as_bytes(), id.to_string().as_bytes())
    }

    /// How long a session has left at `now`.
    fn left(&self, stored: &Stored<'_>, now: Timestamp) -> Duration {
        let now = i128::from(now.as_millis());
        let cap = stored
            .created
            .zip(self.cap.as_ref())
            .map(|(created, cap)| i128::from(created) + cap.max_age.as_millis() as i128);
        let end = (stored.expires / 1_000_000).min(cap.unwrap_or(i128::MAX));
        Duration::from_millis((end - now).clamp(0, u64::MAX.into()) as u64)
    }

    async fn now(&self) -> Result<Timestamp> {
        Ok(self.kv.capabilities().await.map_err(backend)?.clock.clone().unwrap_or_default().now())
    }

    async fn send(&self, mut request: Request) -> Result<Response> {
        // A copy of a session could outlive a logout in another instance.
        request.extensions.bypass_copies();
        request.extensions.rule_out_foreign_writers();
        self.kv.send(request).await.map_err(backend)
    }

    async fn read(&self, id: &Id) -> Result<Option<Stored<'static>>> {
        let found = self.send(Request::get(self.key(id))).await?;
        let Some(value) = found.into_value().map_err(backend)? else { return Ok(None) };
        let bytes = value.read().await.map_err(backend)?;
        let Some(stored) = json::decode(&bytes).ok().filter(Stored::is_valid) else {
            // An error would also fail `cycle_id`, and so keep this browser from logging in.
            tracing::warn!("a session record does not decode, and counts as no session");
            return Ok(None);
        };
        if let Some((cap, created)) = self.cap.as_ref().zip(stored.created) {
            cap.created.insert(*id, created);
        }
        let now = self.now().await?;
        Ok(Some(stored).filter(|stored| !self.left(stored, now).is_zero()))
    }

    /// Gives whether `guard` held.
    async fn write(&self, record: &Record, created: Option<u64>, guard: Guard) -> Result<bool> {
        let now = self.now().await?;
        let stored = Stored {
            format: FORMAT,
            created: self.cap.as_ref().map(|_| created.unwrap_or(now.as_millis())),
            expires: record.expiry_date.unix_timestamp_nanos(),
            data: Cow::Borrowed(&record.data),
        };
        let value = json::encode(&stored).map_err(StoreError::Encode)?.into();
        let set = Request::from(Op::Set { key: self.key(&record.id), value, guard });
        // The TTL is relative, so it is right whatever a server's clock says.
        self.send(set.ttl(self.left(&stored, now))).await?.into_committed().map_err(backend)
    }
}

#[async_trait]
impl SessionStore for KvSessionStore {
    async fn create(&self, record: &mut Record) -> Result<()> {
        // After `Session::flush`, the record still has the id from the request's cookie.
        record.id = Id::default();
        // An id has 128 random bits, so a collision means that something is broken.
        let created = self.write(record, None, Guard::Absent).await?;
        created.then_some(()).ok_or_else(|| StoreError::Backend("a new session id is taken".into()))
    }

    async fn save(&self, record: &Record) -> Result<()> {
        let mut created = self.cap.as_ref().and_then(|cap| cap.created.get(&record.id));
        if self.cap.is_some() && created.is_none() {
            let Some(stored) = self.read(&record.id).await? else { return Ok(()) };
            created = stored.created;
        }
        self.write(record, created, Guard::Present).await.map(drop)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let Some(stored) = self.read(id).await? else { return Ok(None) };
        let expiry_date = stored.expiry_date();
        Ok(expiry_date.map(|expiry_date| Record {
            id: *id,
            data: stored.data.into_owned(),
            expiry_date,
        }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        self.kv.delete(self.key(id)).await.map(drop).map_err(backend)
    }
}

fn backend(error: Error) -> StoreError {
    StoreError::Backend(error.to_string())
}
