use axum::{Router, routing::get};
use futures_util::future::join_all;
use tower_ttl::web::RateLimitLayer;

use super::fleet::{Connect, Fleet};
use crate::rig::secs;

pub(super) async fn exactly_10_of_1000_concurrent_requests_pass(connect: &Connect) {
    allow_many_sockets();
    let fleet = Fleet::start(connect, |kv| {
        let limit = RateLimitLayer::new(kv, "api", 10, secs(3600));
        Router::new().route("/", get(async || "hello")).layer(limit)
    });
    let fleet = fleet.await;
    let sites = fleet.browser();
    let statuses = join_all(sites.iter().cycle().take(1000).map(|site| site.status("GET /"))).await;
    let count = |wanted| statuses.iter().filter(|&&status| status == wanted).count();
    assert_eq!((count(200), count(429)), (10, 990));
}

/// Both ends of each connection are in this process, and many systems start it with 1,024 files.
fn allow_many_sockets() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit, setrlimit};

        let mut files = getrlimit(Resource::Nofile);
        let wanted = files.maximum.unwrap_or(u64::MAX).min(10_000);
        files.current = files.current.map(|current| current.max(wanted));
        setrlimit(Resource::Nofile, files).unwrap();
    }
}
