//! `Kv` over a store with no layer.

use serde_json::json;
use tower_ttl::{Error, Expiry, Kv, store::Memory};

use crate::{
    rig::{Checked, body, idle, secs},
    tiny_store::tiny_store,
};

fn is_refused<T>(result: Result<T, Error>) -> bool {
    matches!(result, Err(Error::Unsupported { .. }))
}

#[tokio::test]
async fn it_stores_values_and_streams_but_refuses_any_ttl() -> Checked {
    for kv in [Kv::new(Memory::new()), Kv::new(tiny_store())] {
        kv.set("a", "x").ttl(Expiry::Never).await?;
        kv.set_stream("a", body(&["o", "ld"])).await?;
        for expiry in [secs(1).into(), secs(0).into(), idle(1), Expiry::Keep] {
            assert!(is_refused(kv.set("a", "new").ttl(expiry).await));
            assert!(is_refused(kv.set_stream("a", body(&["new"])).ttl(expiry).await));
            assert!(is_refused(kv.expire("a", expiry).await));
        }
        assert!(is_refused(kv.set("a", "new").vars(json!({"ttl": 1})).await));
        assert_eq!(kv.require("a").await?, "old");
        assert!(kv.delete("a").await?);
        assert!(matches!(kv.require("a").await, Err(Error::KeyNotFound { key }) if key == "a"));
    }
    Ok(())
}

#[tokio::test]
async fn a_condition_needs_a_store_that_says_it_checks_guards() -> Checked {
    let kv = Kv::new(Memory::new());
    assert!(kv.set("a", "x").if_absent().await?);
    assert!(!kv.set("a", "y").if_absent().await?);
    assert!(is_refused(Kv::new(tiny_store()).set("a", "x").if_absent().await));
    Ok(())
}

#[tokio::test]
async fn an_operation_that_the_store_lacks_is_an_error_and_not_a_miss() {
    let kv = Kv::new(tiny_store());
    assert!(is_refused(kv.take("a").await));
    assert!(is_refused(kv.ttl("a").await));
    assert!(is_refused(kv.copy("a", "b").await));
    assert!(is_refused(kv.keys("").await));
    assert!(is_refused(kv.clear().await));
}
