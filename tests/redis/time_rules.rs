//! The Lua rules of time on a real server, against the vectors that the Rust rules pass too.

#[path = "../vectors/time.rs"]
mod vectors;

use std::time::UNIX_EPOCH;

use tower_ttl::{Events, store::Redis};

use crate::support::{ClockProxy, Server};

#[tokio::test]
async fn the_scripts_pass_the_vectors() {
    // With events on, every write is a script. With them off, most are a plain `SET`.
    for events in [Events::on_startup(), Events::off()] {
        let (server, clock) = (Server::start(&[]), vectors::clock());
        let shared = clock.clone();
        let now = move || shared.now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
        let proxy = ClockProxy::start(&server, now).await;
        let store = Redis::connect(&proxy.url()).await.unwrap();
        vectors::check(store, clock, true, |layer| layer.events(events.clone())).await;
    }
}
