//! Which values carry a tag, and `delete_tagged`.

use std::time::Duration;

use futures_util::{TryStreamExt, future::try_join_all};

use super::{
    Checked,
    rig::{Rig, body, idle, ticks},
};
use crate::{
    Error, Expiry,
    protocol::{MAX_TAG_LEN, MAX_TAGS},
};

cases![
    tagged_lists_the_values_that_carry_the_tag,
    a_tag_is_any_bytes_and_never_a_pattern,
    tagged_lists_no_entry_that_has_gone,
    a_new_value_has_only_its_own_tags,
    expire_increment_and_update_carry_the_tags,
    copy_and_rename_carry_the_tags,
    a_renewed_value_keeps_its_tags,
    another_service_finds_the_tags,
    delete_tagged_removes_and_counts_the_live_values_with_the_tag,
    a_loaded_value_has_the_tags_of_its_call,
    delete_tagged_overrules_a_load_with_the_tag,
    too_many_or_too_long_tags_change_nothing,
];

impl Rig {
    /// `keys` are in order.
    pub(super) async fn expect_tagged(&self, tag: impl AsRef<[u8]>, keys: &[&str]) -> Checked {
        let found = self.kv.tagged(&tag).await?.map_ok(|key| key.to_string());
        let mut found: Vec<_> = found.try_collect().await?;
        found.sort();
        assert_eq!(found, keys, "with the tag {}", tag.as_ref().escape_ascii());
        Ok(())
    }
}

async fn tagged_lists_the_values_that_carry_the_tag(rig: Rig) -> Checked {
    let kv = &rig.kv;
    kv.set("a", "1").tag("ada").tag("ada").await?;
    kv.set("both", "2").tag("ada").tag("bob").ttl(Expiry::Never).await?;
    kv.set("none", "3").await?;
    kv.set_stream("uploaded", body(&["4"])).tag("bob").await?;
    assert!(!kv.set("none", "x").tag("ada").if_absent().await?);
    rig.expect_tagged("ada", &["a", "both"]).await?;
    rig.expect_tagged("bob", &["both", "uploaded"]).await?;
    rig.expect_tagged("nobody", &[]).await?;
    rig.expect("a", "1").await?;
    rig.expect("uploaded", "4").await?;
    assert!(kv.set("both", "5").if_equals("2").await?);
    Ok(())
}

async fn a_tag_is_any_bytes_and_never_a_pattern(rig: Rig) -> Checked {
    let tags: [&[u8]; 8] = [b"", b"a", b"ab", b"a*", b"a:b", b"{a}", b"a\0b", b"\xff"];
    for (n, tag) in tags.iter().enumerate() {
        rig.kv.set(n.to_string(), "x").tag(tag).await?;
    }
    for (n, tag) in tags.iter().enumerate() {
        rig.expect_tagged(tag, &[&n.to_string()]).await?;
    }
    Ok(())
}

async fn tagged_lists_no_entry_that_has_gone(rig: Rig) -> Checked {
    let kv = &rig.kv;
    for key in ["stays", "deleted", "taken", "cut"] {
        kv.set(key, "x").tag("t").await?;
    }
    kv.set("expired", "x").tag("t").ttl(ticks(2)).await?;
    kv.set("reused", "x").tag("t").ttl(ticks(2)).await?;
    kv.set("over on arrival", "x").tag("t").ttl(Duration::ZERO).await?;
    kv.delete("deleted").await?;
    kv.take("taken").await?;
    kv.expire("cut", Duration::ZERO).await?;
    rig.pass(2).await;
    kv.increment("reused", 1).await?;
    kv.set("deleted", "again").await?;
    rig.expect_tagged("t", &["stays"]).await
}

async fn a_new_value_has_only_its_own_tags(rig: Rig) -> Checked {
    let kv = &rig.kv;
    for key in ["plain", "kept", "swapped", "uploaded", "retagged"] {
        kv.set(key, "old").tag("old").await?;
    }
    kv.set("plain", "new").await?;
    kv.set("kept", "new").ttl(Expiry::Keep).await?;
    kv.set("swapped", "new").if_equals("old").await?;
    kv.set_stream("uploaded", body(&["new"])).await?;
    kv.set("retagged", "new").tag("new").await?;
    assert_eq!(kv.delete_tagged("old").await?, 0);
    rig.expect_tagged("old", &[]).await?;
    rig.expect_tagged("new", &["retagged"]).await
}

