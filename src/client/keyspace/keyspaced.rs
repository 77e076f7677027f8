use serde::{Serialize, de::DeserializeOwned};

use crate::protocol::{Expiry, Remaining};

/// Gives a type its keyspace and its expiry.
///
/// This `Hold` carries its deadline, so loading and saving it leaves that exactly where it was.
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
///     #[serde(skip)]
///     expiry: Option<Expiry>,
/// }
///
/// impl Keyspaced for Hold {
///     const KEYSPACE: &str = "hold";
///     const TTL: Option<Expiry> = Some(Expiry::After(Duration::from_secs(600)));
///     const ON_LOAD: Option<fn(&mut Self, Remaining)> =
///         Some(|hold, remaining| hold.expiry = Some(remaining.expiry()));
///
///     fn ttl(&self) -> Option<Expiry> {
///         self.expiry
///     }
/// }
///
/// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
/// let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(Memory::new()));
/// let holds = kv.keyspace::<Hold>()?;
/// holds.set("14C", &Hold { customer: "ada".into(), expiry: None }).await?;
///
/// let hold = holds.require("14C").await?;
/// holds.set("14C", &hold).await?;
/// assert_eq!(holds.require("14C").await?.expiry, hold.expiry);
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
