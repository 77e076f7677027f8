use std::time::Duration;

use serde_json::{Value as Json, json};
use tower_ttl::{Error, Expiry, Request};

use crate::rig::{Checked, Rig, START_MS, any, at, body, left, millis, secs};

/// The time left after a write with `vars`.
async fn left_with(vars: Json) -> Result<Option<Duration>, Error> {
    let rig = Rig::new().await;
    rig.kv.set("a", "x").vars(vars).await?;
    left(&rig.kv, "a").await
}

#[tokio::test(start_paused = true)]
async fn variables_are_tried_in_order_and_then_the_default() -> Checked {
    let mut vars = json!({
        "@unikvs/ttl:ttl": 1,
        "ttl": 2,
        "@unikvs/ttl:expiresAt": START_MS + 3000,
        "expiresAt": START_MS + 4000,
        "unrelated": "text",
    });
    let order = ["@unikvs/ttl:ttl", "ttl", "@unikvs/ttl:expiresAt", "expiresAt"];
    for (name, seconds) in order.into_iter().zip(1..) {
        assert_eq!(left_with(vars.clone()).await?, Some(secs(seconds)), "{name}");
        vars.as_object_mut().unwrap().remove(name);
    }
    assert_eq!(left_with(vars).await?, Some(secs(60)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_null_under_a_namespaced_name_counts_as_absent() -> Checked {
    assert_eq!(left_with(json!({"@unikvs/ttl:ttl": null, "ttl": 2})).await?, Some(secs(2)));
    let both = json!({"@unikvs/ttl:ttl": null, "@unikvs/ttl:expiresAt": null});
    assert_eq!(left_with(both).await?, Some(secs(60)));
    Ok(())
}

#[test]
fn a_number_is_seconds_and_in_the_object_form_expires_at_wins() -> Checked {
    assert_eq!(Expiry::try_from(1.5)?, Expiry::After(millis(1500)));
    assert_eq!(Expiry::try_from(&json!(1.5))?, Expiry::After(millis(1500)));
    assert_eq!(Expiry::try_from(&json!({"ttl": 2}))?, Expiry::After(secs(2)));
    assert_eq!(Expiry::try_from(&json!({"ttl": 2, "expiresAt": START_MS}))?, Expiry::At(at(0)));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn invalid_input_is_reported_with_its_value_and_the_store_is_not_called() {
    let rig = Rig::new().await;
    let calls = rig.store.count(any);
    let no_numbers = [json!("60"), json!(true), json!(null), json!({}), json!([60])];
    let cases =
        no_numbers.iter().flat_map(|bad| [("ttl", bad.clone()), ("expiresAt", bad.clone())]);
    for (name, bad) in cases.chain([("ttl", json!(1e307)), ("ttl", json!(-1e307))]) {
        let vars = json!({name: bad});
        let mut request = Request::set("a", "x");
        request.extensions.set_vars(vars.clone());
        for refused in [
            rig.start(request).await.await.map(drop),
            rig.kv.set("a", "x").vars(vars.clone()).await,
            rig.kv.set_stream("a", body(&["x"])).vars(vars.clone()).await,
        ] {
            assert!(
                matches!(refused, Err(Error::InvalidTtl { actual }) if actual == bad),
                "{vars}"
            );
        }
    }
    assert_eq!(calls.hits(), 0);
}

#[test]
fn nan_and_the_infinities_are_invalid() {
    for (bad, text) in [(f64::NAN, "NaN"), (f64::INFINITY, "inf"), (f64::NEG_INFINITY, "-inf")] {
        assert!(
            matches!(Expiry::try_from(bad), Err(Error::InvalidTtl { actual }) if actual == text)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_huge_finite_number_means_never() -> Checked {
    assert_eq!(left_with(json!({"ttl": 1e300})).await?, None);
    assert_eq!(left_with(json!({"expiresAt": 1e300})).await?, None);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_part_of_a_millisecond_rounds_up() -> Checked {
    assert_eq!(left_with(json!({"ttl": 1e-300})).await?, Some(millis(1)));
    assert_eq!(left_with(json!({"expiresAt": START_MS as f64 + 0.25})).await?, Some(millis(1)));
    let rig = Rig::new().await;
    for (nanos, rounded) in [(1, 1), (1_000_000, 1), (1_000_001, 2)] {
        let ttl = Duration::from_nanos(nanos);
        for expiry in [Expiry::After(ttl), Expiry::Idle { idle: ttl, max: None }] {
            rig.kv.set("a", "x").ttl(expiry).await?;
            assert_eq!(left(&rig.kv, "a").await?, Some(millis(rounded)));
        }
    }
    Ok(())
}

#[test]
fn decimal_seconds_gain_no_millisecond_from_their_binary_form() -> Checked {
    for count in 1..10_000 {
        assert_eq!(Expiry::try_from(count as f64 / 1000.0)?, Expiry::After(millis(count)));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_relative_default_counts_from_each_write() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("a", "x").await?;
    rig.clock.set(at(45));
    rig.kv.set("a", "y").await?;
    assert_eq!(rig.kv.ttl("a").await?.unwrap().expires_at(), Some(at(105)));
    Ok(())
}
