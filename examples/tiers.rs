//! `Memory` in front of Redis, on two instances. A hot value is read from memory, and is dropped
//! there when anyone changes it.
//!
//! ```text
//! cargo run --example tiers --features redis -- redis://127.0.0.1
//! ```

use std::time::{Duration, Instant};

use tower::Layer;
use tower_ttl::{
    Error, Kv, TtlLayer,
    store::{Fanout, Memory, Redis, WhenFull},
};

async fn instance(url: &str) -> Result<Kv, Error> {
    let (memory, redis) = (Memory::bounded(64 << 20, WhenFull::Evict), Redis::connect(url).await?);
    let tiers = Fanout::new().target("memory", memory).target("redis", redis).repair();
    Ok(Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(tiers)))
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let url = std::env::args().nth(1).unwrap_or("redis://127.0.0.1".into());
    let (shop, admin) = (instance(&url).await?, instance(&url).await?);

    admin.set("price", "42").await?;
    for source in ["Redis", "memory"] {
        let start = Instant::now();
        println!("{:?} came from {source} in {:?}", shop.require("price").await?, start.elapsed());
    }

    admin.set("price", "39").await?;
    let start = Instant::now();
    while shop.require("price").await? == "42" {
        tokio::task::yield_now().await;
    }
    println!("the other instance had the new price after {:?}", start.elapsed());
    Ok(())
}
