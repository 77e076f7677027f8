use std::time::Duration;

use futures_util::future::join_all;
use tokio::{io::AsyncWriteExt, net::TcpStream, time::sleep};
use tower_ttl::web::IdempotencyLayer;

use super::fleet::{Connect, Fleet};
use crate::{
    eventually::eventually,
    rig::{Site, answer, secs},
    till::{Till, caller},
};

const SHORT_LEASE: Duration = Duration::from_millis(500);

async fn start(connect: &Connect, lease: Duration) -> (Fleet, Till) {
    let till = Till::default();
    let app = |kv| till.routes().layer(IdempotencyLayer::new(kv, caller).lease(lease));
    (Fleet::start(connect, app).await, till)
}

async fn pay(site: &Site, path: &str) -> (u16, String) {
    answer(site.request(&format!("POST {path}")).header("idempotency-key", "k")).await
}

async fn all_replay_the_only_charge(sites: &[Site], till: &Till) {
    for site in sites {
        eventually("it is replayed", async || pay(site, "/slow").await == (201, "charge 1".into()))
            .await;
    }
    assert_eq!(till.charges(), 1);
}

async fn all_report_an_unknown_outcome(sites: &[Site], path: &str, till: &Till) {
    for site in sites {
        let (status, text) = pay(site, path).await;
        assert!(status == 500 && text.contains("is unknown"), "{status}: {text}");
    }
    assert_eq!(till.charges(), 1);
}

pub(super) async fn fifty_concurrent_duplicates_charge_once(connect: &Connect) {
    let (fleet, till) = start(connect, secs(60)).await;
    let sites = fleet.browser();
    let requests = sites.iter().cycle().take(50).cloned();
    let requests: Vec<_> =
        requests.map(|site| tokio::spawn(async move { pay(&site, "/slow").await.0 })).collect();
    let answered = || requests.iter().filter(|request| request.is_finished()).count();
    eventually("all but one have their answer", async || answered() == 49).await;
    till.finish();
    let mut statuses: Vec<_> = join_all(requests).await.into_iter().flatten().collect();
    statuses.sort();
    assert_eq!(statuses, [&[201][..], &[409; 49]].concat());
    all_replay_the_only_charge(&sites, &till).await;
}

pub(super) async fn a_client_that_hangs_up_is_charged_once(connect: &Connect) {
    let (fleet, till) = start(connect, secs(60)).await;
    let sites = fleet.browser();
    let mut socket = TcpStream::connect(&sites[0].address).await.unwrap();
    socket
        .write_all(b"POST /slow HTTP/1.1\r\nhost: a\r\nidempotency-key: k\r\n\r\n")
        .await
        .unwrap();
    till.charged().await;
    socket.shutdown().await.unwrap();
    // The server closes its side once it has dropped the request.
    assert_eq!(tokio::io::copy(&mut socket, &mut tokio::io::sink()).await.unwrap(), 0);
    assert_eq!(pay(&sites[1], "/slow").await.0, 409);
    till.finish();
    all_replay_the_only_charge(&sites, &till).await;
}

pub(super) async fn a_handler_that_outlasts_its_lease_charges_once(connect: &Connect) {
    let (fleet, till) = start(connect, SHORT_LEASE).await;
    let sites = fleet.browser();
    let duplicates = async {
        till.charged().await;
        for site in &sites {
            sleep(SHORT_LEASE).await;
            // On a busy machine a heartbeat may be late, and the outcome unknown until the next.
            eventually("it is in progress", async || pay(site, "/slow").await.0 == 409).await;
        }
        till.finish();
    };
    assert_eq!(tokio::join!(pay(&sites[0], "/slow"), duplicates).0.0, 201);
    all_replay_the_only_charge(&sites, &till).await;
}

pub(super) async fn a_handler_that_panics_is_not_run_again(connect: &Connect) {
    let (fleet, till) = start(connect, secs(60)).await;
    all_report_an_unknown_outcome(&fleet.browser(), "/panic", &till).await;
}

pub(super) async fn an_instance_that_is_killed_leaves_the_outcome_unknown(connect: &Connect) {
    let (mut fleet, till) = start(connect, SHORT_LEASE).await;
    let sites = fleet.browser();
    let first = sites[0].request("POST /slow").header("idempotency-key", "k").send();
    let kill = async {
        till.charged().await;
        fleet.kill(0);
    };
    assert!(tokio::join!(first, kill).0.is_err());
    till.finish();
    eventually("the heartbeat has stopped", async || pay(&sites[1], "/slow").await.0 != 409).await;
    all_report_an_unknown_outcome(&sites[1..], "/slow", &till).await;
}
