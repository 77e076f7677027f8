//! A session as it is stored. `docs/formats.md` describes it.

use std::{borrow::Cow, time::Duration};

use serde::{Deserialize, Serialize, Serializer};
use time::OffsetDateTime;
use tower_sessions_core::session::{Id, Record};

use super::login::{self, Data, Login};
use crate::{client::json, protocol::Timestamp};

const FORMAT: u8 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Stored<'a> {
    format: u8,
    /// In epoch milliseconds. Kept only under a cap.
    pub(super) created: Option<u64>,
    /// In epoch nanoseconds.
    expires: i128,
    /// When `expires` comes on the layer's clock, in epoch milliseconds. Kept only under a custom one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) ends: Option<u64>,
    #[serde(serialize_with = "without_login")]
    pub(super) data: Cow<'a, Data>,
    /// A session has one exactly if it is in the index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) login: Option<Login>,
    /// In epoch milliseconds. Kept only with a login.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) saved: Option<u64>,
}

impl<'a> Stored<'a> {
    pub(super) fn new(record: &'a Record, created: Option<u64>, ends: Option<u64>) -> Self {
        let (expires, data) =
            (record.expiry_date.unix_timestamp_nanos(), Cow::Borrowed(&record.data));
        Self { format: FORMAT, created, expires, ends, data, login: None, saved: None }
    }

    pub(super) fn with_login(self, login: Option<Login>, now: Timestamp) -> Self {
        Self { saved: login.as_ref().map(|_| now.as_millis()), login, ..self }
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let is_valid = |stored: &Self| stored.format == FORMAT && stored.expiry_date().is_some();
        json::decode(bytes).ok().filter(is_valid)
    }

    /// How long the session has left at `now`.
    pub(super) fn left(&self, max_age: Option<Duration>, now: Timestamp) -> Duration {
        let cap =
            self.created.zip(max_age).map(|(at, age)| i128::from(at) + age.as_millis() as i128);
        let end =
            self.ends.map_or(self.expires / 1_000_000, i128::from).min(cap.unwrap_or(i128::MAX));
        Duration::from_millis((end - i128::from(now.as_millis())).clamp(0, u64::MAX.into()) as u64)
    }

    pub(super) fn into_record(self, id: Id) -> Option<Record> {
        let (expiry_date, mut data) = (self.expiry_date()?, self.data.into_owned());
        if let Some(login) = self.login {
            login.put_into(&mut data);
        }
        Some(Record { id, data, expiry_date })
    }

    pub(super) fn expiry_date(&self) -> Option<OffsetDateTime> {
        OffsetDateTime::from_unix_timestamp_nanos(self.expires).ok()
    }
}

fn without_login<S: Serializer>(data: &Data, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(data.iter().filter(|(name, _)| *name != login::FIELD))
}
