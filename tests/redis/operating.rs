//! Opening by a URL, and health.

use tower::Layer;
use tower_ttl::{
    Error, Kv, TtlLayer,
    protocol::Stats,
    store::{self, Fanout, Memory},
};

use crate::{
    rig::{HOUR, calls, connect, eventually},
    support::Server,
};

#[tokio::test]
async fn a_server_opens_by_each_of_its_urls() -> Result<(), Error> {
    let server = Server::start(&[]);
    let socket = format!("redis+unix://{}", server.dir().join("socket").display());
    let [valkey, capitals] = ["valkey", "REDIS"].map(|it| server.url().replace("redis", it));
    for (url, count) in [server.url(), valkey, capitals, socket].into_iter().zip(1..) {
        let kv = Kv::new(TtlLayer::new(HOUR).layer(store::open(url).await?));
        assert_eq!(kv.increment("opened", 1).await?.value(), count);
    }
    Ok(())
}

#[tokio::test]
async fn a_ping_fails_behind_a_warm_front_tier_while_the_server_is_down() -> Result<(), Error> {
    let mut server = Server::start(&[]);
    let front = Fanout::new().target("memory", Memory::new());
    let tiers = front.target("redis", store::open(server.url()).await?).repair();
    let kv = Kv::new(TtlLayer::new(HOUR).layer(tiers));
    kv.set("key", "value").await?;
    kv.ping().await?;
    server.kill();
    assert!(matches!(kv.ping().await, Err(Error::Unavailable(_))));
    server.restart();
    eventually("it answers again", async || kv.ping().await.is_ok()).await;
    Ok(())
}

#[tokio::test]
async fn stats_give_the_memory_that_the_server_reports() -> Result<(), Error> {
    let server = Server::start(&[]);
    let kv = connect(&server.url()).await;
    assert_eq!(kv.stats().await?.free_bytes, None);
    server.run(("CONFIG", "SET", "maxmemory", 64 << 20));
    kv.set("key", vec![0; 4 << 20]).await?;
    let stats = kv.stats().await?;
    assert!(stats.bytes > Some(4 << 20));
    assert_eq!(stats.bytes.zip(stats.free_bytes).map(|(used, free)| used + free), Some(64 << 20));
    assert_eq!(calls(&server, "scan"), 0);

    server.run(("ACL", "SETUSER", "default", "-info"));
    assert_eq!(kv.stats().await?, Stats::default());
    Ok(())
}
