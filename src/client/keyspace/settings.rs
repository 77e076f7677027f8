use std::time::Duration;

use serde::{Deserialize, Deserializer};
use serde_json::Value as Json;

use crate::protocol::Expiry;

/// The settings of a [`Keyspace`](super::Keyspace), as a config file holds them.
///
/// `ttl` is a number of seconds, a duration such as `"90s"`, `"15m"` or `"1h 30m"`, or `-1` or
/// `"never"`. With `idle` as well, a value ends once it has not been read for that long, and `ttl`
/// is its cap. Zero and other negative numbers are errors, since some systems read them as "never".
///
/// ```
/// use std::collections::HashMap;
/// use tower_ttl::KeyspaceSettings;
///
/// let file = r#"{ "hold": { "ttl": "15m" }, "login": { "idle": 900, "ttl": "12h" } }"#;
/// let settings: HashMap<String, KeyspaceSettings> = serde_json::from_str(file).unwrap();
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Written")]
pub struct KeyspaceSettings {
    /// The expiry of a value for which neither the call, the value nor its type names one.
    pub(super) expiry: Option<Expiry>,
}

impl KeyspaceSettings {
    /// Settings with this default expiry.
    pub fn new(expiry: impl Into<Expiry>) -> Self {
        Self { expiry: Some(expiry.into()) }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "keyspace settings, such as { ttl = \"15m\" }")]
struct Written {
    #[serde(default, deserialize_with = "present")]
    ttl: Option<Json>,
    #[serde(default, deserialize_with = "present")]
    idle: Option<Json>,
}

/// Keeps a null, so that it is refused: it could mean "never" as well as "the default".
fn present<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(field).map(Some)
}

impl TryFrom<Written> for KeyspaceSettings {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let read = |name: &str, json: Option<Json>| {
            json.map(|json| duration(&json).map_err(|why| format!("invalid {name} {json}: {why}")))
                .transpose()
        };
        let expiry = match (read("ttl", written.ttl)?, read("idle", written.idle)?) {
            (max, Some(Some(idle))) => Some(Expiry::Idle { idle, max: max.flatten() }),
            (None, Some(None)) => Some(Expiry::Never),
            (ttl, _) => ttl.map(|ttl| ttl.map_or(Expiry::Never, Expiry::After)),
        };
        Ok(Self { expiry })
    }
}

/// `None` is never.
fn duration(json: &Json) -> Result<Option<Duration>, &'static str> {
    const FORMS: &str = "write seconds, a duration such as \"90s\" or \"15m\", or -1 for never";
    let text = json.as_str().map(str::trim);
    let seconds = match (json.as_f64().or_else(|| text?.parse().ok()), text) {
        (Some(seconds), _) => seconds,
        (_, Some(text)) if text.eq_ignore_ascii_case("never") => -1.0,
        (_, Some(text)) if text.starts_with(char::is_alphabetic) => return Err(FORMS),
        (_, Some(text)) if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") => {
            return Err("`M` could be minutes or months; write `m` or `months`");
        }
        (_, Some(text)) => {
            humantime::parse_duration(&text.to_lowercase()).map_err(|_| FORMS)?.as_secs_f64()
        }
        _ => return Err(FORMS),
    };
    match Expiry::try_from(seconds) {
        _ if seconds == -1.0 => Ok(None),
        Ok(Expiry::After(ttl)) if !ttl.is_zero() => Ok(Some(ttl)),
        Ok(_) => Err("it must be positive, or -1 for never"),
        Err(_) => Err(FORMS),
    }
}
