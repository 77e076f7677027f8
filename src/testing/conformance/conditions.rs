//! Conditional writes, `take` and `expire`.

use futures_util::future::try_join_all;

use super::{
    Checked,
    rig::{DEFAULT, Rig, ticks},
};
use crate::{Error, Expiry, Kv};

cases![
    a_condition_that_fails_changes_nothing,
    a_condition_that_holds_writes_value_and_expiry,
    expire_changes_the_deadline_and_not_the_value,
    one_of_a_hundred_racing_takers_gets_the_value,
    one_of_a_hundred_racing_claims_wins,
    racing_compare_and_swaps_lose_no_update,
];

async fn a_condition_that_fails_changes_nothing(rig: Rig) -> Checked {
    let kv = &rig.kv;
    assert!(!kv.set("a", "x").if_present().await?);
    assert!(!kv.set("a", "x").if_equals("").await?);
    assert!(!kv.expire("a", Expiry::Never).await?);
    rig.expect_missing("a").await?;
    kv.set("a", "old").ttl(ticks(100)).await?;
    assert!(!kv.set("a", "x").if_absent().await?);
    assert!(!kv.set("a", "x").ttl(ticks(0)).if_equals("other").await?);
    assert!(!kv.delete("a").if_equals("other").await?);
    assert!(!kv.expire("a", Expiry::Never).if_equals("other").await?);
    rig.expect("a", "old").await?;
    rig.expect_left("a", 100).await
}

async fn a_condition_that_holds_writes_value_and_expiry(rig: Rig) -> Checked {
    let kv = &rig.kv;
    assert!(kv.set("a", "1").ttl(ticks(100)).if_absent().await?);
    rig.expect_left("a", 100).await?;
    assert!(kv.set("a", "2").if_present().await?);
    rig.expect_left("a", DEFAULT).await?;
    assert!(kv.set("a", "3").if_equals("2").ttl(Expiry::Never).await?);
    rig.expect("a", "3").await?;
    rig.expect_left("a", None).await?;
    assert!(kv.delete("a").if_equals("3").await?);
    rig.expect_missing("a").await
}

async fn expire_changes_the_deadline_and_not_the_value(rig: Rig) -> Checked {
    rig.kv.set("a", "x").await?;
    for (expiry, left) in
        [(Expiry::Never, None), (ticks(50).into(), Some(50)), (Expiry::Keep, Some(50))]
    {
        assert!(rig.kv.expire("a", expiry).await?);
        rig.expect_left("a", left).await?;
        rig.expect("a", "x").await?;
    }
    assert!(rig.kv.expire("a", ticks(4)).await?);
    rig.pass(5).await;
    rig.expect_missing("a").await
}

/// Runs `count` tasks at once, and gives how many of them say that they won.
pub(super) async fn winners<F>(
    kv: &Kv,
    count: usize,
    race: impl Fn(Kv, usize) -> F,
) -> Result<usize, Error>
where
    F: Future<Output = Result<bool, Error>> + Send + 'static,
{
    let tasks = (0..count).map(|n| tokio::spawn(race(kv.clone(), n)));
    let results = try_join_all(tasks).await.map_err(Error::store)?;
    results.into_iter().map(|won| won.map(usize::from)).sum()
}

async fn one_of_a_hundred_racing_takers_gets_the_value(rig: Rig) -> Checked {
    rig.kv.set("token", "x").await?;
    let take = |kv: Kv, _| async move { Ok(kv.take("token").await?.is_some()) };
    assert_eq!(winners(&rig.kv, 100, take).await?, 1);
    rig.expect_missing("token").await
}

async fn one_of_a_hundred_racing_claims_wins(rig: Rig) -> Checked {
    let claim = |kv: Kv, n: usize| async move { kv.set("seat", n.to_string()).if_absent().await };
    assert_eq!(winners(&rig.kv, 100, claim).await?, 1);
    Ok(())
}

async fn racing_compare_and_swaps_lose_no_update(rig: Rig) -> Checked {
    rig.kv.set("tally", "").await?;
    let append = |kv: Kv, _| async move {
        loop {
            let old = kv.require("tally").await?;
            if kv.set("tally", [&old[..], b"|"].concat()).if_equals(old).await? {
                return Ok(true);
            }
        }
    };
    assert_eq!(winners(&rig.kv, 12, append).await?, 12);
    rig.expect("tally", &"|".repeat(12)).await
}
