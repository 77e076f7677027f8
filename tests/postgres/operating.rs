//! Opening by a URL, and health.

use tower_ttl::{Error, Kv, store};

use crate::{eventually::eventually, support::Server};

#[tokio::test]
async fn a_database_opens_by_its_url_and_tells_its_health() -> Result<(), Error> {
    let server = Server::start(&[]);
    let kv = Kv::new(store::open(server.url()).await?);
    let empty = kv.stats().await?;
    assert_eq!(empty.entries, Some(0));
    kv.set("key", "value").await?;
    // The server publishes a session's counts after a while, or when the session ends.
    kv.close().await?;
    let kv = Kv::new(store::open(server.url()).await?);
    eventually("it is counted", async || kv.stats().await.unwrap().entries == Some(1)).await;
    assert!(kv.stats().await?.bytes > empty.bytes);

    kv.ping().await?;
    server.kill();
    assert!(matches!(kv.ping().await, Err(Error::Unavailable(_))));
    Ok(())
}
