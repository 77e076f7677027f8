//! Keys and values are data, whatever they hold.

use bytes::Bytes;

use super::{
    Checked,
    rig::{Rig, idle, ticks},
};
use crate::{
    Error, Expiry,
    protocol::{Limit, MAX_KEY_LEN},
};

cases![
    a_value_is_set_replaced_and_deleted,
    any_bytes_round_trip_with_every_kind_of_expiry,
    any_bytes_make_a_key,
    a_key_past_the_limit_is_refused,
];

async fn a_value_is_set_replaced_and_deleted(rig: Rig) -> Checked {
    let kv = &rig.kv;
    rig.expect_missing("a").await?;
    assert!(matches!(kv.require("a").await, Err(Error::KeyNotFound { key }) if key == "a"));
    kv.set("a", "one").await?;
    kv.set("a", "two").await?;
    assert_eq!(kv.require("a").await?, "two");
    assert!(kv.has("a").await?);
    assert!(kv.delete("a").await?);
    assert!(!kv.delete("a").await?);
    assert!(!kv.has("a").await? && !rig.is_stored("a").await?);
    Ok(())
}

async fn any_bytes_round_trip_with_every_kind_of_expiry(rig: Rig) -> Checked {
    let lapsed_binary_envelope = [&b"\xff@ttl\0\x01"[..], &[0; 24], b"x"].concat();
    let every_byte: Vec<u8> = (0..=255).cycle().take(100_000).collect();
    let values: [&[u8]; 11] = [
        b"",
        b"null",
        b"1.50",
        b" {\"a\" :\t[1 , 2]}\n",
        b"1,\"extra\":2",
        br#"{"@unikvs/ttl":1,"expiresAt":1,"data":"x"}"#,
        br#" { "data": 1, "expiresAt": 1.5, "@unikvs/ttl": 1 } "#,
        b"\xff@ttl\0",
        b"\xff@ttl\0\x02 and more",
        &lapsed_binary_envelope,
        &every_byte,
    ];
    for value in values.map(Bytes::copy_from_slice) {
        for expiry in [Expiry::Never, ticks(100).into(), idle(100, None)] {
            rig.kv.set("a", value.clone()).ttl(expiry).await?;
            assert_eq!(rig.kv.get("a").await?.as_ref(), Some(&value), "with {expiry:?}");
            assert!(rig.kv.expire("a", ticks(200)).if_equals(value.clone()).await?);
            assert!(rig.kv.expire("a", Expiry::Never).await?);
            rig.kv.copy("a", "b").await?;
            assert_eq!(rig.kv.take("b").await?.as_ref(), Some(&value), "with {expiry:?}");
        }
    }
    Ok(())
}

async fn any_bytes_make_a_key(rig: Rig) -> Checked {
    let longest = vec![b'k'; rig.claims.max_key_len as usize];
    let keys: [&[u8]; 10] = [
        b"",
        b"\0",
        b"\xff\xfe",
        b"../../etc",
        b"a*[b]?\\",
        b"{a}",
        b"}{",
        b"a b\r\n",
        b"'); --",
        &longest,
    ];
    for (n, key) in keys.iter().enumerate() {
        rig.kv.set(key, n.to_string()).await?;
    }
    for (n, key) in keys.iter().enumerate() {
        assert_eq!(rig.kv.require(key).await?, n.to_string());
    }
    Ok(())
}

async fn a_key_past_the_limit_is_refused(rig: Rig) -> Checked {
    let key = vec![b'k'; MAX_KEY_LEN as usize + 1];
    rig.kv.set("a", "one").await?;
    let results = [
        rig.kv.set(&key, "x").await,
        rig.kv.get(&key).await.map(drop),
        rig.kv.rename("a", &key).await,
    ];
    for result in results {
        assert!(matches!(result, Err(Error::TooLarge { limit: Limit::Key, max: MAX_KEY_LEN })));
    }
    rig.expect("a", "one").await
}
