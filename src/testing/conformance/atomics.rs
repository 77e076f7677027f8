//! Writes of several keys. The keys share a `{tag}`, as a Redis Cluster demands.

use std::time::Duration;

use super::{
    Checked,
    conditions::winners,
    rig::{DEFAULT, Rig, body, ticks},
};
use crate::{Error, Expiry, Kv, protocol::MAX_ATOMIC_CALLS};

cases![
    an_atomic_whose_conditions_hold_makes_every_write,
    an_atomic_with_one_condition_that_fails_makes_none,
    to_an_atomic_an_expired_entry_is_missing,
    an_atomic_takes_a_thousand_calls_and_no_more,
    an_atomic_with_a_bad_call_changes_nothing,
    one_of_the_atomics_that_overlap_in_any_order_wins,
    racing_transfers_keep_their_sum,
];

async fn an_atomic_whose_conditions_hold_makes_every_write(rig: Rig) -> Checked {
    let kv = &rig.kv;
    for key in ["{s}kept", "{s}swapped", "{s}deleted", "{s}extended", "{s}zeroed"] {
        kv.set(key, "old").ttl(ticks(100)).await?;
    }
    kv.set_stream("{s}uploaded", body(&["o", "ld"])).await?;
    let done = kv
        .atomic()
        .with(kv.set("{s}new", "new").ttl(ticks(50)).if_absent())
        .with(kv.set("{s}kept", "new").ttl(Expiry::Keep).if_present())
        .with(kv.set("{s}swapped", "new").if_equals("old"))
        .with(kv.set("{s}zeroed", "new").ttl(Duration::ZERO))
        .with(kv.delete("{s}deleted").if_equals("old"))
        .with(kv.delete("{s}never there"))
        .with(kv.expire("{s}extended", Expiry::Never).if_equals("old"))
        .with(kv.expire("{s}uploaded", ticks(200)));
    assert!(done.await?);
    for (key, value, left) in [
        ("{s}new", "new", Some(50)),
        ("{s}kept", "new", Some(100)),
        ("{s}swapped", "new", Some(DEFAULT)),
        ("{s}extended", "old", None),
        ("{s}uploaded", "old", Some(200)),
    ] {
        rig.expect(key, value).await?;
        rig.expect_left(key, left).await?;
    }
    rig.expect_missing("{s}deleted").await?;
    rig.expect_missing("{s}zeroed").await
}

async fn an_atomic_with_one_condition_that_fails_makes_none(rig: Rig) -> Checked {
    let kv = &rig.kv;
    for key in ["{s}a", "{s}b", "{s}c"] {
        kv.set(key, "old").ttl(Expiry::Never).await?;
    }
    let writes = || {
        let first = kv.atomic().with(kv.set("{s}new", "x")).with(kv.delete("{s}a"));
        first.with(kv.expire("{s}b", ticks(50)))
    };
    assert!(!writes().with(kv.set("{s}c", "x").if_absent()).await?);
    assert!(!writes().with(kv.set("{s}c", "x").if_equals("other")).await?);
    assert!(!writes().with(kv.delete("{s}c").if_equals("other")).await?);
    assert!(!writes().with(kv.expire("{s}c", ticks(50)).if_equals("other")).await?);
    assert!(!writes().with(kv.set("{s}missing", "x").if_present()).await?);
    assert!(!writes().with(kv.expire("{s}missing", ticks(50))).await?);
    for key in ["{s}a", "{s}b", "{s}c"] {
        rig.expect(key, "old").await?;
        rig.expect_left(key, None).await?;
    }
    rig.expect_missing("{s}new").await
}

async fn to_an_atomic_an_expired_entry_is_missing(rig: Rig) -> Checked {
    let kv = &rig.kv;
    kv.set("{s}a", "old").ttl(ticks(2)).await?;
    kv.set("{s}b", "old").ttl(ticks(2)).await?;
    rig.pass(2).await;
    let paid = kv.atomic().with(kv.set("{s}paid", "x")).with(kv.delete("{s}a").if_equals("old"));
    assert!(!paid.await?);
    rig.expect_missing("{s}paid").await?;
    assert!(
        kv.atomic().with_all(["{s}a", "{s}b"].map(|key| kv.set(key, "new").if_absent())).await?
    );
    rig.expect("{s}b", "new").await
}

async fn an_atomic_takes_a_thousand_calls_and_no_more(rig: Rig) -> Checked {
    let kv = &rig.kv;
    let sets = |count| (0..count).map(|n| kv.set(format!("{{s}}{n}"), "x").if_absent());
    let refused = kv.atomic().with_all(sets(MAX_ATOMIC_CALLS + 1)).await;
    assert!(matches!(refused, Err(Error::InvalidCall { .. })));
    assert!(kv.atomic().with_all(sets(MAX_ATOMIC_CALLS)).await?);
    rig.expect("{s}0", "x").await?;
    rig.expect("{s}999", "x").await
}

async fn an_atomic_with_a_bad_call_changes_nothing(rig: Rig) -> Checked {
    let kv = &rig.kv;
    let first = || kv.atomic().with(kv.set("{s}a", "x"));
    assert!(matches!(first().with(kv.delete("{s}a")).await, Err(Error::InvalidCall { .. })));
    let bad_ttl = kv.set("{s}b", "x").vars(serde_json::json!({ "ttl": "60" }));
    assert!(matches!(first().with(bad_ttl).await, Err(Error::InvalidTtl { .. })));
    let long_key = kv.set("{s}".repeat(6000), "x");
    assert!(matches!(first().with(long_key).await, Err(Error::TooLarge { .. })));
    rig.expect_missing("{s}a").await
}

async fn one_of_the_atomics_that_overlap_in_any_order_wins(rig: Rig) -> Checked {
    const SEATS: [&str; 4] = ["{s}a", "{s}b", "{s}c", "{s}d"];
    let hold_three = |kv: Kv, n: usize| async move {
        let mut seats = SEATS;
        fastrand::Rng::with_seed(n as u64).shuffle(&mut seats);
        let holds = seats[..3].iter().map(|seat| kv.set(seat, n.to_string()).if_absent());
        let all = kv.atomic().with_all(holds);
        all.await
    };
    assert_eq!(winners(&rig.kv, 40, hold_three).await?, 1);
    let holders = Vec::from_iter(rig.kv.get_many(SEATS).await?.into_iter().flatten());
    assert!(holders.len() == 3 && holders.iter().all(|holder| *holder == holders[0]));
    Ok(())
}

async fn racing_transfers_keep_their_sum(rig: Rig) -> Checked {
    rig.kv.set("{s}0", "xxxxxxxx").await?;
    rig.kv.set("{s}1", "xxxxxxxx").await?;
    let transfer = |kv: Kv, n: usize| async move {
        let (from, to) = if n < 5 { ("{s}0", "{s}1") } else { ("{s}1", "{s}0") };
        loop {
            let (has, gets) = (kv.require(from).await?, kv.require(to).await?);
            let debit = kv.set(from, has.slice(1..)).if_equals(has);
            let credit = kv.set(to, [&gets[..], b"x"].concat()).if_equals(gets);
            if kv.atomic().with(debit).with(credit).await? {
                return Ok(true);
            }
        }
    };
    assert_eq!(winners(&rig.kv, 8, transfer).await?, 8);
    rig.expect("{s}0", &"x".repeat(6)).await?;
    rig.expect("{s}1", &"x".repeat(10)).await
}
