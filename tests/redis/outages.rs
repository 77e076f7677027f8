use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, TryStreamExt};
use tokio::{task::JoinSet, time::timeout};
use tower_ttl::{Error, Kv, store::Redis};

use crate::{
    rig::{IDLE, body, calls, connect, connect_with, eventually, listed_keys, start, stored_keys},
    support::{Proxy, Server},
};

async fn impatient(url: &str) -> Kv {
    connect_with(Redis::builder().timeout(Duration::from_secs(1)), url).await
}

async fn expect_service(kv: &Kv) {
    eventually("service has resumed", async || kv.set("probe", "value").await.is_ok()).await;
}

#[tokio::test]
async fn an_outage_is_an_error_and_never_a_miss() {
    let (mut server, kv) = start().await;
    server.stop();
    assert!(matches!(kv.get("key").await, Err(Error::Unavailable(_))));
    let errors = tokio::join!(
        async { kv.has("key").await.err() },
        async { kv.take("key").await.err() },
        async { kv.set("key", "value").await.err() },
        async { kv.clear().await.err() },
        async { Redis::connect(&server.url()).await.err() },
    );
    for error in <[_; 5]>::from(errors) {
        assert!(matches!(error, Some(Error::Unavailable(_))), "{error:?}");
    }
    server.restart();
    assert!(kv.set("key", "value").if_absent().await.unwrap());
}

#[tokio::test]
async fn after_a_lost_reply_a_read_is_repeated_and_a_write_is_not() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server).await;
    let kv = connect(&proxy.url()).await;
    kv.set("key", "old").await.unwrap();

    proxy.drop_next_reply();
    assert!(matches!(kv.set("key", "new").await, Err(Error::OutcomeUnknown(_))));
    assert_eq!(kv.require("key").await.unwrap(), "new");
    assert_eq!(calls(&server, "set"), 2);

    proxy.drop_next_reply();
    assert_eq!(kv.require("key").await.unwrap(), "new");
    assert_eq!(proxy.dropped_replies(), 2);
}

#[tokio::test]
async fn a_clear_that_is_cut_off_does_not_claim_to_have_changed_nothing() {
    let (server, kv) = start().await;
    server.run(("MSET", (0..50_000).map(|key| (format!("ttl:{key}"), 1)).collect::<Vec<_>>()));
    let fail_over = async {
        while server.query::<usize>("DBSIZE") == 50_000 {
            tokio::task::yield_now().await;
        }
        // A server that follows itself takes no writes.
        server.run(("REPLICAOF", "127.0.0.1", server.port()));
    };
    let (cleared, ()) = tokio::join!(kv.clear(), fail_over);
    assert!(matches!(cleared, Err(Error::OutcomeUnknown(_))), "{cleared:?}");
}

#[tokio::test]
async fn a_listing_that_spans_a_restart_misses_no_key() {
    let (mut server, kv) = start().await;
    server.run(("MSET", (0..3000).map(|key| (format!("ttl:{key}"), 1)).collect::<Vec<_>>()));
    server.run("SAVE");
    let mut keys = kv.keys("").await.unwrap();
    let before: Vec<_> = keys.by_ref().take(1000).try_collect().await.unwrap();
    server.restart();
    let after: Vec<_> = keys.try_collect().await.unwrap();
    assert_eq!(before.len() + after.len(), 3000);
}

#[tokio::test]
async fn a_server_that_takes_no_writes_is_still_read() {
    for cannot_save in [false, true] {
        let (server, kv) = start().await;
        kv.set("idle", "value").ttl(IDLE).await.unwrap();
        server.run(("EXPIRE", "ttl:idle", 30));
        if cannot_save {
            fs::create_dir(server.dir().join("dump.rdb")).unwrap();
            server.run(("CONFIG", "SET", "save", "3600 1"));
            server.run("BGSAVE");
            let failed = async || server.query::<String>("INFO").contains("bgsave_status:err");
            eventually("the save has failed", failed).await;
        } else {
            server.run(("CONFIG", "SET", "min-replicas-to-write", 1));
        }
        for error in [kv.set("key", "value").await.err(), kv.take("idle").await.err()] {
            assert!(matches!(error, Some(Error::Unavailable(_))), "{error:?}");
        }
        assert!(kv.has("idle").await.unwrap());
        assert_eq!(kv.require("idle").await.unwrap(), "value");
        assert_eq!(listed_keys(&kv, "").await, ["idle"]);
    }
}

