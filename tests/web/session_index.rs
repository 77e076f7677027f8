//! A user's sessions: `user_field`, `sessions_of`, `revoke` and `revoke_all`.

use std::{sync::Arc, time::UNIX_EPOCH};

use serde_json::{Value, json};
use tower::Layer;
use tower_sessions::{Session, SessionStore, session::Id};
use tower_ttl::{
    Error, Expiry, Kv, TtlLayer,
    protocol::Op,
    store::Memory,
    testing::{Faulty, ManualClock},
    web::KvSessionStore,
};

use crate::rig::{Checked, clocked, reserved, secs};

const RELEASED: &str = include_str!("../fixtures/session-1.json");

fn indexed(kv: Kv) -> Arc<KvSessionStore> {
    KvSessionStore::new(kv).user_field("user").into()
}

/// At the time when the fixtures were written.
fn at_fixture_time() -> (Arc<KvSessionStore>, Kv, ManualClock) {
    let (kv, clock) = clocked(Memory::new());
    clock.set(UNIX_EPOCH + secs(1_800_000_000));
    (indexed(kv.clone()), kv, clock)
}

async fn log_in(store: &Arc<KvSessionStore>, user: impl Into<Value>) -> Option<Id> {
    let session = Session::new(None, Arc::clone(store), None);
    session.insert_value("user", user.into()).await.unwrap();
    session.save().await.unwrap();
    session.id()
}

/// A request that has loaded its session.
async fn request(store: &Arc<KvSessionStore>, cookie: Option<Id>) -> Session {
    let session = Session::new(cookie, Arc::clone(store), None);
    session.get_value("user").await.unwrap();
    session
}

async fn user(store: &Arc<KvSessionStore>, cookie: Option<Id>) -> Option<Value> {
    request(store, cookie).await.get_value("user").await.unwrap()
}

