//! Counters are the server's own integers.

use futures_util::{future::join_all, stream};
use tower_ttl::{Error, Events};

use crate::{
    events::{SOON, expect_all, watch},
    rig::{IDLE, MINUTE, assert_about, calls, connect, left, pttl, start, tagged_keys},
    support::{Proxy, Server},
};

#[tokio::test]
async fn a_counter_is_a_native_integer_and_takes_one_round_trip() {
    let (server, kv) = start().await;
    kv.increment("plain", 1).ttl(MINUTE).await.unwrap();
    kv.set("tagged", "1").tag("ada").ttl(MINUTE).await.unwrap();
    for key in ["plain", "tagged"] {
        let (name, before) = (format!("ttl:{key}"), calls(&server, "evalsha"));
        assert_eq!(kv.increment(key, 4).await.unwrap().value(), 5);
        assert_eq!(calls(&server, "evalsha"), before + 1);
        assert_eq!(server.query::<i64>(("INCR", &name)), 6);
        assert_eq!(kv.increment(key, -7).await.unwrap().value(), -1);
        assert_eq!(server.query::<String>(("GET", &name)), "-1");
        assert_about(pttl(&server, &name), MINUTE);
    }
    assert_eq!(tagged_keys(&kv, "ada").await, ["tagged"]);
}

#[tokio::test]
async fn every_kind_of_counter_is_exact_over_the_whole_range() {
    let (_server, kv) = start().await;
    let near_max = (i64::MAX - 1).to_string();
    kv.increment("new", i64::MAX - 1).ttl(MINUTE).await.unwrap();
    kv.set("idle", near_max.clone()).ttl(IDLE).await.unwrap();
    let body = stream::iter([Ok::<_, Error>(bytes::Bytes::from(near_max))]);
    kv.set_stream("stream", body).ttl(MINUTE).await.unwrap();
    for key in ["new", "idle", "stream"] {
        assert!(matches!(kv.increment(key, 2).await, Err(Error::Overflow)), "{key}");
        for (by, sum) in [(1, i64::MAX), (i64::MIN, -1), (-i64::MAX, i64::MIN)] {
            assert_eq!(kv.increment(key, by).await.unwrap().value(), sum, "{key}");
        }
        assert!(matches!(kv.increment(key, -1).await, Err(Error::Overflow)), "{key}");
        assert_eq!(kv.require(key).await.unwrap(), i64::MIN.to_string());
        assert_about(left(&kv, key).await, MINUTE);
    }
}

#[tokio::test]
async fn another_programs_envelope_is_counted_on_and_its_other_types_are_not() {
    let (server, kv) = start().await;
    for (key, deadline, sum) in [("live", 32_503_680_000_000_u64, 42), ("expired", 1000, 1)] {
        let envelope = format!(r#"{{"@unikvs/ttl":1,"expiresAt":{deadline},"data":41}}"#);
        server.run(("SET", format!("ttl:{key}"), envelope));
        assert_eq!(kv.increment(key, 1).await.unwrap().value(), sum);
    }
    server.run(("HSET", "ttl:theirs", "value", 1));
    assert!(matches!(kv.increment("theirs", 1).await, Err(Error::Damaged { .. })));
    assert_eq!(server.query::<u8>(("HGET", "ttl:theirs", "value")), 1);
}

#[tokio::test]
async fn a_counters_event_has_its_last_value() {
    let server = Server::start(&[]);
    let (kv, mut readers) = watch(&server, Events::on_startup()).await;
    for _ in 0..3 {
        kv.increment("attempts", 1).ttl(SOON).await.unwrap();
    }
    expect_all(&mut readers, &["attempts=3"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_increments_on_three_instances_give_each_number_once() {
    let server = Server::start(&[]);
    let instances = join_all((0..3).map(async |_| connect(&server.url()).await)).await;
    let racers = (0..100).map(|racer| {
        let kv = instances[racer % 3].clone();
        tokio::spawn(async move {
            let mut numbers = Vec::new();
            for _ in 0..100 {
                numbers.push(kv.increment("tickets", 1).await.unwrap().value());
            }
            numbers
        })
    });
    let mut numbers = Vec::from_iter(join_all(racers).await.into_iter().flat_map(Result::unwrap));
    numbers.sort_unstable();
    assert!(numbers.into_iter().eq(1..=10_000));
}

#[tokio::test]
async fn an_increment_whose_reply_is_lost_is_not_counted_twice() {
    let server = Server::start(&[]);
    let proxy = Proxy::start(&server).await;
    let kv = connect(&proxy.url()).await;
    // The first loads the full script, and the second the small one.
    kv.increment("other", 1).await.unwrap();
    kv.increment("attempts", 1).await.unwrap();
    proxy.drop_next_reply();
    assert!(matches!(kv.increment("attempts", 1).await, Err(Error::OutcomeUnknown(_))));
    assert_eq!(kv.increment("attempts", 1).await.unwrap().value(), 3);
}
