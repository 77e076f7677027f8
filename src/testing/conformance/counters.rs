//! `increment`, `update` and `get_many`.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::try_join_all;

use super::{
    Checked,
    conditions::winners,
    rig::{DEFAULT, Rig, body, idle, ticks},
};
use crate::{Error, Expiry, Kv};

cases![
    a_new_counter_starts_from_zero_with_the_calls_expiry_or_the_default,
    a_live_counter_keeps_its_deadline,
    an_expired_counter_starts_over,
    a_counter_is_a_value_in_decimal_text,
    an_increment_that_overflows_changes_nothing,
    an_increment_of_what_is_no_integer_changes_nothing,
    racing_increments_give_each_number_once,
    update_keeps_a_live_deadline_and_gives_a_new_value_its_own,
    update_takes_an_expired_value_for_a_missing_one,
    racing_updates_lose_none,
    get_many_gives_each_live_value_in_order,
    get_many_renews_idle_values,
];

async fn a_new_counter_starts_from_zero_with_the_calls_expiry_or_the_default(rig: Rig) -> Checked {
    let count = rig.kv.increment("own", 5).ttl(ticks(100)).await?;
    assert_eq!(count.value(), 5);
    assert!(count.remaining().left().is_some_and(|left| left > ticks(95) && left <= ticks(100)));
    rig.expect_left("own", 100).await?;
    assert_eq!(rig.kv.increment("default", -3).await?.value(), -3);
    rig.expect_left("default", DEFAULT).await?;
    let count = rig.kv.increment("permanent", 0).ttl(Expiry::Never).await?;
    assert_eq!((count.value(), count.remaining().left()), (0, None));
    rig.expect("permanent", "0").await?;
    assert_eq!(rig.kv.increment("over", 1).ttl(Duration::ZERO).await?.value(), 1);
    rig.expect_missing("over").await
}

async fn a_live_counter_keeps_its_deadline(rig: Rig) -> Checked {
    rig.kv.increment("a", 1).ttl(ticks(100)).await?;
    let deadline = rig.kv.ttl("a").await?.and_then(|remaining| remaining.expires_at());
    rig.pass(2).await;
    for expiry in [ticks(500).into(), Expiry::Never, Duration::ZERO.into()] {
        let count = rig.kv.increment("a", 1).ttl(expiry).await?;
        assert_eq!(count.remaining().expires_at(), deadline);
    }
    rig.expect("a", "4").await?;
    rig.kv.set("permanent", "1").ttl(Expiry::Never).await?;
    rig.kv.increment("permanent", 1).ttl(ticks(100)).await?;
    rig.expect_left("permanent", None).await
}

async fn an_expired_counter_starts_over(rig: Rig) -> Checked {
    rig.kv.increment("a", 7).ttl(ticks(2)).await?;
    rig.kv.set("text", "no number").ttl(ticks(2)).await?;
    rig.pass(2).await;
    for key in ["a", "text"] {
        assert_eq!(rig.kv.increment(key, 1).ttl(ticks(100)).await?.value(), 1);
        rig.expect_left(key, 100).await?;
    }
    Ok(())
}

async fn a_counter_is_a_value_in_decimal_text(rig: Rig) -> Checked {
    rig.kv.set("a", "9007199254740992").await?;
    assert_eq!(rig.kv.increment("a", 1).await?.value(), 9_007_199_254_740_993);
    rig.expect("a", "9007199254740993").await?;
    rig.kv.set_stream("uploaded", body(&["-4", "1"])).await?;
    assert_eq!(rig.kv.increment("uploaded", -1).await?.value(), -42);
    rig.expect("uploaded", "-42").await
}

async fn an_increment_that_overflows_changes_nothing(rig: Rig) -> Checked {
    for (key, end, step) in [("high", i64::MAX, 1), ("low", i64::MIN, -1)] {
        assert_eq!(rig.kv.increment(key, end).ttl(ticks(100)).await?.value(), end);
        assert!(matches!(rig.kv.increment(key, step).await, Err(Error::Overflow)));
        rig.expect(key, &end.to_string()).await?;
        rig.expect_left(key, 100).await?;
    }
    Ok(())
}

