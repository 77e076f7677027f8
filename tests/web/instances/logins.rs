use std::sync::Arc;

use axum::{extract::Path, routing::post};
use futures_util::future::join_all;
use tokio::sync::Barrier;
use tower_sessions::Session;

use super::fleet::{Connect, Fleet};
use crate::{
    examples::sessions::{routes, with_sessions},
    rig::{Site, secs},
};

/// The example, with requests that wait twice at `step` after they have loaded their session.
async fn start(connect: &Connect, step: Arc<Barrier>) -> Fleet {
    let slow = move |session: Session, Path(kind): Path<String>| async move {
        session.insert("cart", 1).await.unwrap();
        if kind == "cycle-first" {
            session.cycle_id().await.unwrap();
        }
        step.wait().await;
        step.wait().await;
        if kind == "cycle-last" {
            session.cycle_id().await.unwrap();
        }
    };
    let cycle = async |session: Session| session.cycle_id().await.unwrap();
    let routes = routes().route("/slow/{kind}", post(slow)).route("/cycle", post(cycle));
    Fleet::start(connect, |kv| with_sessions(routes.clone(), kv, secs(3600), secs(7200)).unwrap())
        .await
}

async fn log_in(fleet: &Fleet, instance: usize, user: &str) -> [Site; 3] {
    let browser = fleet.browser();
    browser[instance].text(&format!("POST /login/{user}")).await;
    assert_eq!(statuses(&browser).await, [200; 3]);
    browser
}

async fn statuses(browser: &[Site; 3]) -> Vec<u16> {
    join_all(browser.iter().map(|site| site.status("GET /me"))).await
}

pub(super) async fn revoke_all_ends_a_users_sessions_everywhere_and_no_others(connect: &Connect) {
    let fleet = start(connect, Barrier::new(1).into()).await;
    let adas = join_all((0..3).map(|instance| log_in(&fleet, instance, "ada"))).await;
    let others = join_all(["bob", "ad", "ada2"].map(|user| log_in(&fleet, 0, user))).await;
    assert_eq!(adas[0][2].text("GET /devices").await.matches("handle").count(), 3);
    adas[0][1].text("DELETE /devices").await;
    for (browsers, status) in [(adas, 401), (others, 200)] {
        for browser in &browsers {
            assert_eq!(statuses(browser).await, [status; 3]);
        }
    }
    let again = log_in(&fleet, 2, "ada").await;
    again[0].text("POST /cycle").await;
    assert_eq!(again[1].text("GET /devices").await.matches("handle").count(), 1);
}

pub(super) async fn no_request_in_flight_undoes_revoke_all(connect: &Connect) {
    let step = Arc::new(Barrier::new(2));
    let fleet = start(connect, Arc::clone(&step)).await;
    for kind in ["save", "cycle-first", "cycle-last"] {
        let (thief, owner) = (log_in(&fleet, 0, "ada").await, log_in(&fleet, 1, "ada").await);
        let revoke = async {
            step.wait().await;
            owner[2].text("DELETE /devices").await;
            step.wait().await;
        };
        let slow = format!("POST /slow/{kind}");
        tokio::join!(thief[0].text(&slow), revoke);
        assert_eq!(statuses(&thief).await, [401; 3], "{kind}");
    }
}

pub(super) async fn sessions_that_keep_cycling_do_not_escape_revoke_all(connect: &Connect) {
    let fleet = start(connect, Barrier::new(1).into()).await;
    let owner = log_in(&fleet, 0, "ada").await;
    let thieves = join_all((0..9).map(|index| log_in(&fleet, index % 3, "ada"))).await;
    let cycling = thieves.iter().enumerate().map(|(index, thief)| async move {
        for site in thief.iter().cycle().skip(index).take(20) {
            site.text("POST /cycle").await;
        }
    });
    let revoke = async {
        for _ in 0..5 {
            owner[1].text("GET /me").await;
        }
        owner[2].text("DELETE /devices").await;
    };
    tokio::join!(join_all(cycling), revoke);
    for thief in &thieves {
        assert_eq!(statuses(thief).await, [401; 3]);
    }
}
