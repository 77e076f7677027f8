//! What the store below holds, and the calls that have to see through it.

use object_store::ObjectStoreExt;
use tower::Layer;
use tower_ttl::{
    Error, Expiry, Kv, Request, TtlLayer,
    protocol::{MAX_TAGS, RESERVED_PREFIX},
};

use crate::rig::{Checked, GRACE, OBJECT, Rig, body, noise};

/// The store below, without the layer for objects.
fn below(rig: &Rig) -> Kv {
    Kv::new(TtlLayer::new(Expiry::Never).clock(rig.clock.clone()).layer(rig.store.clone()))
}

#[tokio::test]
async fn version_1_opens() -> Checked {
    let (rig, store, stream) = (Rig::new(), "01".repeat(16), "02".repeat(16));
    let (below, kv) = (below(&rig), rig.instance());
    let own = |name: &str| [RESERVED_PREFIX, name.as_bytes()].concat();
    below.set(own("objects/1/store"), store.clone()).await?;
    let pointer = &include_bytes!("../fixtures/object-pointer-1.bin")[..];
    below.set("a", pointer).tag(own(&format!("objects/{stream}"))).await?;
    for (index, part) in ["a st", "ream", "!"].into_iter().enumerate() {
        rig.objects.put(&format!("tower-ttl/{store}/{stream}-{index}").into(), part.into()).await?;
    }
    rig.reclaim(&kv).await;
    assert_eq!(kv.require("a").await?, "a stream!");
    kv.delete("a").await?;
    rig.reclaim(&kv).await;
    assert_eq!(rig.count().await, 0);

    below.set("later", &b"\xff@obj\0\x02"[..]).await?;
    assert!(matches!(kv.get("later").await, Err(Error::UnknownFormat { .. })));
    below.set("cut", &pointer[..20]).await?;
    assert!(matches!(kv.get("cut").await, Err(Error::Damaged { .. })));
    Ok(())
}

#[tokio::test]
async fn a_plain_value_never_passes_for_a_pointer() -> Checked {
    let rig = Rig::new();
    let kv = rig.instance();
    kv.set_stream("secret", body("hidden")).await?;
    let pointer = below(&rig).require("secret").await?;
    kv.set("a", pointer.clone()).await?;
    assert_eq!(kv.require("a").await?, pointer);
    assert!(!kv.delete("secret").if_equals(pointer.clone()).await?);
    assert!(kv.delete("a").if_equals(pointer).await?);
    Ok(())
}

#[tokio::test]
async fn an_atomic_and_an_increment_see_the_bytes_of_a_stream() -> Checked {
    let rig = Rig::new();
    let kv = rig.instance();
    kv.set_stream("a", body("one")).await?;
    kv.set_stream("n", body("41")).ttl(GRACE).tag("t").await?;
    let swap = |old| {
        kv.atomic().with(kv.set("a", "two").if_equals(old)).with(kv.set("b", "x").if_absent())
    };
    assert!(!swap("onE").await?);
    kv.set("b", "taken").await?;
    assert!(!swap("one").await?);
    kv.delete("b").await?;
    assert!(swap("one").await?);

    let count = kv.increment("n", 1).await?;
    assert_eq!((count.value(), count.remaining().left()), (42, Some(GRACE)));
    assert_eq!(kv.delete_tagged("t").await?, 1);
    Ok(())
}

#[tokio::test]
async fn a_stream_that_was_read_is_stored_as_a_copy() -> Checked {
    let rig = Rig::new();
    let kv = rig.instance();
    kv.set_stream("a", body(noise(1, 2 * OBJECT))).await?;
    let value = kv.send(Request::get("a")).await?.into_required()?;
    kv.send(Request::set("b", value)).await?;
    kv.delete("a").await?;
    rig.reclaim(&kv).await;
    assert!(rig.count().await == 2 && kv.require("b").await? == noise(1, 2 * OBJECT));
    Ok(())
}

#[tokio::test]
async fn a_stream_takes_one_tag_less() -> Checked {
    let rig = Rig::new();
    let kv = rig.instance();
    let tagged = |count| {
        (0..count).fold(kv.set_stream("a", body("x")), |set, n: usize| set.tag(n.to_string()))
    };
    let error = tagged(MAX_TAGS).await.unwrap_err();
    assert!(error.to_string().contains("31 tags") && rig.count().await == 0, "{error}");
    Ok(tagged(MAX_TAGS - 1).await?)
}
