use bytes::Bytes;
use tower_ttl::{Expiry, protocol::Store};

use crate::{
    rig::{Checked, Rig, at, idle, left, millis, secs},
    tiny_store::tiny_store,
};

const ADA: &str = r#"{"name":"Ada"}"#;
const JSON: &[u8] = include_bytes!("../fixtures/envelope-v1.json");
const FIXED: &[u8] = include_bytes!("../fixtures/envelope-v1-fixed.bin");
const IDLE: &[u8] = include_bytes!("../fixtures/envelope-v1-idle.bin");

/// Stored bytes of format version 1, with the payload and the expiry that give them.
fn fixtures() -> [(&'static [u8], &'static str, Expiry); 3] {
    [
        (JSON, ADA, secs(60).into()),
        (FIXED, "not json", secs(60).into()),
        (IDLE, ADA, Expiry::Idle { idle: secs(60), max: Some(secs(90)) }),
    ]
}

async fn raw_bytes() -> Rig<impl Store> {
    Rig::over(tiny_store()).await
}

#[tokio::test(start_paused = true)]
async fn the_stored_bytes_are_those_of_format_version_1() -> Checked {
    let rig = raw_bytes().await;
    for (stored, payload, expiry) in fixtures() {
        rig.kv.set("a", payload).ttl(expiry).await?;
        assert_eq!(rig.raw.require("a").await?, stored);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn format_version_1_is_read_with_its_lifespan() -> Checked {
    for (stored, payload, expiry) in fixtures() {
        let rig = raw_bytes().await;
        rig.raw.set("a", stored).await?;
        rig.clock.set(at(50));
        assert_eq!(rig.kv.require("a").await?, payload);
        let rest = if matches!(expiry, Expiry::Idle { .. }) { 40 } else { 10 };
        assert_eq!(left(&rig.kv, "a").await?, Some(secs(rest)));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_permanent_value_is_stored_unchanged_unless_it_looks_like_an_envelope() -> Checked {
    let rig = raw_bytes().await;
    let plain: [&[u8]; 4] = [b"", b"\xff\0", b" [1,  2] ", ADA.as_bytes()];
    for value in plain.into_iter().chain([JSON, FIXED]) {
        rig.kv.set("a", value).ttl(Expiry::Never).await?;
        assert_eq!(rig.raw.require("a").await? == value, plain.contains(&value));
        assert_eq!(rig.kv.require("a").await?, value);
        assert_eq!(left(&rig.kv, "a").await?, None);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_foreign_envelope_is_read_in_any_order_and_spacing() -> Checked {
    let rig = Rig::new().await;
    for stored in [
        r#"{"data":[1, 2],"expiresAt":1800000001000,"@unikvs/ttl":1}"#,
        " {\n\t\"@unikvs/ttl\" : 1 ,\n\"expiresAt\": 1.800000001e12, \"data\": [1, 2]\n}\n",
        r#"{"expiresAt":1800000001000,"@unikvs/ttl":1,"data":[1, 2]}"#,
        r#"{"\u0040unikvs/ttl":1,"expiresAt":1800000001000,"data":[1, 2]}"#,
        r#"{"@unikvs\/ttl":1,"expiresAt":1800000001000,"data":[1, 2]}"#,
        r#"{"@unikvs/ttl":1,"expiresAt":1800000000999.5,"data":[1, 2]}"#,
    ] {
        rig.clock.set(at(0) + millis(999));
        rig.raw.set("a", stored).await?;
        assert_eq!(rig.kv.require("a").await?, "[1, 2]", "{stored}");
        rig.clock.set(at(1));
        assert_eq!(rig.kv.get("a").await?, None, "{stored}");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn what_is_nearly_an_envelope_is_ordinary_permanent_data() -> Checked {
    let rig = Rig::new().await;
    let texts = [
        r#"{"@unikvs/ttl":2,"expiresAt":1,"data":1}"#,
        r#"{"@unikvs/ttl":"1","expiresAt":1,"data":1}"#,
        r#"{"@unikvs/ttl":1,"expiresAt":1}"#,
        r#"{"@unikvs/ttl":1,"data":1}"#,
        r#"{"expiresAt":1,"data":1}"#,
        r#"{"@unikvs/ttl":1,"expiresAt":1,"data":1,"more":1}"#,
        r#"{"@unikvs/ttl":1,"expiresAt":"1","data":1}"#,
        r#"{"@unikvs/ttl":1,"expiresAt":null,"data":1}"#,
        r#"{"@unikvs/ttl":1,"expiresAt":1,"data":1} and more"#,
        "[1,1,1]",
    ];
    let other_version = [&FIXED[..6], &[2], &FIXED[7..]].concat();
    for stored in
        texts.map(Bytes::from).into_iter().chain([other_version.into(), FIXED[..30].into()])
    {
        rig.raw.set("a", stored.clone()).await?;
        assert_eq!(rig.kv.require("a").await?, stored);
        assert_eq!(left(&rig.kv, "a").await?, None);
    }
    assert_eq!(rig.records(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn reading_an_envelope_restores_its_record() -> Checked {
    let rig = raw_bytes().await;
    rig.raw.set("a", JSON).await?;
    assert_eq!(rig.records(), 0);
    rig.kv.require("a").await?;
    assert_eq!(rig.records(), 1);
    assert_eq!(rig.due_at(60).await?, 1);
    assert_eq!(rig.raw.get("a").await?, None);
    Ok(())
}

/// An envelope or some JSON, with a few random edits.
fn awkward_bytes(rng: &mut fastrand::Rng) -> Bytes {
    let seeds = [JSON, FIXED, IDLE, ADA.as_bytes(), b"", b"1", b"null", b"\"\xff\""];
    let pieces: [&[u8]; 8] = [b" ", b"\n", b"}", b"{", b"\"", b"\xff", b",\"data\":1", JSON];
    let mut bytes = rng.choice(seeds).unwrap().to_vec();
    for _ in 0..rng.usize(..4) {
        let inside = rng.usize(..=bytes.len());
        let place = rng.choice([0, inside, bytes.len()]).unwrap();
        match rng.u8(..6) {
            0 => bytes.truncate(inside),
            1 => bytes.insert(place, rng.u8(..)),
            _ => drop(bytes.splice(place..place, rng.choice(pieces).unwrap().iter().copied())),
        }
    }
    bytes.into()
}

#[tokio::test(start_paused = true)]
async fn random_lookalikes_round_trip_with_their_deadline() -> Checked {
    let (rig, mut rng) = (raw_bytes().await, fastrand::Rng::with_seed(11));
    for _ in 0..2000 {
        let (value, ttl) = (awkward_bytes(&mut rng), rng.u64(1..1 << 32));
        let ends = Some(secs(ttl));
        for (expiry, rest) in [(Expiry::Never, None), (secs(ttl).into(), ends), (idle(ttl), ends)] {
            rig.kv.set("a", value.clone()).ttl(expiry).await?;
            assert_eq!(rig.kv.require("a").await?, value, "{expiry:?}");
            assert_eq!(left(&rig.kv, "a").await?, rest, "{value:?}");
        }
    }
    Ok(())
}
