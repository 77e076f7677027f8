//! The example server on `Memory` under wrk, beside a route that gives the same bytes from a constant.

use axum::{Router, routing::get};
use bytes::Bytes;
use tokio::runtime::Builder;
use tower_ttl::store::Memory;

use crate::{
    harness::{Comparison, Options, Ratio},
    wrk::{Load, serve},
};

#[path = "../../examples/server.rs"]
#[allow(dead_code, unexpected_cfgs)]
mod example;

pub fn run(options: &Options) {
    let key = "k".repeat(options.key_len);
    let value = Bytes::from_static(vec![b'v'; options.value_size].leak());
    // One thread, which leaves a core for wrk.
    let runtime = Builder::new_current_thread().enable_all().build().expect("no runtime");
    let mut urls = runtime.block_on(async {
        let (app, kv) = example::app(Memory::new());
        kv.set(&key, value.to_vec()).await.expect("a write failed");
        let constant = Router::new().route("/kv/{*key}", get(move || async move { value }));
        [serve(app).await, serve(constant).await].map(|host| format!("http://{host}/kv/{key}"))
    });
    let figures = Load::default().medians(&runtime, options.rounds, &mut urls);
    let speed = Ratio { heading: "speed", of: "example", over: "constant" };
    let mut table = Comparison::new(&["bytes"], &["example", "constant"], &[speed]);
    table.row(&[&options.value_size], figures);
    println!("GET requests per second, on 64 connections\n\n{table}");
}
