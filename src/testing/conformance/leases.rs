//! Leases. They renew themselves in real time, whatever the clock of the case.

use tokio::time::timeout;

use super::{
    Checked,
    events::PATIENCE,
    rig::{Rig, ticks},
    waiting::eventually,
};
use crate::{Error, Kv, client::Lease};

cases![
    takes_real_time: true;
    one_of_many_racing_callers_gets_the_lease,
    each_later_holder_has_a_greater_fence,
    a_lease_that_is_dropped_is_released,
    a_lease_renews_itself,
    a_holder_learns_that_its_key_was_taken_and_leaves_it_alone,
];

async fn acquire(kv: &Kv, length: u32) -> Result<Lease, Error> {
    Ok(kv.lease("job", ticks(length)).await?.expect("nobody has the lease"))
}

async fn one_of_many_racing_callers_gets_the_lease(rig: Rig) -> Checked {
    let racers = (0..20).map(|_| rig.kv.lease("job", ticks(400)));
    let leases = futures_util::future::try_join_all(racers).await?;
    assert_eq!(leases.iter().flatten().count(), 1);
    assert!(rig.other(|layer| layer).lease("job", ticks(400)).await?.is_none());
    Ok(())
}

async fn each_later_holder_has_a_greater_fence(rig: Rig) -> Checked {
    let mut last = 0;
    for pause in [0, 0, 6, 0] {
        rig.pass(pause).await;
        let lease = acquire(&rig.other(|layer| layer), 400).await?;
        assert!(lease.fence() > last && !lease.is_lost());
        last = lease.fence();
        assert!(lease.release().await?);
        assert!(!rig.is_stored("job").await?);
    }
    Ok(())
}

async fn a_lease_that_is_dropped_is_released(rig: Rig) -> Checked {
    drop(acquire(&rig.kv, 400).await?);
    eventually("the key is gone", async || Ok(!rig.kv.has("job").await?)).await
}

async fn a_lease_renews_itself(rig: Rig) -> Checked {
    let lease = acquire(&rig.kv, 32).await?;
    let deadline = async || Ok::<_, Error>(rig.kv.ttl("job").await?.and_then(|it| it.expires_at()));
    let first = deadline().await?;
    rig.pass(4).await;
    eventually("the deadline has moved", async || Ok(deadline().await? > first)).await?;
    assert!(!lease.is_lost() && lease.release().await?);
    Ok(())
}

async fn a_holder_learns_that_its_key_was_taken_and_leaves_it_alone(rig: Rig) -> Checked {
    let lease = acquire(&rig.kv, 32).await?;
    rig.kv.set("job", "another's").await?;
    timeout(PATIENCE, lease.lost()).await.expect("the holder learns of its loss");
    assert!(lease.is_lost() && !lease.release().await?);
    rig.expect("job", "another's").await
}
