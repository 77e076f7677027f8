//! Events across instances.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use futures_util::{future::join_all, stream::select};
use tokio::{runtime::Runtime, time::sleep};
use tower_ttl::{
    Expirations, Key, Response,
    protocol::{
        Attributes, Check, Commit, LeaseRequest, Lifespan, LogOp, LogReply, LogSize, NewEvent, Op,
        Payload, Put, Timestamp, Trim, Version,
    },
    store::{Postgres, event_log::MemoryLog},
};

use crate::{
    reading::{expect, next},
    rig::{Schema, ask, millis, with_events},
};

#[test]
fn the_others_report_each_hold_of_a_killed_instance_once() {
    let (schema, survivors, doomed) =
        (Schema::new(), Runtime::new().unwrap(), Runtime::new().unwrap());
    let join = async || {
        let kv = with_events(schema.store().await);
        (kv.expirations().group("seats").await.unwrap(), kv)
    };
    let ((one, kv), (other, _kv)) = survivors.block_on(async { (join().await, join().await) });
    let _killed = doomed.block_on(async {
        let kv = with_events(schema.store().await);
        let hold = async |seat: u64| {
            kv.set(format!("{seat}"), "ada").ttl(millis(500 + 5 * seat)).await.unwrap()
        };
        join_all((0..100).map(hold)).await;
        kv
    });
    drop(doomed);
    survivors.block_on(async {
        let (mut events, mut seats) = (Expirations::new(select(one, other)), BTreeSet::new());
        while seats.len() < 100 {
            let event = next(&mut events).await.unwrap();
            let lag =
                SystemTime::now().duration_since(event.expires_at()).expect("it is not early");
            assert!(lag < Duration::from_secs(10) && event.value().unwrap() == "ada");
            assert!(seats.insert(event.key().clone()));
            event.ack().await.unwrap();
        }
        assert_eq!(kv.groups().await.unwrap()[0].backlog, 0);
    });
    assert_eq!(schema.query("SELECT next FROM ttl_log"), "100");
}

#[tokio::test]
async fn holds_that_lapse_while_no_instance_runs_arrive_afterwards() {
    let schema = Schema::new();
    let kv = with_events(schema.store().await);
    kv.expirations().group("seats").await.unwrap();
    kv.set("14C", "ada").ttl(millis(300)).await.unwrap();
    kv.close().await.unwrap();
    sleep(millis(300)).await;
    let kv = with_events(schema.store().await);
    expect(&mut kv.expirations().group("seats").await.unwrap(), &["14C=ada"]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_listener_misses_nothing_that_several_instances_log() {
    let schema = Schema::new();
    let listener = with_events(schema.store().await);
    let mut events = listener.expirations().await.unwrap();
    let write = async |instance: u32| {
        let kv = with_events(schema.store().await);
        for index in 0..100 {
            kv.set(format!("{instance}/{index}"), "x").ttl(millis(1)).await.unwrap();
            kv.sweep().await.unwrap();
        }
    };
    let read = async {
        let mut keys = BTreeSet::new();
        for number in 0..300 {
            let event = next(&mut events).await.unwrap();
            assert!(
                event.id().ends_with(&format!("-{number}")) && keys.insert(event.key().clone())
            );
        }
    };
    tokio::join!(join_all((0..3).map(write)), read);
}

async fn append(store: &Postgres, key: &Key, now: Timestamp) {
    let (mut put, mut attributes) = (Commit::new(now), Attributes::new(Lifespan::FOREVER));
    attributes.version = Version::fresh();
    let mut lapse = Commit::new(now);
    lapse.checks.push(Check { key: key.clone(), version: Some(attributes.version) });
    lapse.events.push(NewEvent { key: key.clone(), deadline: now, with_value: true });
    put.puts.push(Put { key: key.clone(), attributes, payload: Payload::New("value".into()) });
    for commit in [put, lapse] {
        assert!(ask(store, Op::Commit(Box::new(commit))).await.unwrap().into_committed().unwrap());
    }
}

fn random_op(rng: &mut fastrand::Rng, step: u64) -> LogOp {
    let (group, prefix) =
        (Key::new(["g", "h"][rng.usize(..2)]), Key::new(["", "a"][rng.usize(..2)]));
    let limit = LogSize { events: rng.u64(1..4), bytes: rng.u64(1..30) };
    let number = rng.u64(..=step / 3);
    match rng.u8(..16) {
        0..2 => LogOp::Status,
        2..4 => LogOp::Read { from: number, prefix, limit },
        4..6 => LogOp::Join { group },
        // The order of repeats depends on the clock, so only new events are leased.
        6..11 => LogOp::Lease(LeaseRequest {
            group,
            prefix,
            repeat: false,
            now: Timestamp::EPOCH,
            lease_millis: 0,
        }),
        11..13 => LogOp::Ack { group, number },
        13 => LogOp::DeleteGroup { group },
        _ => {
            let logged_before = Timestamp::from_millis(rng.u64(..=step));
            LogOp::Trim(Trim { below: number, logged_before, spare_needed: rng.bool(), limit })
        }
    }
}

/// Leaves out what differs between any two logs.
fn comparable(mut reply: LogReply) -> String {
    if let LogReply::Status(status) = &mut reply {
        (status.id, status.now) = (0, None);
    }
    format!("{reply:?}")
}

#[tokio::test]
async fn the_log_answers_as_the_one_in_memory_does() {
    let (store, mut reference) = (Schema::new().store().await, MemoryLog::default());
    let mut rng = fastrand::Rng::with_seed(1);
    for step in 0..900 {
        if step % 3 == 0 {
            let (key, now) = (Key::new(["a1", "b"][rng.usize(..2)]), Timestamp::from_millis(step));
            append(&store, &key, now).await;
            reference.append(key, now, Some("value".into()), now);
        }
        let op = random_op(&mut rng, step);
        let Ok(Response::Log(reply)) = ask(&store, Op::Log(Box::new(op.clone()))).await else {
            panic!("{op:?} failed");
        };
        assert_eq!(comparable(*reply), comparable(reference.answer(op.clone())), "{op:?}");
    }
}

/// The plan is made while there are no leases, and known to be none.
#[tokio::test]
async fn an_acknowledgement_does_not_search_through_the_leases_of_its_group() {
    let schema = Schema::new();
    schema.store().await;
    schema.query("VACUUM ANALYZE ttl_leases");
    let searches = schema.query(
        "BEGIN; DO 'BEGIN PERFORM ttl_ack(''group'', 1); END';
        SELECT pg_stat_get_xact_numscans('ttl_leases_pkey'::regclass),
            pg_stat_get_xact_numscans('ttl_leases_until'::regclass); COMMIT",
    );
    assert_eq!(searches, "1|0");
}
