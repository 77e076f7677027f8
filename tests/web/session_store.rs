//! `KvSessionStore`, called as tower-sessions calls it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use tower::{Layer, service_fn};
use tower_sessions::{
    Session, SessionStore,
    session::{Id, Record},
    session_store::Error as StoreError,
};
use tower_ttl::{
    Error, Expiry, Kv, Request, Response, TtlLayer,
    protocol::Op,
    store::{Fanout, Memory},
    testing::{Faulty, ManualClock},
    web::KvSessionStore,
};

use crate::rig::{Checked, clocked, secs};

const FIXTURE: &str = include_str!("../fixtures/session-1.json");
const FIXTURE_NANOS: Duration = Duration::from_nanos(123_456_789);

/// A store at the time when the fixture was written, and a record like the fixture's.
fn rig() -> (KvSessionStore, Kv, ManualClock, Record) {
    let (kv, clock) = clocked(Memory::new());
    clock.set(UNIX_EPOCH + secs(1_800_000_000));
    let expiry_date = (clock.now() + secs(3600)).into();
    let record = Record { id: Id(1), data: [("user".into(), "ada".into())].into(), expiry_date };
    (KvSessionStore::new(kv.clone()), kv, clock, record)
}

fn key(record: &Record) -> String {
    format!("session:{}", record.id)
}

#[tokio::test]
async fn format_1_is_written_and_read_as_in_the_fixture() -> Checked {
    let (store, kv, _, mut record) = rig();
    let store = store.max_age(secs(7200));
    // Once the store has read the date, it knows that date to be on the layer's clock.
    record.expiry_date += FIXTURE_NANOS;
    kv.set(key(&record), FIXTURE).await?;
    assert_eq!(store.load(&record.id).await?.as_ref(), Some(&record));
    store.create(&mut record).await?;
    assert_eq!(kv.require(key(&record)).await?, FIXTURE);
    assert_eq!(store.load(&record.id).await?, Some(record));
    Ok(())
}

#[tokio::test]
async fn a_new_session_never_keeps_the_id_that_it_came_with() -> Checked {
    let (store, _, _, mut first) = rig();
    store.create(&mut first).await?;
    assert_ne!(first.id, Id(1));
    let mut second = Record { data: [].into(), ..first.clone() };
    store.create(&mut second).await?;
    for record in [first, second] {
        assert_eq!(store.load(&record.id).await?, Some(record));
    }
    Ok(())
}

#[tokio::test]
async fn a_collision_is_an_error() {
    let (.., mut record) = rig();
    let every_key_is_taken = service_fn(async |request: Request| {
        Ok::<_, Error>(match request.op {
            Op::Get { .. } => Response::found(Some("another session")),
            Op::Set { .. } => panic!("the other session is overwritten"),
            _ => Response::Unsupported,
        })
    });
    let created = KvSessionStore::new(clocked(every_key_is_taken).0).create(&mut record).await;
    assert!(matches!(created, Err(StoreError::Backend(reason)) if reason.contains("is taken")));
}

#[tokio::test]
async fn a_logout_holds_at_once_in_an_instance_with_a_tier_of_its_own() -> Checked {
    let (shared, (.., mut record)) = (Memory::new(), rig());
    record.expiry_date = (SystemTime::now() + secs(3600)).into();
    let [here, there] = std::array::from_fn(|_| {
        let tiers = Fanout::new().target("own", Memory::new()).target("shared", shared.clone());
        KvSessionStore::new(clocked(tiers.repair()).0)
    });
    here.create(&mut record).await?;
    assert_eq!(there.load(&record.id).await?.as_ref(), Some(&record));
    there.delete(&record.id).await?;
    assert_eq!(here.load(&record.id).await?, None);
    Ok(())
}

