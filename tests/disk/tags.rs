//! The tag index.

use tower_ttl::{Kv, protocol::Commit};

use crate::{
    requests::{close, commit, put, putting, tagged},
    rig::Rig,
};

#[tokio::test]
async fn a_tag_lists_just_the_entries_that_carry_it_now() {
    let rig = Rig::new();
    let disk = rig.disk().await;
    let entries =
        [put("a", "", &["red", "re"]), put("da", "", &["re"]), put("b", "", &["red", ""])];
    assert!(commit(&disk, putting(entries)).await.unwrap());
    assert!(commit(&disk, putting([put("b", "", &["blue", ""])])).await.unwrap());
    close(disk).await;

    let disk = rig.disk().await;
    for (tag, keys) in [("red", &["a"][..]), ("re", &["a", "da"]), ("blue", &["b"]), ("", &["b"])] {
        assert_eq!(tagged(&disk, tag).await, keys, "{tag}");
    }
}

#[tokio::test]
async fn nothing_is_left_of_a_tag_however_its_entries_go() {
    let rig = Rig::new();
    let disk = rig.disk().await;
    let keys = (0..1500).map(|n| format!("cleared{n}")).chain(["a", "b", "c"].map(String::from));
    assert!(commit(&disk, putting(keys.map(|key| put(&key, "", &["tag"])))).await.unwrap());
    assert_eq!(tagged(&disk, "tag").await.len(), 1503);

    let bare = Kv::new(disk.clone());
    assert!(commit(&disk, Commit { deletes: vec!["a".into()], ..putting([]) }).await.unwrap());
    assert!(bare.delete("b").await.unwrap());
    bare.set("c", "no tags").await.unwrap();
    assert_eq!(tagged(&disk, "tag").await.len(), 1500);
    bare.clear().await.unwrap();
    assert!(tagged(&disk, "tag").await.is_empty());
}
