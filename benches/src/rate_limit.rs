//! `RateLimitLayer` under wrk: on `Memory` beside tower_governor, and on Redis beside a counter script.

use std::{fs, net::IpAddr, time::Duration};

use axum::{
    Router,
    extract::{Request, State},
    http::{self, HeaderMap, StatusCode},
    middleware::{Next, from_fn_with_state},
    response::Response,
    routing::get,
};
use futures_util::future::join_all;
use redis::aio::MultiplexedConnection;
use tokio::runtime::{Builder, Runtime};
use tower::Layer;
use tower_governor::{
    GovernorError, GovernorLayer, governor::GovernorConfigBuilder, key_extractor::KeyExtractor,
};
use tower_ttl::{
    Expiry, Kv, TtlLayer,
    protocol::Store,
    store::{Memory, Redis},
    web::RateLimitLayer,
};

use crate::{
    harness::{Comparison, Options, Ratio},
    servers::Server,
    wrk::{Load, serve},
};

const HOUR: Duration = Duration::from_secs(3600);
const NEVER_REACHED: u32 = 1_000_000_000;
const COUNTER: &str = "local count = redis.call('INCR', KEYS[1])
if count == 1 then redis.call('EXPIRE', KEYS[1], 3600) end
return count";

/// Every contender takes the caller from the same header.
fn address(headers: &HeaderMap) -> Option<IpAddr> {
    headers.get("x-real-ip")?.to_str().ok()?.parse().ok()
}

#[derive(Clone)]
struct RealIp;

impl KeyExtractor for RealIp {
    type Key = IpAddr;

    fn extract<T>(&self, request: &http::Request<T>) -> Result<IpAddr, GovernorError> {
        address(request.headers()).ok_or(GovernorError::UnableToExtractKey)
    }
}

fn hello() -> Router {
    Router::new().route("/", get(async || "hello"))
}

fn ours(store: impl Store, limit: u32) -> Router {
    let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(store));
    let layer = RateLimitLayer::new(kv, "api", limit.into(), HOUR);
    hello().layer(layer.address(|request| address(&request.headers)))
}

async fn count_on_redis(
    State((mut redis, script)): State<(MultiplexedConnection, &'static redis::Script)>,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let caller = address(request.headers()).expect("no caller").to_string();
    let count: u64 = script.key(caller).invoke_async(&mut redis).await.expect("the script failed");
    if count > 10 { Err(StatusCode::TOO_MANY_REQUESTS) } else { Ok(next.run(request).await) }
}

/// Requests come from `callers` addresses, in random order.
fn rates(
    runtime: &Runtime,
    options: &Options,
    apps: Vec<Router>,
    callers: u32,
    refused: bool,
) -> Vec<f64> {
    let folder = tempfile::tempdir().expect("no folder");
    let script = folder.path().join("callers.lua");
    let lua = format!(
        r#"local requests = {{}}
        function init()
            math.randomseed(os.time())
            for n = 1, {callers} do
                local ip = ("10.%d.%d.%d"):format(n / 65536, n / 256 % 256, n % 256)
                requests[n] = wrk.format(nil, nil, {{ ["x-real-ip"] = ip }})
            end
        end
        function request() return requests[math.random({callers})] end"#
    );
    fs::write(&script, lua).expect("no script");
    // `with_state` builds each route's service once, and not for each request.
    let hosts = runtime.block_on(join_all(apps.into_iter().map(|app| serve(app.with_state(())))));
    let mut urls: Vec<_> = hosts.iter().map(|host| format!("http://{host}/")).collect();
    Load { script: Some(script), refused }.medians(runtime, options.rounds, &mut urls)
}

fn admitted_on_memory(runtime: &Runtime, options: &Options) {
    let ratios = [("vs governor", "governor"), ("vs no headers", "no headers")];
    let ratios = ratios.map(|(heading, over)| Ratio { heading, of: "ours", over });
    let mut table = Comparison::new(&["callers"], &["ours", "governor", "no headers"], &ratios);
    for callers in [1, 100_000] {
        let mut config = GovernorConfigBuilder::default().key_extractor(RealIp);
        config.per_second(1).burst_size(NEVER_REACHED);
        let apps = vec![
            runtime.block_on(async { ours(Memory::new(), NEVER_REACHED) }),
            hello().layer(GovernorLayer::new(config.use_headers().finish().expect("no quota"))),
            hello().layer(GovernorLayer::new(config.finish().expect("no quota"))),
        ];
        table.row(&[&callers], rates(runtime, options, apps, callers, false));
    }
    println!("Admitted requests per second, on Memory\n\n{table}");
}

fn refused_on_redis(runtime: &Runtime, options: &Options) {
    let server = Server::start(&[]);
    let apps = runtime.block_on(async {
        let client = redis::Client::open(server.url()).expect("a bad URL");
        let connection = client.get_multiplexed_async_connection().await.expect("no Redis");
        let script: &redis::Script = Box::leak(Box::new(redis::Script::new(COUNTER)));
        vec![
            ours(Redis::connect(&server.url()).await.expect("no Redis"), 10),
            hello().layer(from_fn_with_state((connection, script), count_on_redis)),
        ]
    });
    let speed = Ratio { heading: "speed", of: "ours", over: "script" };
    let mut table = Comparison::new(&["callers"], &["ours", "script"], &[speed]);
    table.row(&[&1], rates(runtime, options, apps, 1, true));
    println!("Refused requests per second, on Redis\n\n{table}");
}

pub fn run(options: &Options) {
    // One thread, which leaves a core for wrk.
    let runtime = Builder::new_current_thread().enable_all().build().expect("no runtime");
    if options.includes("Memory") {
        admitted_on_memory(&runtime, options);
    }
    if options.includes("Redis") {
        refused_on_redis(&runtime, options);
    }
}
