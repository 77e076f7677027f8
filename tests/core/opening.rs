//! `store::open`. Each store's own tests open it by its URL too.

use tower::Layer;
use tower_ttl::{Error, Expiry, Kv, TtlLayer, store};

async fn refusal(url: &str) -> String {
    match store::open(url).await {
        Err(Error::InvalidSetting { what }) if !what.contains("hunter2") => what.into(),
        other => panic!("{url} gave {other:?}"),
    }
}

#[tokio::test]
async fn memory_opens_however_it_is_typed_and_its_clones_share_it() -> Result<(), Error> {
    for url in ["memory", " Memory\n", "memory:", "memory://"] {
        let store = store::open(url).await?;
        let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(store.clone()));
        assert!(kv.set("key", "value").if_absent().await?);
        assert!(Kv::new(store).has("key").await?);
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_url_names_the_cause_and_shows_no_password() {
    for (url, cause) in [
        ("mysql://app:hunter2@localhost", "`mysql`"),
        ("hunter2:x@localhost", "no known scheme"),
        ("app hunter2://localhost", "no known scheme"),
        ("host=localhost password=hunter2", "no known scheme"),
        ("", "`memory`"),
        ("memory:hunter2", "nothing after"),
        ("disk:", "folder"),
        ("disk", "folder"),
    ] {
        let what = refusal(url).await;
        assert!(what.contains(cause), "{what}");
    }
}

/// With a feature on, the store's own parser refuses the URL, which has no host or a bad port.
#[tokio::test]
async fn a_scheme_whose_feature_is_off_names_that_feature() {
    for (url, feature, is_on) in [
        ("valkey://:hunter2@", "redis", cfg!(feature = "redis")),
        ("rediss://:hunter2@", "redis-tls", cfg!(feature = "redis-tls")),
        ("postgres://app:hunter2@localhost:x", "postgres", cfg!(feature = "postgres")),
    ] {
        let what = refusal(url).await;
        assert_eq!(what.contains(&format!("tower-ttl's feature `{feature}`")), !is_on, "{what}");
    }
}
