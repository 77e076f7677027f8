//! The example server on `Memory` under wrk, beside a route that gives the same bytes from a constant.

use std::{net::SocketAddr, process::Command};

use axum::{Router, routing::get, serve::ListenerExt};
use bytes::Bytes;
use tokio::{net::TcpListener, runtime::Builder, task::spawn_blocking};
use tower_ttl::store::Memory;

use crate::harness::{Comparison, Options, Ratio, interleaved_medians};

#[path = "../../examples/server.rs"]
#[allow(dead_code, unexpected_cfgs)]
mod example;

async fn serve(app: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("no port");
    let address = listener.local_addr().expect("no address");
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

fn requests_per_second(url: &str) -> f64 {
    let output = Command::new("wrk").args(["-t1", "-c64", "-d1s", url]).output();
    let report = String::from_utf8(output.expect("wrk does not start").stdout).expect("not text");
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
    rate.and_then(|rate| rate.trim().parse().ok()).expect("wrk gave no rate")
}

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
    let mut figures = Vec::new();
    allocation_counter::opt_out(|| {
        figures = interleaved_medians(options.rounds, &mut urls, |url| {
            let url = url.clone();
            let load = async { spawn_blocking(move || requests_per_second(&url)).await };
            runtime.block_on(load).expect("wrk failed")
        });
    });
    let speed = Ratio { heading: "speed", of: "example", over: "constant" };
    let mut table = Comparison::new(&["bytes"], &["example", "constant"], &[speed]);
    table.row(&[&options.value_size], figures);
    println!("GET requests per second, on 64 connections\n\n{table}");
}
