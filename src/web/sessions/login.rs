//! What ties a session to its user, and the marks that a revocation leaves.
//!
//! Deleting a user's sessions does not stop `Session::cycle_id`, which deletes a session itself and
//! later creates one from the data that its request had loaded. So that data carries its [`Login`], a
//! revocation leaves a mark before it deletes, and a new session is checked against the marks after it
//! is written. Whichever comes first, either the revocation finds the session or the check finds the mark.

use std::{collections::HashMap, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use tower_sessions_core::session::Id;

use crate::{
    client::Kv,
    protocol::{Error, Key, Timestamp},
    web::{authority, digest::Digest},
};

/// Where a loaded session's data has its [`Login`]. tower-sessions passes nothing else on to `create`.
pub(super) const FIELD: &str = "tower-ttl.login";
/// The folder of the marks, with the version of their format.
const MARKS: &str = "session-revoked/1";
/// A mark has to outlast only the requests that were in flight when it was made.
const MARK_TTL: Duration = Duration::from_secs(24 * 3600);

pub(super) type Data = HashMap<String, Json>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Login {
    /// The [`user_tag`], which the session's entry carries.
    pub(super) tag: String,
    /// Names the login to its user, and stays the same through `cycle_id`.
    pub(super) handle: String,
    /// The mark of the user's last `revoke_all` before the login, if that was still there.
    after: Option<String>,
    /// In epoch milliseconds.
    pub(super) at: u64,
}

impl Login {
    pub(super) async fn begin(kv: &Kv, tag: String, now: Timestamp) -> Result<Self, Error> {
        let after = read_mark(kv, mark_key(&tag, None)).await?;
        Ok(Self { tag, handle: random_name(), after, at: now.as_millis() })
    }

    /// The login that `data` was loaded with.
    pub(super) fn carried_by(data: &Data) -> Option<Self> {
        Self::deserialize(data.get(FIELD)?).ok()
    }

    pub(super) fn put_into(&self, data: &mut Data) {
        data.extend(serde_json::to_value(self).map(|login| (FIELD.into(), login)));
    }

    pub(super) async fn is_revoked(&self, kv: &Kv) -> Result<bool, Error> {
        let of_all = read_mark(kv, mark_key(&self.tag, None)).await?;
        Ok(of_all.is_some() && of_all != self.after
            || read_mark(kv, mark_key(&self.tag, Some(&self.handle))).await?.is_some())
    }
}

/// Stores with different prefixes have different users, and a user's name may be of any length.
pub(super) fn user_tag(prefix: &str, user: &str) -> String {
    format!("session-user:{}", Digest::of(&[prefix.as_bytes(), user.as_bytes()]))
}

/// Marks one login of a user as revoked, or with no `handle` all that have begun.
pub(super) async fn mark_revoked(kv: &Kv, tag: &str, handle: Option<&str>) -> Result<(), Error> {
    kv.set(mark_key(tag, handle), random_name()).ttl(MARK_TTL).await
}

fn mark_key(tag: &str, handle: Option<&str>) -> Key {
    let digest = match handle {
        Some(handle) => Digest::of(&[tag.as_bytes(), handle.as_bytes()]),
        None => Digest::of(&[tag.as_bytes()]),
    };
    digest.key(MARKS)
}

async fn read_mark(kv: &Kv, key: Key) -> Result<Option<String>, Error> {
    Ok(authority::get(kv, key).await?.map(|mark| String::from_utf8_lossy(&mark).into()))
}

fn random_name() -> String {
    format!("{:032x}", Id::default().0)
}
