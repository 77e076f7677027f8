//! What instances on one server must do together, whichever server it is.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use bytes::Bytes;
use futures_util::{
    FutureExt,
    future::{pending, try_join_all},
};
use tokio::{sync::oneshot, time::sleep};
use tower::BoxError;
use tower_ttl::{Kv, Lease};

use crate::rig::eventually;

const LEASE: Duration = Duration::from_secs(2);

pub(crate) async fn three_hundred_callers_cause_one_load(instances: &[Kv]) {
    let loads = AtomicUsize::new(0);
    let loader = || async {
        sleep(Duration::from_millis(200)).await;
        Ok(loads.fetch_add(1, SeqCst).to_string())
    };
    let callers = instances.iter().cycle().take(300).map(|kv| kv.get_or_load("k", loader));
    assert_eq!(try_join_all(callers).await.unwrap(), vec!["0"; 300]);
    assert_eq!(loads.load(SeqCst), 1);
}

pub(crate) async fn a_load_is_taken_over(doomed: Kv, cut_off: impl FnOnce(), survivor: &Kv) {
    let (started, loading) = oneshot::channel();
    let hung = || async {
        started.send(()).unwrap();
        pending::<Result<Bytes, BoxError>>().await
    };
    let task = tokio::spawn(async move { doomed.get_or_load("k", hung).await });
    loading.await.unwrap();
    cut_off();
    task.abort();
    let load = survivor.get_or_load("k", || async { Ok("v") }).timeout(Duration::from_secs(30));
    assert_eq!([load.await.unwrap(), survivor.require("k").await.unwrap()], ["v", "v"]);
}

pub(crate) async fn a_removal_overrules_a_load(ours: &Kv, theirs: &Kv) {
    for how in ["delete", "tagged", "clear", "keyspace"] {
        let loader = || async {
            match how {
                "delete" => assert!(!theirs.delete("n:k").await?),
                "tagged" => assert_eq!(theirs.delete_tagged("t").await?, 0),
                "clear" => theirs.clear().await?,
                _ => theirs.keyspace_named::<u8>("n")?.clear().await?,
            }
            Ok("old")
        };
        assert_eq!(ours.get_or_load("n:k", loader).tag("t").await.unwrap(), "old");
        assert_eq!(ours.get("n:k").await.unwrap(), None, "{how}");
    }
}

pub(crate) async fn a_stale_value_is_shared(ours: &Kv, theirs: &Kv) {
    let grace = Duration::from_secs(600);
    let load = theirs.get_or_load("k", || async { Ok("old") }).ttl(Duration::from_secs(2));
    load.stale_if_error(grace).await.unwrap();
    eventually("it has expired", async || !ours.has("k").await.unwrap()).await;
    let failing = || async { Err::<Bytes, _>("down".into()) };
    assert_eq!(ours.get_or_load("k", failing).stale_if_error(grace).await.unwrap(), "old");
}

pub(crate) async fn await_lease(kv: &Kv) -> Lease {
    let mut lease = None;
    eventually("the lease is free", async || {
        lease = kv.lease("job", LEASE).await.unwrap();
        lease.is_some()
    })
    .await;
    lease.unwrap()
}

pub(crate) async fn a_holder_learns_of_its_loss_first(
    holder: &Kv,
    cut_off: impl FnOnce(),
    rival: &Kv,
) {
    let first = await_lease(holder).await;
    assert!(rival.lease("job", LEASE).await.unwrap().is_none());
    cut_off();
    let second = await_lease(rival).await;
    assert!(first.lost().now_or_never().is_some());
    assert!(second.fence() > first.fence());
}
