//! Finding and ending the sessions of a user.

use std::{
    fmt::Display,
    future::ready,
    time::{Duration, UNIX_EPOCH},
};

use futures_util::{TryStreamExt, future::try_join_all};
use tower_sessions_core::session::Id;

use super::{KvSessionStore, SessionInfo, login};
use crate::protocol::{Error, Key, Timestamp};

const READS_IN_FLIGHT: usize = 64;

impl KvSessionStore {
    /// The live sessions of `user`, the most recently saved first. The cost grows only with that
    /// user's sessions.
    ///
    /// ```
    /// # async fn page(store: tower_ttl::web::KvSessionStore) -> Result<(), tower_ttl::Error> {
    /// for session in store.sessions_of("ada").await? {
    ///     println!("{}: {:?}", session.handle, session.data.get("browser"));
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::InvalidSetting`] without a [`user_field`](Self::user_field), and the store's.
    pub async fn sessions_of(&self, user: impl Display) -> Result<Vec<SessionInfo>, Error> {
        let tag = self.tag_of(user)?;
        self.sessions_tagged(&tag).await
    }

    /// Ends every session of `user`, on all instances, and gives how many there were. The cost
    /// grows only with that user's sessions. No request in flight brings one back, whether it saves
    /// or calls `cycle_id`.
    ///
    /// That includes the request that calls this. To keep its user logged in, as after a change of
    /// password, start a new session:
    ///
    /// ```
    /// # use {tower::BoxError, tower_sessions::Session, tower_ttl::web::KvSessionStore};
    /// # async fn change_password(store: KvSessionStore, session: Session) -> Result<(), BoxError> {
    /// store.revoke_all("ada").await?;
    /// session.flush().await?;
    /// session.insert("user_id", "ada").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As [`sessions_of`](Self::sessions_of). Some sessions may be left by then, so call it again.
    pub async fn revoke_all(&self, user: impl Display) -> Result<u64, Error> {
        let tag = self.tag_of(user)?;
        login::mark_revoked(&self.kv, &tag, None).await?;
        self.kv.delete_tagged(tag).await
    }

    /// Ends the session of `user` that has this [`handle`](SessionInfo::handle), and gives whether there
    /// was one. Another user's handle ends nothing, so the handle may come from the client.
    ///
    /// ```
    /// # async fn end(store: tower_ttl::web::KvSessionStore) -> Result<(), tower_ttl::Error> {
    /// if let Some(stalest) = store.sessions_of("ada").await?.pop() {
    ///     store.revoke("ada", &stalest.handle).await?;
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As [`sessions_of`](Self::sessions_of).
    pub async fn revoke(&self, user: impl Display, handle: &str) -> Result<bool, Error> {
        let tag = self.tag_of(user)?;
        login::mark_revoked(&self.kv, &tag, Some(handle)).await?;
        let mut sessions = self.sessions_tagged(&tag).await?;
        sessions.retain(|session| session.handle == handle);
        try_join_all(sessions.iter().map(|session| self.kv.delete(self.key(&session.id)))).await?;
        Ok(!sessions.is_empty())
    }

    /// Puts the sessions that were stored without a [`user_field`](Self::user_field) into the index.
    ///
    /// Such a session otherwise joins when it is next loaded, and until then
    /// [`revoke_all`](Self::revoke_all) misses it. This reads every session, so call it once, when
    /// all instances have the setting.
    ///
    /// ```
    /// # async fn upgrade(kv: tower_ttl::Kv) -> Result<(), tower_ttl::Error> {
    /// let store = tower_ttl::web::KvSessionStore::new(kv).user_field("user_id");
    /// store.index_existing().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// As [`sessions_of`](Self::sessions_of).
    pub async fn index_existing(&self) -> Result<(), Error> {
        self.require_user_field()?;
        let ids = self.kv.keys(&self.prefix).await?.try_filter_map(|key| ready(Ok(self.id(&key))));
        let reads = ids.map_ok(|id| self.read_and_index(id)).try_buffer_unordered(READS_IN_FLIGHT);
        reads.try_for_each(|_| ready(Ok(()))).await
    }

    async fn sessions_tagged(&self, tag: &str) -> Result<Vec<SessionInfo>, Error> {
        let ids = self.kv.tagged(tag).await?.try_filter_map(|key| ready(Ok(self.id(&key))));
        let reads = ids.map_ok(|id| self.describe(id, tag)).try_buffer_unordered(READS_IN_FLIGHT);
        let found: Vec<_> = reads.try_collect().await?;
        let mut sessions: Vec<_> = found.into_iter().flatten().collect();
        sessions.sort_by_key(|session| std::cmp::Reverse(session.saved_at));
        Ok(sessions)
    }

    /// `None` if the session has ended, or changed its user, since it was listed.
    async fn describe(&self, id: Id, tag: &str) -> Result<Option<SessionInfo>, Error> {
        let Some((stored, _)) = self.read(&id).await? else { return Ok(None) };
        let now = self.now().await?;
        let left = self.left(&stored, now);
        let time = |ms| UNIX_EPOCH + Duration::from_millis(Timestamp::from_millis(ms).as_millis());
        Ok(stored.login.filter(|login| login.tag == tag).map(|login| SessionInfo {
            handle: login.handle,
            logged_in_at: time(login.at),
            saved_at: time(stored.saved.unwrap_or(login.at)),
            expires_at: now.plus(left.as_millis() as u64).to_system_time(),
            data: stored.data.into_owned(),
            id,
        }))
    }

    fn id(&self, key: &Key) -> Option<Id> {
        key.as_str()?.strip_prefix(&self.prefix)?.parse().ok()
    }

    fn tag_of(&self, user: impl Display) -> Result<String, Error> {
        self.require_user_field()?;
        Ok(login::user_tag(&self.prefix, &user.to_string()))
    }

    fn require_user_field(&self) -> Result<(), Error> {
        let unset = || Error::invalid_setting("finding a user's sessions needs a `user_field`");
        self.user_field.as_ref().map(drop).ok_or_else(unset)
    }
}
