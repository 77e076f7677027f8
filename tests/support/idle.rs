//! What an instance with events on sends to its Redis servers while nothing is due.

use std::time::{Duration, Instant};

use futures_util::{StreamExt, future::join_all};
use tokio::time::{sleep, timeout};
use tower_ttl::{Expirations, Kv};

use crate::support::{Monitor, Server};

const WINDOW: Duration = Duration::from_secs(3);

/// Leaves events in the logs, a lease that is running, and entries that are due in an hour. Gives the
/// commands that each server then gets in a second, and the subscriber that waited meanwhile.
pub(crate) async fn commands_per_second(kv: &Kv, servers: &[Server]) -> (Vec<f64>, Expirations) {
    let mut listener = kv.expirations().await.unwrap();
    let mut member = kv.expirations().group("workers").await.unwrap();
    for key in 0..200 {
        kv.set(format!("soon {key}"), "x").ttl(Duration::from_millis(1)).await.unwrap();
        kv.set(format!("later {key}"), "x").ttl(Duration::from_secs(3600)).await.unwrap();
    }
    for count in 0..200 {
        listener.next().await.unwrap().unwrap();
        let event = member.next().await.unwrap().unwrap();
        if count > 0 {
            event.ack().await.unwrap();
        }
    }
    let mut wait = async |time| {
        let readers = [&mut listener, &mut member].map(|events| timeout(time, events.next()));
        assert!(join_all(readers).await.iter().all(Result::is_err));
    };
    // The scan for older keys and the trims of the new events come to their end.
    wait(WINDOW).await;
    let (start, monitors) = (Instant::now(), Vec::from_iter(servers.iter().map(Monitor::start)));
    wait(WINDOW).await;
    let sent = Vec::from_iter(monitors.into_iter().map(Monitor::finish));
    println!("sent in {:?}: {sent:?}", start.elapsed());
    let rates = sent.iter().map(|sent| sent.len() as f64 / start.elapsed().as_secs_f64());
    (rates.collect(), listener)
}

/// Has `writer` make events one at a time, each while the pollers sleep.
pub(crate) async fn expect_wakeups(writer: &Kv, listener: &mut Expirations) {
    let (ttl, mut lags) = (Duration::from_millis(10), Vec::new());
    for key in 0..10 {
        sleep(Duration::from_millis(60)).await;
        writer.set(format!("short {key}"), "x").ttl(ttl).await.unwrap();
        let written = Instant::now();
        let event = timeout(Duration::from_secs(10), listener.next()).await.expect("no wake-up");
        assert_eq!(event.unwrap().unwrap().key().to_string(), format!("short {key}"));
        lags.push(written.elapsed().saturating_sub(ttl));
    }
    println!("lags: {lags:?}");
}
