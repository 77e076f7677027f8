//! Lost replies, silence and crashes.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::{StreamExt, future::join_all, stream};
use tokio::time::{sleep, timeout};
use tower_ttl::{Error, Kv, store::Postgres};

use crate::{
    eventually::eventually,
    proxy::Proxy,
    rig::{Schema, layered, millis, url_through},
    support::Server,
};

/// Tries again while nothing was changed. `None` if the outcome is unknown.
async fn outcome(call: impl AsyncFn() -> Result<bool, Error>) -> Option<bool> {
    loop {
        match call().await {
            Ok(won) => return Some(won),
            Err(Error::OutcomeUnknown(_)) => return None,
            Err(Error::Unavailable(_)) => {}
            Err(error) => panic!("a lost reply came out as {error:?}"),
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_thousand_claims_and_tokens_never_have_two_winners() {
    let (schema, proxy) = (Schema::new(), Proxy::start(Server::shared()).await);
    let (direct, url) = (schema.kv().await, url_through(&proxy));
    join_all(
        (0..1000).map(async |index: u32| direct.set(format!("token{index}"), "x").await.unwrap()),
    )
    .await;
    let connect = async |_: u32| layered(schema.builder().connect(&url).await.unwrap());
    let instances = join_all((0..3).map(connect)).await;
    proxy.drop_one_reply_in(37);

    let race = async |index: u32| {
        let (claim, token) = (format!("claim{index}"), format!("token{index}"));
        let claims =
            instances.iter().zip(["0", "1", "2"]).map(async |(kv, name): (&Kv, &'static str)| {
                outcome(async || kv.set(&claim, name).if_absent().await).await
            });
        let takes = instances
            .iter()
            .map(async |kv: &Kv| outcome(async || Ok(kv.take(&token).await?.is_some())).await);
        let (claims, takes) = tokio::join!(join_all(claims), join_all(takes));
        let holder = direct.get(&claim).await.unwrap().map(|name| usize::from(name[0] - b'0'));
        for (instance, won) in claims.iter().enumerate() {
            assert!(won.is_none_or(|won| won == (holder == Some(instance))), "{claims:?}");
        }
        let winners = takes.iter().filter(|&&won| won == Some(true)).count();
        assert!(winners == 1 || (winners == 0 && takes.contains(&None)), "{takes:?}");
        claims.iter().chain(&takes).filter(|won| won.is_none()).count()
    };
    let unknown: Vec<usize> = stream::iter(0..1000).map(race).buffer_unordered(32).collect().await;
    assert!(unknown.iter().sum::<usize>() > 0, "no write lost its reply");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_increment_whose_reply_is_lost_counts_at_most_once() {
    let (schema, proxy) = (Schema::new(), Proxy::start(Server::shared()).await);
    let kv = layered(schema.builder().connect(&url_through(&proxy)).await.unwrap());
    let (mut sure, mut unknown) = (0_u32, 0_u32);
    // Each period cuts the connection at another point of a call.
    for period in 20..36 {
        let dropped = proxy.dropped_replies();
        proxy.drop_one_reply_in(period);
        while proxy.dropped_replies() == dropped {
            match outcome(async || kv.increment("n", 1).await.map(|_| true)).await {
                Some(_) => sure += 1,
                None => unknown += 1,
            }
        }
    }
    assert!(unknown > 0, "no write lost its reply");
    let count: u32 =
        schema.query("SELECT encode(value, 'escape') FROM ttl_entries").parse().unwrap();
    assert!((sure..=sure + unknown).contains(&count), "{count} after {sure} and {unknown}");
}

/// An instance with a time-out of a second, which has read the key `a`.
async fn impatient(schema: &Schema, proxy: &Proxy) -> Kv {
    schema.kv().await.set("a", "secret").await.unwrap();
    let builder = schema.builder().timeout(Duration::from_secs(1));
    let mut store = None;
    eventually("it connects in time", async || {
        store = builder.clone().connect(&url_through(proxy)).await.ok();
        store.is_some()
    })
    .await;
    let kv = layered(store.unwrap());
    eventually("it reads in time", async || kv.require("a").await.is_ok()).await;
    kv
}

#[tokio::test(flavor = "multi_thread")]
async fn silence_is_an_error_for_every_caller_and_the_store_recovers() {
    let (schema, proxy) = (Schema::new(), Proxy::start(Server::shared()).await);
    let kv = impatient(&schema, &proxy).await;
    proxy.black_hole();
    let gets = join_all((0..20_000).map(|_| kv.get("a").into_future()));
    for result in timeout(Duration::from_secs(25), gets).await.expect("no caller hangs") {
        assert!(matches!(result, Err(Error::Unavailable(_))), "{result:?}");
    }
    proxy.heal();
    eventually("it is back", async || kv.get("a").await.is_ok_and(|value| value.is_some())).await;
    kv.close().await.unwrap();
    assert!(matches!(kv.get("a").await, Err(Error::Closed)));
}

#[tokio::test(flavor = "multi_thread")]
async fn once_a_server_is_known_to_be_silent_calls_fail_quickly() {
    let (schema, proxy) = (Schema::new(), Proxy::start(Server::shared()).await);
    let kv = impatient(&schema, &proxy).await;
    proxy.black_hole();
    // If each waited out its time-out, these would take minutes.
    let sets = async {
        for _ in 0..200 {
            let failed = kv.set("key", "value").await;
            assert!(matches!(failed, Err(Error::Unavailable(_) | Error::OutcomeUnknown(_))));
        }
    };
    timeout(Duration::from_secs(30), sets).await.unwrap();
    proxy.heal();
    eventually("service has resumed", async || kv.set("key", "value").await.is_ok()).await;
}

async fn write_until(kv: Kv, writer: usize, done: Arc<(AtomicBool, AtomicUsize)>) -> Vec<String> {
    let mut acknowledged = Vec::new();
    while !done.0.load(Relaxed) {
        let key = format!("{writer}/{}", acknowledged.len());
        match kv.set(&key, key.clone()).await {
            Ok(()) => {
                acknowledged.push(key);
                done.1.fetch_add(1, Relaxed);
            }
            Err(Error::Unavailable(_) | Error::OutcomeUnknown(_)) => sleep(millis(20)).await,
            Err(error) => panic!("an outage came out as {error:?}"),
        }
    }
    acknowledged
}

/// The crash loses what the server had not yet written to its log, as a commit that did not wait would be.
#[tokio::test(flavor = "multi_thread")]
async fn a_crash_under_load_loses_no_acknowledged_write() {
    let server = Server::start(&["fsync = off", "wal_writer_delay = 10s"]);
    let kv = layered(Postgres::connect(&server.url()).await.unwrap());
    let progress = Arc::new((AtomicBool::new(false), AtomicUsize::new(0)));
    let writers = Vec::from_iter(
        (0..16).map(|writer| tokio::spawn(write_until(kv.clone(), writer, Arc::clone(&progress)))),
    );
    let more_writes = async || {
        let goal = progress.1.load(Relaxed) + 300;
        eventually("writes succeed", async || progress.1.load(Relaxed) > goal).await;
    };
    more_writes().await;
    server.kill();
    assert!(matches!(kv.get("0/0").await, Err(Error::Unavailable(_))));
    server.restart();
    more_writes().await;
    progress.0.store(true, Relaxed);
    for keys in join_all(writers).await {
        let check = async |key: String| assert_eq!(kv.require(&key).await.unwrap(), key);
        join_all(keys.unwrap().into_iter().map(check)).await;
    }
}