#[tokio::test]
async fn the_list_has_the_live_sessions_with_their_times() -> Checked {
    let (kv, clock) = clocked(Memory::new());
    let store = Arc::new(KvSessionStore::new(kv).user_field("user").max_age(secs(100)));
    let first = log_in(&store, 42).await;
    clock.advance(secs(10));
    log_in(&store, "42").await;
    clock.advance(secs(10));
    let current = request(&store, first).await;
    current.save().await?;
    let listed = store.sessions_of(42).await?;
    let [latest, other] = &listed[..] else { panic!("{listed:?}") };
    assert!(latest.is(&current) && !other.is(&current));
    assert_eq!(latest.data, [("user".into(), 42.into())].into());
    assert_eq!(latest.saved_at, latest.logged_in_at + secs(20));
    assert_eq!(latest.expires_at, Some(latest.logged_in_at + secs(100)));
    clock.advance(secs(80));
    assert_eq!(store.sessions_of("42").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_session_follows_its_user_field() -> Checked {
    let store = indexed(clocked(Memory::new()).0);
    let cookie = log_in(&store, Value::Null).await;
    for (name, counts) in [(json!("ada"), (1, 0)), (json!("bob"), (0, 1)), (Value::Null, (0, 0))] {
        let session = request(&store, cookie).await;
        session.insert("user", &name).await?;
        session.save().await?;
        session.insert("second save", &name).await?;
        session.save().await?;
        assert_eq!(request(&store, cookie).await.get_value("second save").await?, Some(name));
        let (ada, bob) = (store.sessions_of("ada").await?, store.sessions_of("bob").await?);
        assert_eq!((ada.len(), bob.len()), counts);
    }
    Ok(())
}

#[tokio::test]
async fn a_slow_save_does_not_put_a_revoked_user_back_into_a_session() -> Checked {
    let store = indexed(clocked(Memory::new()).0);
    for next in [json!("bob"), Value::Null] {
        let cookie = log_in(&store, "ada").await;
        let (slow, switch) = (request(&store, cookie).await, request(&store, cookie).await);
        switch.insert("user", &next).await?;
        switch.save().await?;
        assert_eq!(store.revoke_all("ada").await?, 0);
        slow.save().await?;
        assert_eq!(user(&store, cookie).await, Some(next));
    }
    Ok(())
}

#[tokio::test]
async fn a_revoked_session_cannot_cycle_into_another_user() -> Checked {
    let store = indexed(clocked(Memory::new()).0);
    let admin = request(&store, log_in(&store, "admin").await).await;
    store.revoke_all("admin").await?;
    admin.cycle_id().await?;
    admin.insert("user", "bob").await?;
    admin.save().await?;
    assert_eq!(user(&store, admin.id()).await, None);
    Ok(())
}

#[tokio::test]
async fn a_handle_outlives_cycle_id_and_ends_a_session_in_the_midst_of_one() -> Checked {
    let store = indexed(clocked(Memory::new()).0);
    let mut cookie = log_in(&store, "ada").await;
    let handle = store.sessions_of("ada").await?.remove(0).handle;
    let other = log_in(&store, "ada").await;
    for revoked in [false, true] {
        let session = request(&store, cookie).await;
        session.cycle_id().await?;
        if revoked {
            store.revoke("ada", &handle).await?;
        }
        session.save().await?;
        cookie = session.id();
        assert_eq!(user(&store, cookie).await.is_none(), revoked);
    }
    assert!(user(&store, other).await.is_some());
    Ok(())
}

#[tokio::test]
async fn the_request_that_revokes_can_log_in_anew_until_the_next_revocation() -> Checked {
    let store = indexed(clocked(Memory::new()).0);
    let session = request(&store, log_in(&store, "ada").await).await;
    assert_eq!(store.revoke_all("ada").await?, 1);
    session.flush().await?;
    session.insert("user", "ada").await?;
    session.save().await?;
    assert!(user(&store, session.id()).await.is_some());
    assert_eq!(store.revoke_all("ada").await?, 1);
    session.cycle_id().await?;
    session.save().await?;
    assert_eq!(user(&store, session.id()).await, None);
    Ok(())
}

#[tokio::test]
async fn prefixes_keep_their_users_apart_and_a_user_may_be_long() -> Checked {
    let (kv, long) = (clocked(Memory::new()).0, "x".repeat(5000));
    let [short, longer] = ["s", "s:"]
        .map(|prefix| Arc::new(KvSessionStore::new(kv.clone()).prefix(prefix).user_field("user")));
    log_in(&short, format!(":{long}")).await;
    log_in(&short, long.clone()).await;
    log_in(&longer, long.clone()).await;
    assert_eq!(longer.revoke_all(&long).await?, 1);
    assert_eq!(short.revoke_all(&long).await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_user_that_could_not_be_found_again_is_an_error() -> Checked {
    let kv = clocked(Memory::new()).0;
    let plain = KvSessionStore::new(kv.clone());
    assert!(matches!(plain.revoke_all("ada").await, Err(Error::InvalidSetting { .. })));
    for (pointer, found) in [("", false), ("id", false), ("/id", true)] {
        let store = Arc::new(plain.clone().nested_user_field("auth", pointer));
        let session = request(&store, None).await;
        session.insert("auth", json!({ "id": 7 })).await?;
        assert_eq!(session.save().await.is_ok(), found);
        assert_eq!(store.revoke_all(7).await?, u64::from(found));
    }
    Ok(())
}

#[tokio::test]
async fn a_released_session_joins_the_index_when_it_is_loaded_or_scanned() -> Checked {
    let (store, kv, _) = at_fixture_time();
    let keys = [1, 2].map(|id| format!("session:{}", Id(id)));
    for key in &keys {
        kv.set(key, RELEASED).ttl(secs(500)).await?;
    }
    assert!(store.sessions_of("ada").await?.is_empty());
    assert_eq!(user(&store, Some(Id(1))).await.unwrap(), "ada");
    assert_eq!(store.sessions_of("ada").await?.len(), 1);
    store.index_existing().await?;
    assert_eq!(kv.ttl(&keys[1]).await?.unwrap().left(), Some(secs(500)));
    assert_eq!(store.revoke_all("ada").await?, 2);
    Ok(())
}

#[tokio::test]
async fn the_index_is_written_and_read_as_in_the_fixture() -> Checked {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/session-index-1.json"))?;
    let text = |name: &str| fixture[name].as_str().unwrap().to_owned();
    let ((store, kv, _), key) = (at_fixture_time(), format!("session:{}", Id(1)));
    kv.set(&key, text("session")).tag(text("tag")).await?;
    let store = KvSessionStore::clone(&store).max_age(secs(7200));
    store.save(&store.load(&Id(1)).await?.unwrap()).await?;
    assert_eq!(kv.require(&key).await?, text("session"));
    assert!(store.revoke("ada", &text("handle")).await?);
    store.revoke_all("ada").await?;
    for mark in ["mark_of_all", "mark_of_one"] {
        assert_eq!(kv.require(reserved(&text(mark))).await?.len(), 32);
    }
    Ok(())
}

#[tokio::test]
async fn a_load_and_a_save_are_a_call_each_and_revoke_all_does_not_scan() -> Checked {
    let way = Faulty::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    let (store, mut costs) = (indexed(Kv::new(way.clone())), Vec::new());
    // The first removal also asks whether the store is shared.
    store.revoke_all("nobody").await?;
    for others in [10, 1000] {
        for other in 0..others {
            log_in(&store, other).await;
        }
        let cookie = log_in(&store, "ada").await;
        let calls = way.count(|_| true);
        request(&store, cookie).await.save().await?;
        assert_eq!(calls.hits(), 2);
        let scans = way.count(|op| matches!(op, Op::Keys { .. }));
        assert_eq!((store.revoke_all("ada").await?, scans.hits()), (1, 0));
        costs.push(calls.hits());
    }
    assert_eq!(costs[0], costs[1]);
    Ok(())
}