#[tokio::test]
async fn a_save_keeps_the_cap_and_reads_only_a_session_that_was_not_loaded() -> Checked {
    let (.., clock, mut record) = rig();
    let service =
        Faulty::new(TtlLayer::new(Expiry::Never).clock(clock.clone()).layer(Memory::new()));
    let kv = Kv::new(service.clone());
    let instance = || KvSessionStore::new(kv.clone()).max_age(secs(100));
    let loader = instance();
    instance().create(&mut record).await?;
    loader.load(&record.id).await?;
    clock.advance(secs(30));
    for (store, expected_reads) in [(loader, 0), (instance(), 1)] {
        let reads = service.count(|op| matches!(op, Op::Get { .. }));
        store.save(&record).await?;
        assert_eq!(reads.hits(), expected_reads);
        assert_eq!(kv.ttl(key(&record)).await?.unwrap().left(), Some(secs(70)));
    }
    Ok(())
}

#[tokio::test]
async fn a_save_updates_and_never_creates() -> Checked {
    let (plain, _, _, mut record) = rig();
    for store in [plain.clone(), plain.max_age(Duration::MAX)] {
        store.create(&mut record).await?;
        record.expiry_date += secs(1);
        store.save(&record).await?;
        assert_eq!(store.load(&record.id).await?.as_ref(), Some(&record));
        store.delete(&record.id).await?;
        store.save(&record).await?;
        assert_eq!(store.load(&record.id).await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn an_expired_record_is_not_loaded_even_if_its_key_lives() -> Checked {
    let (store, kv, clock, record) = rig();
    kv.set(key(&record), FIXTURE).ttl(Expiry::Never).await?;
    clock.advance(secs(3600));
    assert!(store.load(&record.id).await?.is_some());
    assert_eq!(store.clone().max_age(secs(3600)).load(&record.id).await?, None);
    clock.advance(FIXTURE_NANOS);
    assert_eq!(store.load(&record.id).await?, None);
    Ok(())
}

#[tokio::test]
async fn sessions_are_reclaimed_under_their_prefix_with_no_deletion_task() -> Checked {
    let (store, kv, clock, mut record) = rig();
    store.prefix("admin/").create(&mut record).await?;
    assert!(kv.has(format!("admin/{}", record.id)).await?);
    clock.advance(secs(3601));
    assert_eq!(kv.sweep().await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_record_that_does_not_decode_is_no_session_and_lets_its_browser_log_in() -> Checked {
    let (store, kv, _, record) = rig();
    let far_off = format!(r#"{{"format":1,"expires":{},"data":{{}}}}"#, i128::MAX);
    for foreign in ["?".into(), FIXTURE.replace(r#""format":1"#, r#""format":2"#), far_off] {
        kv.set(key(&record), foreign).await?;
        assert_eq!(store.load(&record.id).await?, None);
        let session = Session::new(Some(record.id), store.clone().into(), None);
        session.cycle_id().await?;
        session.insert("user", "ada").await?;
        session.set_expiry(Some(tower_sessions::Expiry::AtDateTime(record.expiry_date)));
        session.save().await?;
        assert_eq!(store.load(&session.id().unwrap()).await?.unwrap().data, record.data);
    }
    Ok(())
}

#[tokio::test]
async fn data_that_would_not_load_is_refused_and_the_session_stays() -> Checked {
    let (store, _, _, mut record) = rig();
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    record.data.insert("deep".into(), nested(125));
    store.create(&mut record).await?;
    for value in [nested(126), json!({ "$serde_json::private::RawValue": "1" })] {
        let changed = Record { data: [("deep".into(), value)].into(), ..record.clone() };
        assert!(matches!(store.save(&changed).await, Err(StoreError::Encode(_))));
        assert_eq!(store.load(&record.id).await?.as_ref(), Some(&record));
    }
    Ok(())
}

#[tokio::test]
async fn a_failing_store_is_an_error() -> Checked {
    let (.., record) = rig();
    let faulty = Faulty::new(Memory::new());
    let _outage = faulty.fail(|_| true);
    let loaded = KvSessionStore::new(clocked(faulty).0).load(&record.id).await;
    assert!(matches!(loaded, Err(StoreError::Backend(_))));
    Ok(())
}
