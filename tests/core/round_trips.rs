//! What a keyspace accepts reads back equal.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    fmt::Debug,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value as Json, json};
use tower_ttl::{Error, Expiry, Keyspaced, Remaining};

use crate::rig::{Checked, Rig, left, millis, secs};

/// Tries the refused values before and after the accepted ones, whose shapes are known by then.
async fn check<T>(accepted: &[T], refused: &[T]) -> Checked
where
    T: Serialize + DeserializeOwned + PartialEq + Debug + Send,
{
    let values = Rig::new().await.kv.keyspace_named::<T>("n")?;
    for _ in 0..2 {
        for value in refused {
            let written = values.set("refused", value).await;
            assert!(matches!(written, Err(Error::Encode { .. })), "{value:?}: {written:?}");
            assert!(!values.has("refused").await?);
        }
        for value in accepted {
            values.set("k", value).await?;
            assert_eq!(&values.require("k").await?, value);
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn only_finite_floats_are_accepted() -> Checked {
    let refused = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    check(&[0.1, -0.0, f64::MAX, 5e-324], &refused).await?;
    check(&[Some(1.0), None], &refused.map(Some)).await?;
    check(&[vec![0.1, f32::MAX, f32::MIN_POSITIVE]], &[vec![0.1, f32::NAN]]).await
}

#[tokio::test(start_paused = true)]
async fn a_some_that_would_read_back_as_none_is_refused() -> Checked {
    check(&[None, Some(Some(1))], &[Some(None)]).await?;
    check(&[None], &[Some(())]).await?;
    check(&[vec![None, Some(json!([null]))]], &[vec![None, Some(Json::Null)]]).await
}

#[tokio::test(start_paused = true)]
async fn nesting_is_accepted_as_deep_as_it_can_be_read() -> Checked {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| Json::Array(vec![inner]));
    check(&[nested(126), nested(127)], &[nested(128), nested(500)]).await
}

#[tokio::test(start_paused = true)]
async fn wide_integers_sets_and_maps_read_back_or_are_refused() -> Checked {
    check(&[(i128::MIN, u128::MAX)], &[]).await?;
    check(&[HashSet::<u32>::from_iter(0..100)], &[]).await?;
    check(&[HashMap::from([(-1, 'a'), (i128::MAX, 'b')])], &[]).await?;
    check(&[BTreeMap::new()], &[BTreeMap::from([((1, 2), 3)])]).await?;
    check(&[BTreeMap::from([(Some(1), 1)])], &[BTreeMap::from([(None, 1)])]).await?;
    check(&[json!({ "key": "1" })], &[json!({ "$serde_json::private::RawValue": "1" })]).await
}

#[tokio::test(start_paused = true)]
async fn what_serde_attributes_would_lose_is_refused() -> Checked {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Number {
        Small(u8),
        Large(u64),
    }
    check(&[Number::Small(3), Number::Large(300)], &[Number::Large(3)]).await?;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Sparse {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        items: Vec<u8>,
    }
    check(&[Sparse { items: vec![1] }], &[Sparse { items: vec![] }]).await?;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Flat {
        id: u8,
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    }
    let flat = |key: &str| Flat { id: 1, rest: [(key.into(), 2)].into() };
    check(&[flat("other")], &[flat("id")]).await?;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Plain { id: u64 },
        Keyed { by_number: BTreeMap<u8, u8> },
    }
    check(&[Tagged::Plain { id: 1 }], &[Tagged::Keyed { by_number: [(1, 2)].into() }]).await
}

#[derive(Serialize, Deserialize)]
struct Hold {
    #[serde(skip)]
    expiry: Option<Expiry>,
}

impl Keyspaced for Hold {
    const KEYSPACE: &str = "hold";
    const ON_LOAD: Option<fn(&mut Self, Remaining)> =
        Some(|hold, remaining| hold.expiry = Some(remaining.expiry()));

    fn ttl(&self) -> Option<Expiry> {
        self.expiry
    }
}

#[tokio::test(start_paused = true)]
async fn loading_and_saving_leaves_the_deadline_exactly_where_it_was() -> Checked {
    let Rig { kv, clock, .. } = Rig::new().await;
    let holds = kv.keyspace::<Hold>()?;
    holds.set("brief", &Hold { expiry: Some(secs(3).into()) }).await?;
    holds.set("paid", &Hold { expiry: Some(Expiry::Never) }).await?;
    for step in 1..=10 {
        let loaded =
            [("brief", holds.require("brief").await?), ("paid", holds.require("paid").await?)];
        clock.advance(millis(300));
        for (id, hold) in loaded {
            holds.set(id, &hold).await?;
        }
        let expected = (step < 10).then(|| millis(3000 - 300 * step));
        assert_eq!(holds.ttl("brief").await?.and_then(|remaining| remaining.left()), expected);
        assert_eq!(left(&kv, "hold:paid").await?, None);
    }
    Ok(())
}
