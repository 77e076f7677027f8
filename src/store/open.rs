//! Choosing a store by a URL.

use super::{AnyStore, Memory};
use crate::protocol::Error;

const FORMS: &str = "use `memory`, `disk:DIR`, `redis://HOST`, `rediss://HOST`, `valkey://HOST` or \
                     `postgres://USER@HOST/DATABASE`";

/// Opens the store that `url` names, with its default settings.
///
/// | URL | Store | Feature |
/// |---|---|---|
/// | `memory` | a new [`Memory`] with no bound | none |
/// | `disk:DIR` | `Disk` | `disk` |
/// | `redis://…`, `valkey://…`, `redis+unix://…` | `Redis`, on one server | `redis` |
/// | `rediss://…`, `valkeys://…` | the same, over TLS | `redis-tls` |
/// | `postgres://…`, `postgresql://…` | `Postgres` | `postgres` |
///
/// ```
/// use std::time::Duration;
/// use tower::Layer;
/// use tower_ttl::{Kv, TtlLayer, store};
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let url = std::env::var("STORE_URL").unwrap_or("memory".into());
/// let kv = Kv::new(TtlLayer::new(Duration::from_secs(3600)).layer(store::open(&url).await?));
/// kv.ping().await?;
/// # Ok(()) }
/// ```
///
/// # Errors
///
/// [`Error::InvalidSetting`] for an unknown scheme, and for one whose feature is off. Any other
/// error is the store's own. No error holds a password.
pub async fn open(url: impl AsRef<str>) -> Result<AnyStore, Error> {
    let url = url.as_ref().trim();
    let (scheme, rest) = url.split_once(':').unwrap_or((url, ""));
    let scheme = scheme.to_ascii_lowercase();
    let needs = |feature| {
        Error::invalid_setting(format!("a `{scheme}:` store needs tower-ttl's feature `{feature}`"))
    };
    // People write `disk://data` as well as `disk:data`.
    let place = rest.strip_prefix("//").unwrap_or(rest);
    match scheme.as_str() {
        "memory" if place.is_empty() => Ok(AnyStore::Memory(Memory::new())),
        "memory" => Err(Error::invalid_setting("the store `memory` takes nothing after its name")),
        "disk" if place.is_empty() => Err(Error::invalid_setting("`disk:DIR` needs a folder")),
        "disk" => cfg_select! {
            feature = "disk" => super::Disk::open(place).await.map(AnyStore::Disk),
            _ => Err(needs("disk")),
        },
        "rediss" | "valkeys" if !cfg!(feature = "redis-tls") => Err(needs("redis-tls")),
        "redis" | "rediss" | "redis+unix" | "valkey" | "valkeys" | "valkey+unix" => cfg_select! {
            feature = "redis" => super::Redis::connect(url).await.map(AnyStore::Redis),
            _ => Err(needs("redis")),
        },
        "postgres" | "postgresql" => cfg_select! {
            feature = "postgres" => {
                super::Postgres::connect(&format!("{scheme}:{rest}")).await.map(AnyStore::Postgres)
            }
            _ => Err(needs("postgres")),
        },
        // Other text is not quoted: it may be a password, in a URL that lacks its scheme.
        _ if rest.starts_with("//") && scheme.bytes().all(is_of_a_scheme) => {
            Err(Error::invalid_setting(format!("no store has the scheme `{scheme}`: {FORMS}")))
        }
        _ => Err(Error::invalid_setting(format!("the store's URL has no known scheme: {FORMS}"))),
    }
}

fn is_of_a_scheme(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+-.".contains(&byte)
}
