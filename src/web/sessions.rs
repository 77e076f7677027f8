use std::{borrow::Cow, collections::HashMap, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use tower_sessions_core::{
    SessionStore,
    session::{Id, Record},
    session_store::{Error as StoreError, Result},
};

use crate::{
    Kv,
    protocol::{Error, Key, Timestamp},
};

const FORMAT: u8 = 1;
/// Ids have 128 random bits, so this many collisions in a row mean that something is broken.
const MAX_COLLISIONS: usize = 8;

/// A tower-sessions store over any [`Kv`] that has a `TtlLayer`. It needs no deletion task.
///
/// Saving only ever updates a session that is still there, so a slow request cannot undo a logout.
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
    max_age: Option<Duration>,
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

impl KvSessionStore {
    /// Keeps sessions under the keys `session:<id>`.
    pub fn new(kv: Kv) -> Self {
        Self { kv, prefix: "session:".into(), max_age: None }
    }

    /// Puts `prefix` before each id, in place of `session:`.
    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Ends each session this long after it was created, however often it is saved. A save then
    /// takes a read as well.
    ///
    /// `Session::cycle_id` creates a new session, so it starts the count again. Call it when the user
    /// has proved who they are, and not on every request.
    #[must_use]
    pub fn max_age(self, max_age: Duration) -> Self {
        Self { max_age: Some(max_age), ..self }
    }

    fn key(&self, id: &Id) -> Key {
        Key::joined(self.prefix.as_bytes(), id.to_string().as_bytes())
    }

    /// How long a session has left at `now`.
    fn left(&self, stored: &Stored<'_>, now: Timestamp) -> Duration {
        let now = i128::from(now.as_millis());
        let cap = stored
            .created
            .zip(self.max_age)
            .map(|(created, max)| i128::from(created) + max.as_millis() as i128);
        let end = (stored.expires / 1_000_000).min(cap.unwrap_or(i128::MAX));
        Duration::from_millis((end - now).clamp(0, u64::MAX.into()) as u64)
    }

    async fn read(&self, id: &Id) -> Result<Option<Stored<'static>>> {
        let Some(json) = self.kv.get(self.key(id)).await.map_err(backend)? else { return Ok(None) };
        // serde's message could quote the session.
        let stored = serde_json::from_slice::<Stored<'_>>(&json)
            .ok()
            .filter(|stored| stored.format == FORMAT);
        let stored = stored
            .ok_or_else(|| StoreError::Decode(format!("not a session of format {FORMAT}")))?;
        let now = self.kv.greet().await.map_err(backend)?.now();
        Ok(Some(stored).filter(|stored| !self.left(stored, now).is_zero()))
    }

    /// Gives the JSON and its TTL. That is relative, so it is right whatever a server's clock says.
    async fn encode(&self, record: &Record, created: Option<u64>) -> Result<(Bytes, Duration)> {
        let now = self.kv.greet().await.map_err(backend)?.now();
        let stored = Stored {
            format: FORMAT,
            created: self.max_age.map(|_| created.unwrap_or(now.as_millis())),
            expires: record.expiry_date.unix_timestamp_nanos(),
            data: Cow::Borrowed(&record.data),
        };
        let json =
            serde_json::to_vec(&stored).map_err(|error| StoreError::Encode(error.to_string()))?;
        Ok((json.into_boxed_slice().into(), self.left(&stored, now)))
    }
}

#[async_trait]
impl SessionStore for KvSessionStore {
    async fn create(&self, record: &mut Record) -> Result<()> {
        let (json, ttl) = self.encode(record, None).await?;
        for _ in 0..MAX_COLLISIONS {
            if self
                .kv
                .set(self.key(&record.id), json.clone())
                .ttl(ttl)
                .private_key()
                .if_absent()
                .await
                .map_err(backend)?
            {
                return Ok(());
            }
            record.id = Id::default();
        }
        Err(StoreError::Backend("every new session id is taken".into()))
    }

    async fn save(&self, record: &Record) -> Result<()> {
        let mut created = None;
        if self.max_age.is_some() {
            let Some(stored) = self.read(&record.id).await? else { return Ok(()) };
            created = stored.created;
        }
        let (json, ttl) = self.encode(record, created).await?;
        self.kv
            .set(self.key(&record.id), json)
            .ttl(ttl)
            .private_key()
            .if_present()
            .await
            .map(drop)
            .map_err(backend)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let Some(stored) = self.read(id).await? else { return Ok(None) };
        let expiry_date = OffsetDateTime::from_unix_timestamp_nanos(stored.expires);
        let expiry_date = expiry_date.map_err(|error| StoreError::Decode(error.to_string()))?;
        Ok(Some(Record { id: *id, data: stored.data.into_owned(), expiry_date }))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        self.kv.delete(self.key(id)).await.map(drop).map_err(backend)
    }
}

fn backend(error: Error) -> StoreError {
    StoreError::Backend(error.to_string())
}
