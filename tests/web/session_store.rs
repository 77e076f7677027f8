//! `KvSessionStore`, called as tower-sessions calls it.

use std::time::{Duration, UNIX_EPOCH};

use tower_sessions::{
    SessionStore,
    session::{Id, Record},
    session_store::Error as StoreError,
};
use tower_ttl::{
    Expiry, Kv,
    store::Memory,
    testing::{Faulty, ManualClock},
    web::KvSessionStore,
};

use crate::rig::{Checked, clocked, secs};

const FIXTURE: &str = include_str!("../fixtures/session-1.json");

/// A store at the time when the fixture was written, and the fixture's record.
fn rig() -> (KvSessionStore, Kv, ManualClock, Record) {
    let (kv, clock) = clocked(Memory::new());
    clock.set(UNIX_EPOCH + secs(1_800_000_000));
    let expiry_date = (clock.now() + Duration::new(3600, 123_456_789)).into();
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
    store.create(&mut record).await?;
    assert_eq!(kv.require(key(&record)).await?, FIXTURE);
    assert_eq!(store.load(&record.id).await?, Some(record));
    Ok(())
}

#[tokio::test]
async fn a_collision_draws_a_new_id_and_spares_the_other_session() -> Checked {
    let (store, _, _, mut first) = rig();
    let mut second = Record { data: [].into(), ..first.clone() };
    store.create(&mut first).await?;
    store.create(&mut second).await?;
    assert_ne!(first.id, second.id);
    for record in [first, second] {
        assert_eq!(store.load(&record.id).await?, Some(record));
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
    clock.set(record.expiry_date.into());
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
async fn foreign_data_and_a_failing_store_are_errors_that_quote_nothing() -> Checked {
    let (store, kv, _, record) = rig();
    for foreign in [r#"{"format":"ada"}"#.into(), FIXTURE.replace(r#""format":1"#, r#""format":2"#)]
    {
        kv.set(key(&record), foreign).await?;
        let loaded = store.load(&record.id).await;
        assert!(matches!(loaded, Err(StoreError::Decode(reason)) if !reason.contains("ada")));
    }
    let faulty = Faulty::new(Memory::new());
    let _outage = faulty.fail(|_| true);
    let loaded = KvSessionStore::new(clocked(faulty).0).load(&record.id).await;
    assert!(matches!(loaded, Err(StoreError::Backend(_))));
    Ok(())
}
