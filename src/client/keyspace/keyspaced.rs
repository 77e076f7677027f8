use serde::{Serialize, de::DeserializeOwned};

use crate::protocol::{Expiry, Remaining};

/// Gives a type its keyspace and its expiry.
///
/// ```
/// use std::time::Duration;
/// use serde::{Deserialize, Serialize};
/// use tower::Layer;
/// use tower_ttl::{Expiry, Keyspaced, Kv, Remaining, TtlLayer, store::Memory};
///
/// #[derive(Serialize, Deserialize)]
/// struct Hold {
///     customer: String,
///     seconds: i64,
/// }
///
/// impl Keyspaced for Hold {
///     const KEYSPACE: &str = "hold";
///     const ON_LOAD: Option<fn(&mut Self, Remaining)> =
///         Some(|hold, remaining| hold.seconds = remaining.signed_secs());
///
///     fn ttl(&self) -> Option<Expiry> {
///         Some(Expiry::from_signed_secs(self.seconds))
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
/// let holds = kv.keyspace::<Hold>()?;
/// holds.set("14C", &Hold { customer: "ada".into(), seconds: 600 }).await?;
/// assert!(holds.require("14C").await?.seconds > 590);
/// # Ok(()) }
/// ```
pub trait Keyspaced: Serialize + DeserializeOwned {
    /// The keyspace's name. It must not be empty or hold a colon.
    const KEYSPACE: &str;

    /// The expiry of a value that has none of its own.
    const TTL: Option<Expiry> = None;

    /// Writes the time that is actually left into a value that was loaded.
    const ON_LOAD: Option<fn(&mut Self, Remaining)> = None;

    /// The expiry of this value.
    fn ttl(&self) -> Option<Expiry> {
        None
    }
}
