//! Expiries from numbers and JSON.

use std::time::Duration;

use serde_json::Value as Json;

use super::Error;
use crate::time::{Expiry, Timestamp};

/// Seconds, fractions allowed. Zero and negative numbers mean "expired at once".
impl TryFrom<f64> for Expiry {
    type Error = Error;

    fn try_from(seconds: f64) -> Result<Self, Error> {
        from_seconds(seconds).ok_or_else(|| {
            // JSON has no NaN and no infinities, so they are reported as text.
            let number = serde_json::Number::from_f64(seconds);
            invalid(&number.map_or_else(|| seconds.to_string().into(), Json::Number))
        })
    }
}

/// A number of seconds, `{"ttl": seconds}` or `{"expiresAt": epoch_ms}`. With both fields,
/// `expiresAt` wins. Anything else is invalid, a number in a string too.
impl TryFrom<&Json> for Expiry {
    type Error = Error;

    fn try_from(json: &Json) -> Result<Self, Error> {
        match (json.get("expiresAt"), json.get("ttl")) {
            (Some(deadline), _) => Self::from_epoch_millis(deadline),
            (None, ttl) => {
                let seconds = ttl.unwrap_or(json);
                (seconds.as_f64().and_then(from_seconds)).ok_or_else(|| invalid(seconds))
            }
        }
    }
}

impl Expiry {
    /// The expiry that a request's variables ask for, if they name one.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidTtl`].
    pub fn from_vars(vars: &Json) -> Result<Option<Self>, Error> {
        if !vars.is_object() {
            return Err(invalid(vars));
        }
        let var = |namespaced: &str, bare: &str| {
            let set = vars.get(namespaced).filter(|value| !value.is_null());
            set.or_else(|| vars.get(bare))
        };
        if let Some(ttl) = var("@unikvs/ttl:ttl", "ttl") {
            return Self::try_from(ttl).map(Some);
        }
        let deadline = var("@unikvs/ttl:expiresAt", "expiresAt");
        deadline.map(Self::from_epoch_millis).transpose()
    }

    fn from_epoch_millis(json: &Json) -> Result<Self, Error> {
        let millis = json.as_f64().ok_or_else(|| invalid(json))?;
        let deadline = Timestamp::from_fractional_millis(millis).to_system_time();
        Ok(deadline.map_or(Self::Never, Self::At))
    }
}

fn from_seconds(seconds: f64) -> Option<Expiry> {
    if !(seconds * 1000.0).is_finite() {
        return None;
    }
    if seconds <= 0.0 {
        return Some(Expiry::After(Duration::ZERO));
    }
    let ttl = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
    Some(Expiry::After(ttl.max(Duration::from_millis(1))))
}

fn invalid(actual: &Json) -> Error {
    Error::InvalidTtl { actual: actual.clone() }
}
