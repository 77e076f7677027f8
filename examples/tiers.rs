//! `Memory` in front of Redis. A hot value is read from memory, and is at most two seconds behind
//! what other instances write.
//!
//! ```text
//! cargo run --example tiers --features redis -- redis://127.0.0.1
//! ```

use std::time::{Duration, Instant};

use tower::Layer;
use tower_ttl::{
    Error, Expiry, Kv, TtlLayer,
    store::{Fanout, Memory, Redis, WhenFull},
};

#[tokio::main]
async fn main() -> Result<(), Error> {
    let url = std::env::args().nth(1).unwrap_or("redis://127.0.0.1".into());
    let front = TtlLayer::new(Expiry::Never).max_ttl(Duration::from_secs(2));
    let tiers = Fanout::new()
        .target("memory", front.layer(Memory::bounded(64 << 20, WhenFull::Evict)))
        .target("redis", Redis::connect(&url).await?)
        .repair();
    let kv = Kv::new(TtlLayer::new(Duration::from_secs(60)).layer(tiers));

    kv.set("price", "42").await?;
    let start = Instant::now();
    println!("{:?} came from memory in {:?}", kv.require("price").await?, start.elapsed());
    println!("Redis gives it {:?}", kv.ttl("price").await?.and_then(|remaining| remaining.left()));
    Ok(())
}
