//! The sessions example, through a cookie jar.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use axum::routing::post;
use tokio::sync::Barrier;
use tower_sessions::{Expiry, Session, session::Id};
use tower_ttl::{
    Kv,
    store::{Disk, Memory},
    web::KvSessionStore,
};

use crate::{
    examples::sessions::{routes, with_sessions},
    rig::{Checked, Site, clocked, secs},
};

const IDLE: Duration = Duration::from_secs(3600);

async fn logged_in(routes: axum::Router, kv: Kv, cap: Duration) -> Site {
    let site = Site::serve(with_sessions(routes, kv, IDLE, cap).unwrap()).await;
    assert_eq!(site.status("GET /me").await, 401);
    site.text("POST /login/ada").await;
    site
}

#[tokio::test]
async fn a_login_lasts_until_the_logout_and_leaves_nothing() {
    let memory = Memory::new();
    let site = logged_in(routes(), clocked(memory.clone()).0, IDLE).await;
    assert_eq!(site.text("GET /me").await, "ada");
    assert_eq!(site.with_empty_jar().status("GET /me").await, 401);
    site.text("POST /logout").await;
    assert_eq!(site.status("GET /me").await, 401);
    assert!(memory.is_empty());
}

#[tokio::test]
async fn only_an_active_session_outlives_the_idle_time() {
    let (kv, clock) = clocked(Memory::new());
    // The layer's clock is far from the system's, which tower-sessions reads.
    clock.set(SystemTime::now() + 1000 * IDLE);
    let active = logged_in(routes(), kv, 10 * IDLE).await;
    let idle = active.with_empty_jar();
    idle.text("POST /login/bob").await;
    for _ in 0..6 {
        clock.advance(IDLE * 2 / 3);
        assert_eq!(active.text("GET /me").await, "ada");
    }
    assert_eq!(idle.status("GET /me").await, 401);
    clock.advance(IDLE);
    assert_eq!(active.status("GET /me").await, 401);
}

#[tokio::test]
async fn a_fixed_date_from_either_clock_does_not_slide_as_its_session_is_saved() -> Checked {
    let (kv, clock) = clocked(Memory::new());
    for from_layers_clock in [false, true] {
        let date = if from_layers_clock { clock.now() } else { SystemTime::now() } + IDLE;
        let request = |cookie| {
            let store = Arc::new(KvSessionStore::new(kv.clone()));
            Session::new(cookie, store, Some(Expiry::AtDateTime(date.into())))
        };
        let login = request(None);
        login.insert("user", "ada").await?;
        login.save().await?;
        for is_live in [true, false] {
            clock.advance(IDLE * 2 / 3);
            let session = request(login.id());
            assert_eq!(session.get_value("user").await?.is_some(), is_live);
            session.save().await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn the_cap_ends_an_active_session_and_counts_from_the_last_login() {
    let (kv, clock) = clocked(Memory::new());
    let site = logged_in(routes(), kv, secs(300)).await;
    clock.advance(secs(200));
    site.text("POST /login/ada").await;
    for (wait, status) in [(100, 200), (100, 200), (99, 200), (1, 401)] {
        clock.advance(secs(wait));
        assert_eq!(site.status("GET /me").await, status);
    }
}

#[tokio::test]
async fn a_slow_request_cannot_undo_a_logout() {
    let (memory, step) = (Memory::new(), Arc::new(Barrier::new(2)));
    let handler_step = Arc::clone(&step);
    let slow = |session: Session| async move {
        session.insert("cart", 1).await.unwrap();
        handler_step.wait().await;
        handler_step.wait().await;
    };
    let site =
        logged_in(routes().route("/slow", post(slow)), clocked(memory.clone()).0, IDLE).await;
    let log_out = async {
        step.wait().await;
        site.text("POST /logout").await;
        step.wait().await;
    };
    tokio::join!(site.text("POST /slow"), log_out);
    assert!(memory.is_empty());
    assert_eq!(site.status("GET /me").await, 401);
}

#[tokio::test]
async fn a_message_after_the_logout_does_not_let_a_slow_request_undo_it() -> Checked {
    let store = Arc::new(KvSessionStore::new(clocked(Memory::new()).0));
    let request = |cookie| Session::new(cookie, Arc::clone(&store), None);
    let login = request(None);
    login.insert("user", "ada").await?;
    login.save().await?;

    let (slow, logout) = (request(login.id()), request(login.id()));
    slow.insert("cart", 1).await?;
    logout.flush().await?;
    logout.insert("message", "You are logged out").await?;
    logout.save().await?;
    slow.save().await?;
    for cookie in [login.id(), logout.id()] {
        assert_eq!(request(cookie).get_value("user").await?, None);
    }
    assert!(request(logout.id()).get_value("message").await?.is_some());
    Ok(())
}

#[tokio::test]
async fn a_login_after_a_flush_does_not_take_its_id_from_the_cookie() -> Checked {
    let store = Arc::new(KvSessionStore::new(clocked(Memory::new()).0));
    let login = Session::new(Some(Id(7)), store, None);
    login.flush().await?;
    login.insert("user", "ada").await?;
    login.save().await?;
    assert!(login.id().is_some_and(|id| id != Id(7)));
    Ok(())
}

#[tokio::test]
async fn a_session_and_its_cap_survive_a_restart_on_disk() -> Checked {
    let dir = tempfile::tempdir()?;
    let (kv, first_clock) = clocked(Disk::open(dir.path()).await?);
    let before = logged_in(routes(), kv.clone(), secs(300)).await;
    kv.close().await?;

    let (kv, clock) = clocked(Disk::open(dir.path()).await?);
    let app = with_sessions(routes(), kv, IDLE, secs(300))?;
    let after = Site { client: before.client, ..Site::serve(app).await };
    clock.set(first_clock.now() + secs(299));
    assert_eq!(after.text("GET /me").await, "ada");
    clock.advance(secs(1));
    assert_eq!(after.status("GET /me").await, 401);
    Ok(())
}

#[tokio::test]
async fn a_user_sees_their_devices_and_can_end_only_their_own() -> Checked {
    let laptop = logged_in(routes(), clocked(Memory::new()).0, IDLE).await;
    let (phone, bob) = (laptop.with_empty_jar(), laptop.with_empty_jar());
    let login = phone.request("POST /login/ada").header("user-agent", "phone").send().await?;
    let cookie = login.cookies().next().unwrap().value().to_owned();
    bob.text("POST /login/bob").await;

    let page = laptop.text("GET /devices").await;
    assert!(!page.contains(&cookie));
    let mut devices: Vec<serde_json::Value> = serde_json::from_str(&page)?;
    devices.sort_by_key(|device| device["current"] == true);
    let [other, current] = &devices[..] else { panic!("{page}") };
    assert!(other["browser"] == "phone" && other["current"] == false && current["current"] == true);

    let end_phone = format!("DELETE /devices/{}", other["handle"].as_str().unwrap());
    assert_eq!(bob.status(&end_phone).await, 404);
    assert_eq!(phone.status("GET /me").await, 200);
    assert_eq!(laptop.status(&end_phone).await, 200);
    assert_eq!((phone.status("GET /me").await, laptop.status("GET /me").await), (401, 200));
    Ok(())
}
