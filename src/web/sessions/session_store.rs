//! The calls that tower-sessions makes.

use async_trait::async_trait;
use tower_sessions_core::{
    SessionStore,
    session::{Id, Record},
    session_store::{Error as StoreError, Result},
};

use super::{KvSessionStore, login::Login, record::Stored};
use crate::{
    client::json,
    protocol::{Error, Guard},
};

#[async_trait]
impl SessionStore for KvSessionStore {
    async fn create(&self, record: &mut Record) -> Result<()> {
        // After `Session::flush`, the record still has the id from the request's cookie.
        record.id = Id::default();
        let carried = Login::carried_by(&record.data);
        let login = self.login_for(record, carried.as_ref()).await?;
        // An id has 128 random bits, so a collision means that something is broken.
        if !self.write_record(record, None, login.clone(), Guard::Absent).await? {
            return Err(StoreError::Backend("a new session id is taken".into()));
        }
        // This check must follow the write: the docs of `login` say why. No client has the id yet.
        if let Some(carried) = carried
            && carried.is_revoked(&self.kv).await.map_err(backend)?
        {
            return self.delete(&record.id).await;
        }
        if let Some(login) = login {
            login.put_into(&mut record.data);
        }
        Ok(())
    }

    async fn save(&self, record: &Record) -> Result<()> {
        let mut created = self.cap.as_ref().and_then(|cap| cap.created.get(&record.id));
        if self.cap.is_some() && created.is_none() {
            let found = self.read(&record.id).await.map_err(backend)?;
            let Some((stored, _)) = found else { return Ok(()) };
            created = stored.created;
        }
        let carried = Login::carried_by(&record.data);
        let login = self.login_for(record, carried.as_ref()).await?;
        let guard = match &login {
            // Another request may have taken the user out of the session, and so out of reach of a
            // revocation. This one must not put them back.
            Some(kept) if login == carried => Guard::Tagged(Box::new(kept.tag.as_str().into())),
            _ => Guard::Present,
        };
        self.write_record(record, created, login, guard).await.map(drop)
    }

    async fn load(&self, id: &Id) -> Result<Option<Record>> {
        let stored = self.read_and_index(*id).await.map_err(backend)?;
        Ok(stored.and_then(|stored| stored.into_record(*id)))
    }

    async fn delete(&self, id: &Id) -> Result<()> {
        self.kv.delete(self.key(id)).await.map(drop).map_err(backend)
    }
}

impl KvSessionStore {
    /// The login to store `record` with: the `carried` one while the user is the same, or a new one.
    async fn login_for(&self, record: &Record, carried: Option<&Login>) -> Result<Option<Login>> {
        let tag = self.tag_in(&record.data).map_err(|reason| StoreError::Encode(reason.into()))?;
        let Some(tag) = tag else { return Ok(None) };
        if let Some(carried) = carried.filter(|carried| carried.tag == tag) {
            return Ok(Some(carried.clone()));
        }
        let now = self.now().await.map_err(backend)?;
        Login::begin(&self.kv, tag, now).await.map(Some).map_err(backend)
    }

    /// Gives whether `guard` held.
    async fn write_record(
        &self,
        record: &Record,
        created: Option<u64>,
        login: Option<Login>,
        guard: Guard,
    ) -> Result<bool> {
        let clock = self.clock().await.map_err(backend)?;
        let (now, ends) = (clock.now(), self.ends.of(record.expiry_date, &clock));
        let created = self.cap.as_ref().map(|_| created.unwrap_or(now.as_millis()));
        let stored = Stored::new(record, created, ends).with_login(login, now);
        let value = json::encode(&stored).map_err(StoreError::Encode)?;
        // The TTL is relative, so it is right whatever a server's clock says.
        let ttl = self.left(&stored, now).into();
        self.write(&record.id, &stored, value, guard, ttl).await.map_err(backend)
    }
}

fn backend(error: Error) -> StoreError {
    StoreError::Backend(error.to_string())
}
