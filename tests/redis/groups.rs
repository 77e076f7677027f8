//! What a group keeps on the server, and what its deliveries cost there.

use std::time::Duration;

use tower_ttl::{Events, Kv};

use crate::{
    events::{
        instance, lapse, logged,
        reading::{expect, next, pair},
    },
    format::server_with,
    rig::{HOUR, calls, eventually, stored_keys},
    support::Server,
};

async fn backlog(kv: &Kv) -> u64 {
    kv.groups().await.unwrap()[0].backlog
}

#[tokio::test]
async fn stored_groups_carry_on_with_their_pending_events() {
    for fixture in [
        include_str!("../fixtures/redis-1-groups.txt"),
        include_str!("../fixtures/redis-2-groups.txt"),
    ] {
        let server = server_with(fixture);
        let kv = instance(&server, Events::on_startup().retention(Duration::MAX)).await;
        eventually("a trim has run", async || calls(&server, "xlen") > 0).await;
        assert_eq!(backlog(&kv).await, 2);
        let mut member = kv.expirations().group("workers").await.unwrap();
        let mut got = Vec::new();
        for _ in 0..2 {
            let event = next(&mut member).await.unwrap();
            got.push((pair(&event), event.attempt()));
            event.ack().await.unwrap();
        }
        got.sort();
        assert_eq!(got, [("new=x".into(), 1), ("pending=x".into(), 3)]);
        assert_eq!(backlog(&kv).await, 0);
        eventually("the log is empty", async || logged(&server) == 0).await;
        assert_eq!(stored_keys(&server), ["ttl#ttl:log", "ttl#ttl:settings"]);
    }
}

#[tokio::test]
async fn an_unacknowledged_event_pins_only_itself_until_its_last_lease_ends() {
    let server = Server::start(&[]);
    let kv = instance(&server, Events::on_startup().capacity_bytes(2010)).await;
    let join = async |name| kv.expirations().group(name).lease(HOUR).await.unwrap();
    let mut members = [join("acks").await, join("is deleted").await];
    kv.set("failing", vec![b'x'; 2000]).await.unwrap();
    let failing = next(&mut members[0]).await.unwrap();
    next(&mut members[1]).await.unwrap();
    lapse(&kv, &["healthy", "sound"]).await;
    for member in &mut members {
        expect(member, &["healthy=x", "sound=x"]).await;
    }
    eventually("the others are trimmed", async || logged(&server) == 1).await;

    failing.ack().await.unwrap();
    assert_eq!(logged(&server), 1);
    assert!(kv.delete_group("is deleted").await.unwrap());
    assert_eq!(logged(&server), 0);
    assert_eq!(stored_keys(&server), ["ttl#ttl:log", "ttl#ttl:settings"]);
}

/// Logs events as 0.1.0 did, and leases all but the last ten to the group `workers`.
const LEASE_MANY: &str = "local now, count = redis.call('TIME')[1] .. '000-', ARGV[1] + 10
for number = 1, count do
  redis.call('XADD', KEYS[1], now .. number, 'key', number, 'deadline', 1, 'id', number, 'none', '')
end
redis.call('HSET', KEYS[2], 'head', now .. count)
redis.call('XGROUP', 'CREATE', KEYS[1], '0:workers', '0-0')
redis.call('XREADGROUP', 'GROUP', '0:workers', 'member', 'COUNT', ARGV[1], 'STREAMS', KEYS[1], '>')";

#[tokio::test]
async fn a_delivery_reads_no_more_among_many_unacknowledged_events() {
    let server = Server::start(&[]);
    server.run(("EVAL", LEASE_MANY, 2, "ttl#ttl:log", "ttl#ttl:settings", 20_000));
    let kv = instance(&server, Events::on_startup()).await;
    let mut member = kv.expirations().group("workers").lease(HOUR).await.unwrap();
    for _ in 0..10 {
        next(&mut member).await.unwrap().ack().await.unwrap();
    }
    let taken_over = async || server.query::<u64>(("ZCARD", "ttl#ttl:leases:0:workers")) == 20_000;
    tokio::select! {
        event = next(&mut member) => panic!("a lease ended early: {event:?}"),
        () = eventually("the leases are taken over", taken_over) => {}
    }

    server.run(("CONFIG", "RESETSTAT"));
    lapse(&kv, &["healthy"]).await;
    expect(&mut member, &["healthy=x"]).await;
    assert_eq!(calls(&server, "xpending"), 0);
    assert!(calls(&server, "xrange") + calls(&server, "zscore") < 1000);
    assert_eq!(backlog(&kv).await, 20_000);
    assert!(kv.delete_group("workers").await.unwrap());
    assert_eq!(stored_keys(&server), ["ttl#ttl:log", "ttl#ttl:settings"]);
}