#[tokio::test]
async fn a_hung_server_is_an_error_and_never_a_hang() {
    let server = Server::start(&[]);
    let kv = impatient(&server.url()).await;
    server.freeze();
    let (read, written) = tokio::join!(kv.get("key"), kv.set("key", "value"));
    assert!(matches!(read, Err(Error::Unavailable(_))), "{read:?}");
    assert!(matches!(written, Err(Error::OutcomeUnknown(_))), "{written:?}");
    // Now there is no connection to send it on.
    assert!(matches!(kv.set("unsent", "value").await, Err(Error::Unavailable(_))));

    server.thaw();
    expect_service(&kv).await;
    assert!(!kv.has("unsent").await.unwrap());
}

#[tokio::test]
async fn a_silent_connection_is_replaced_even_if_every_caller_gives_up_early() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server).await;
    let kv = impatient(&proxy.url()).await;
    proxy.black_hole();
    proxy.heal();
    let read = async || timeout(Duration::from_millis(200), kv.get("key").into_future()).await;
    assert!(read().await.is_err());
    eventually("a read is answered", async || matches!(read().await, Ok(Ok(None)))).await;
}

async fn write_in_every_way(kv: &Kv, key: &str) -> Result<(), Error> {
    kv.set(format!("plain{key}"), "value").await?;
    kv.set(format!("claim{key}"), "value").if_absent().await?;
    kv.set(format!("idle{key}"), "value").ttl(IDLE).await?;
    kv.copy(format!("idle{key}"), format!("copy{key}")).await?;
    kv.set_stream(format!("stream{key}"), body(1, 0)).await?;
    assert!(kv.has(format!("plain{key}")).await?, "an acknowledged write is missing");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn service_resumes_after_a_crash_under_load_and_every_key_has_its_deadline() {
    let mut server = Server::start(&["--appendonly", "yes", "--appendfsync", "always"]);
    let kv = connect(&server.url()).await;
    let (rounds, mut writers) = (Arc::new(AtomicUsize::new(0)), JoinSet::new());
    for writer in 0..8 {
        let (kv, rounds) = (kv.clone(), Arc::clone(&rounds));
        writers.spawn(async move {
            for round in 0_u64.. {
                match write_in_every_way(&kv, &format!("{writer}-{round}")).await {
                    Ok(()) => _ = rounds.fetch_add(1, Ordering::Relaxed),
                    Err(Error::Unavailable(_) | Error::OutcomeUnknown(_)) => {}
                    Err(error) => panic!("{error}"),
                }
            }
        });
    }
    for restarts_left in (0..=2).rev() {
        let target = rounds.load(Ordering::Relaxed) + 40;
        eventually("writes succeed", async || rounds.load(Ordering::Relaxed) >= target).await;
        if restarts_left > 0 {
            server.restart();
        }
    }
    assert!(writers.try_join_next().is_none(), "a writer has panicked");
    writers.shutdown().await;

    let keys = stored_keys(&server);
    assert!(keys.len() >= 5 * 120);
    let mut raw = server.raw();
    for key in keys {
        assert_ne!(redis::cmd("PTTL").arg(&key).query::<i64>(&mut raw).unwrap(), -1, "{key}");
    }
}

#[tokio::test]
async fn a_closed_store_does_not_reconnect() {
    let (server, kv) = start().await;
    kv.close().await.unwrap();
    assert!(matches!(kv.get("key").await, Err(Error::Closed)));
    let clients = || server.query::<String>(("CLIENT", "LIST")).lines().count();
    eventually("only the one who asks is connected", async || clients() == 1).await;
}