async fn expire_increment_and_update_carry_the_tags(rig: Rig) -> Checked {
    let kv = &rig.kv;
    kv.set("extended", "x").tag("t").ttl(ticks(8)).await?;
    kv.expire("extended", ticks(100)).await?;
    kv.set("permanent", "x").tag("t").ttl(ticks(8)).await?;
    kv.expire("permanent", Expiry::Never).await?;
    kv.set("counted", "1").tag("t").await?;
    assert_eq!(kv.increment("counted", 1).await?.value(), 2);
    kv.set("updated", "x").tag("t").await?;
    kv.update("updated", |_| "y").await?;
    rig.pass(8).await;
    kv.sweep().await?;
    rig.expect_tagged("t", &["counted", "extended", "permanent", "updated"]).await
}

async fn copy_and_rename_carry_the_tags(rig: Rig) -> Checked {
    let kv = &rig.kv;
    kv.set("source", "x").tag("t").await?;
    kv.set_stream("upload", body(&["x"])).tag("t").await?;
    kv.set("copy", "x").tag("replaced").await?;
    kv.copy("source", "copy").await?;
    kv.rename("source", "moved").await?;
    kv.rename("upload", "moved upload").await?;
    rig.expect_tagged("t", &["copy", "moved", "moved upload"]).await?;
    rig.expect_tagged("replaced", &[]).await?;
    kv.set("plain", "x").await?;
    kv.rename("plain", "moved").await?;
    rig.expect_tagged("t", &["copy", "moved upload"]).await
}

async fn a_renewed_value_keeps_its_tags(rig: Rig) -> Checked {
    rig.kv.set("a", "x").tag("t").ttl(idle(14, None)).await?;
    rig.pass(8).await;
    rig.expect("a", "x").await?;
    rig.pass(7).await;
    rig.kv.sweep().await?;
    rig.expect_tagged("t", &["a"]).await
}

async fn another_service_finds_the_tags(rig: Rig) -> Checked {
    rig.other(|layer| layer).set("a", "x").tag("t").await?;
    rig.expect_tagged("t", &["a"]).await?;
    assert_eq!(rig.other(|layer| layer).delete_tagged("t").await?, 1);
    rig.expect_tagged("t", &[]).await
}

async fn delete_tagged_removes_and_counts_the_live_values_with_the_tag(rig: Rig) -> Checked {
    let kv = &rig.kv;
    let keys = Vec::from_iter((0..300).map(|n| n.to_string()));
    try_join_all(keys.iter().map(|key| kv.set(key, "x").tag("t"))).await?;
    kv.set("both", "x").tag("other").tag("t").await?;
    kv.set("other", "x").tag("other").await?;
    kv.set("expired", "x").tag("t").ttl(ticks(2)).await?;
    rig.pass(2).await;
    assert_eq!(kv.delete_tagged("t").await?, 301);
    assert!(kv.get_many(&keys).await?.iter().all(Option::is_none));
    rig.expect_tagged("t", &[]).await?;
    rig.expect_tagged("other", &["other"]).await
}

async fn a_loaded_value_has_the_tags_of_its_call(rig: Rig) -> Checked {
    rig.kv.get_or_load("a", async || Ok("x")).tag("t").strict().await?;
    rig.expect_tagged("t", &["a"]).await
}

async fn delete_tagged_overrules_a_load_with_the_tag(rig: Rig) -> Checked {
    let kv = &rig.kv;
    let overruled = || async { Ok(kv.delete_tagged("t").await.map(|_| "stale")?) };
    assert_eq!(kv.get_or_load("a", overruled).tag("t").strict().await?, "stale");
    rig.expect_missing("a").await
}

async fn too_many_or_too_long_tags_change_nothing(rig: Rig) -> Checked {
    let with_tags = |value, count| {
        (0..count).fold(rig.kv.set("a", value), |set, n: usize| set.tag(n.to_string()))
    };
    with_tags("old", MAX_TAGS).await?;
    assert!(matches!(with_tags("new", MAX_TAGS + 1).await, Err(Error::InvalidCall { .. })));
    let too_long = "t".repeat(rig.claims.max_tag_len as usize + 1);
    assert!(matches!(rig.kv.set("a", "new").tag(&too_long).await, Err(Error::TooLarge { .. })));
    let too_long_anywhere = "t".repeat(MAX_TAG_LEN as usize + 1);
    assert!(matches!(rig.kv.tagged(too_long_anywhere).await, Err(Error::TooLarge { .. })));
    rig.expect("a", "old").await?;
    rig.expect_tagged("31", &["a"]).await?;
    rig.kv.set("b", "x").tag(&too_long[1..]).await?;
    rig.expect_tagged(&too_long[1..], &["b"]).await
}
