use std::{collections::HashMap, fmt, time::SystemTime};

use tower_sessions_core::{Session, session::Id};

/// One live session of a user, for a "your devices" page. It does not reveal the cookie's id.
///
/// See [`KvSessionStore::sessions_of`](super::KvSessionStore::sessions_of).
#[derive(Clone)]
pub struct SessionInfo {
    /// Names the session to [`revoke`](super::KvSessionStore::revoke). It is random, and safe to show.
    pub handle: String,
    /// When the session became this user's, or else when it joined the index.
    pub logged_in_at: SystemTime,
    /// When the session was last saved.
    pub saved_at: SystemTime,
    /// When the session ends, unless it is saved again. `None` is beyond the year 9999.
    pub expires_at: Option<SystemTime>,
    /// What the app has put into the session, such as the name of the browser.
    pub data: HashMap<String, serde_json::Value>,
    pub(super) id: Id,
}

impl SessionInfo {
    /// Whether this is `session`, so that a page can say "this device".
    pub fn is(&self, session: &Session) -> bool {
        session.id() == Some(self.id)
    }
}

impl fmt::Debug for SessionInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionInfo")
            .field("handle", &self.handle)
            .field("logged_in_at", &self.logged_in_at)
            .field("saved_at", &self.saved_at)
            .field("expires_at", &self.expires_at)
            .finish_non_exhaustive()
    }
}
