//! Serves an app on loopback, and loads it with wrk.

use std::{net::SocketAddr, path::PathBuf, process::Command};

use axum::{Router, serve::ListenerExt};
use tokio::{net::TcpListener, runtime::Runtime, task::spawn_blocking};

use crate::harness::interleaved_medians;

pub async fn serve(app: Router) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.expect("no port");
    let address = listener.local_addr().expect("no address");
    let listener = listener.tap_io(|socket| _ = socket.set_nodelay(true));
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

/// A second of requests on 64 connections.
#[derive(Clone, Default)]
pub struct Load {
    /// A Lua script that makes the requests.
    pub script: Option<PathBuf>,
    /// Whether the server is expected to refuse them.
    pub refused: bool,
}

impl Load {
    /// The requests a second of each URL, whose servers run on `runtime`.
    pub fn medians(&self, runtime: &Runtime, rounds: usize, urls: &mut [String]) -> Vec<f64> {
        let mut figures = Vec::new();
        allocation_counter::opt_out(|| {
            figures = interleaved_medians(rounds, urls, |url| {
                let (load, url) = (self.clone(), url.clone());
                let rate = async { spawn_blocking(move || load.requests_per_second(&url)).await };
                runtime.block_on(rate).expect("wrk failed")
            });
        });
        figures
    }

    fn requests_per_second(&self, url: &str) -> f64 {
        let mut wrk = Command::new("wrk");
        if let Some(script) = &self.script {
            wrk.arg("-s").arg(script);
        }
        let output = wrk.args(["-t1", "-c64", "-d1s", url]).output().expect("wrk does not start");
        let report = String::from_utf8(output.stdout).expect("not text");
        assert!(report.contains("Non-2xx") == self.refused, "{report}");
        assert!(!report.contains("Socket errors"), "{report}");
        let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
        rate.and_then(|rate| rate.trim().parse().ok()).expect("wrk gave no rate")
    }
}