async fn an_increment_of_what_is_no_integer_changes_nothing(rig: Rig) -> Checked {
    for text in ["", "x", "1.0", "1e3", " 1", "1\n", "+1", "01", "-0", "9223372036854775808"] {
        rig.kv.set("a", text).ttl(ticks(100)).await?;
        assert!(matches!(rig.kv.increment("a", 1).await, Err(Error::NotAnInteger)), "{text:?}");
        rig.expect("a", text).await?;
        rig.expect_left("a", 100).await?;
    }
    rig.kv.set_stream("a", body(&["1111111111111111", "1111111111111111"])).await?;
    assert!(matches!(rig.kv.increment("a", 1).await, Err(Error::NotAnInteger)));
    Ok(())
}

async fn racing_increments_give_each_number_once(rig: Rig) -> Checked {
    let increment = |kv: Kv| tokio::spawn(async move { kv.increment("a", 1).await });
    let counts = try_join_all((0..100).map(|_| increment(rig.kv.clone()))).await;
    let numbers = counts.map_err(Error::store)?.into_iter().map(|count| Ok(count?.value()));
    let mut numbers = numbers.collect::<Result<Vec<_>, Error>>()?;
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(1..=100));
    Ok(())
}

fn append(old: Option<Bytes>) -> Vec<u8> {
    [&old.unwrap_or_default()[..], b"|"].concat()
}

async fn update_keeps_a_live_deadline_and_gives_a_new_value_its_own(rig: Rig) -> Checked {
    assert_eq!(rig.kv.update("a", append).ttl(ticks(100)).await?, "|");
    assert_eq!(rig.kv.update("a", append).ttl(Expiry::Never).await?, "||");
    rig.expect("a", "||").await?;
    rig.expect_left("a", 100).await?;
    rig.kv.update("default", append).await?;
    rig.expect_left("default", DEFAULT).await?;
    rig.kv.set_stream("uploaded", body(&["x", "y"])).ttl(Expiry::Never).await?;
    assert_eq!(rig.kv.update("uploaded", append).await?, "xy|");
    rig.expect_left("uploaded", None).await
}

async fn update_takes_an_expired_value_for_a_missing_one(rig: Rig) -> Checked {
    rig.kv.set("a", "old").ttl(ticks(2)).await?;
    rig.pass(2).await;
    assert_eq!(rig.kv.update("a", append).await?, "|");
    rig.expect_left("a", DEFAULT).await
}

async fn racing_updates_lose_none(rig: Rig) -> Checked {
    let update = |kv: Kv, _| async move { kv.update("tally", append).await.map(|_| true) };
    assert_eq!(winners(&rig.kv, 20, update).await?, 20);
    rig.expect("tally", &"|".repeat(20)).await
}

async fn get_many_gives_each_live_value_in_order(rig: Rig) -> Checked {
    rig.kv.set("a", "1").await?;
    rig.kv.set("empty", "").await?;
    rig.kv.set("expired", "x").ttl(ticks(2)).await?;
    rig.kv.set_stream("uploaded", body(&["x", "y"])).await?;
    rig.pass(2).await;
    let found = rig.kv.get_many(["uploaded", "a", "missing", "expired", "empty", "a"]).await?;
    let expected = [Some("xy"), Some("1"), None, None, Some(""), Some("1")];
    assert_eq!(found, expected.map(|value| value.map(Bytes::from)));
    assert!(rig.kv.get_many([""; 0]).await?.is_empty());
    Ok(())
}

async fn get_many_renews_idle_values(rig: Rig) -> Checked {
    rig.kv.set("a", "x").ttl(idle(100, None)).await?;
    rig.pass(8).await;
    assert_eq!(rig.kv.get_many(["a"]).await?, [Some("x".into())]);
    rig.expect_left("a", 100).await
}
