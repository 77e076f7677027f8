//! When objects go, and when they must not.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{ObjectStoreExt, path::Path};
use tower::Layer;
use tower_ttl::{
    Error, Expiry, Kv, TtlLayer,
    protocol::{Key, Op, RESERVED_PREFIX, send},
    store::{ObjectLayer, Postgres},
};

use crate::{
    eventually::eventually,
    postgres,
    rig::{ALONE, Checked, GRACE, OBJECT, Rig, body, noise, paths},
};

#[tokio::test]
async fn objects_go_however_their_value_ends() -> Checked {
    let rig = Rig::new();
    let kv = rig.instance();
    for key in ["expired", "replaced", "overwritten", "deleted", "taken", "updated", "stays"] {
        kv.set_stream(key, body(noise(1, 2 * OBJECT + 1))).await?;
    }
    kv.expire("expired", GRACE / 2).await?;
    kv.set("replaced", "plain").await?;
    kv.set_stream("overwritten", body("new")).await?;
    kv.delete("deleted").await?;
    kv.take("taken").await?;
    kv.update("updated", |_| "plain").await?;
    rig.reclaim(&kv).await;
    assert_eq!(rig.count().await, 3 + 1);
    assert!(kv.require("stays").await? == noise(1, 2 * OBJECT + 1));

    kv.clear().await?;
    rig.reclaim(&kv).await;
    rig.reclaim(&kv).await;
    assert_eq!(
        (rig.count().await, rig.store.get_ref().len()),
        (0, 1),
        "only the store's id is left"
    );
    Ok(())
}

#[tokio::test]
async fn copies_share_their_objects_which_go_after_the_last() -> Checked {
    let rig = Rig::new();
    let kv = rig.instance();
    kv.set_stream("a", body("shared")).ttl(GRACE).await?;
    kv.copy("a", "b").await?;
    kv.rename("b", "c").await?;
    kv.expire("c", Expiry::Never).await?;
    rig.reclaim(&kv).await;
    assert_eq!((rig.count().await, kv.require("c").await?), (1, "shared".into()));
    kv.delete("c").await?;
    rig.reclaim(&kv).await;
    assert_eq!(rig.count().await, 0);
    Ok(())
}

#[tokio::test]
async fn a_key_that_moves_during_each_pass_keeps_its_objects() -> Checked {
    let rig = Rig::new();
    let (kv, mover) = (rig.instance(), rig.instance());
    kv.set_stream("0", body("moving")).await?;
    for round in 0..4 {
        rig.clock.advance(GRACE);
        let listed = rig.store.hold_reply(|op| matches!(op, Op::Tagged { .. }));
        let (swept, moved) = tokio::join!(kv.sweep(), async {
            listed.reached().await;
            let moved = mover.rename(round.to_string(), (round + 1).to_string()).await;
            drop(listed);
            moved
        });
        swept.and(moved)?;
    }
    assert_eq!(kv.require("4").await?, "moving");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_new_instance_deletes_what_expired_while_all_were_down() -> Checked {
    let rig = Rig::new();
    rig.instance().set_stream("a", body("gone")).ttl(GRACE).await?;
    rig.clock.advance(100 * GRACE);
    let _idle = rig.instance();
    for left in [1, 0] {
        tokio::time::sleep(GRACE).await;
        assert_eq!(rig.count().await, left);
        rig.clock.advance(GRACE);
    }
    Ok(())
}

#[tokio::test]
async fn the_objects_of_others_stay() -> Checked {
    let rig = Rig::new();
    let (kv, neighbour) = (rig.instance(), Rig::on(Arc::clone(&rig.objects)).instance());
    kv.set_stream("secret-name", body("ours")).ttl(GRACE).await?;
    let ours = paths(&*rig.objects).await.remove(0);
    assert!(!ours.as_ref().contains("secret"));
    let folder = ours.parent().unwrap();
    let nested = format!("{folder}/deeper/{}", ours.filename().unwrap());
    for path in ["photo".into(), format!("{folder}/a-1"), format!("{ours}.bak"), nested] {
        rig.objects.put(&Path::from(path), "theirs".into()).await?;
    }
    neighbour.set_stream("secret-name", body("theirs")).await?;
    let mut others = paths(&*rig.objects).await;
    others.retain(|path| *path != ours);
    rig.reclaim(&kv).await;
    assert_eq!((others.len(), paths(&*rig.objects).await), (5, others));
    Ok(())
}

#[tokio::test]
async fn a_store_that_fails_or_was_emptied_costs_no_object() -> Checked {
    let rig = Rig::new();
    let kv = rig.instance();
    kv.set_stream("a", body("kept")).await?;
    let outage = rig.store.fail(|op| matches!(op, Op::Tagged { .. }));
    for _ in 0..3 {
        rig.clock.advance(GRACE);
        kv.sweep().await.unwrap_err();
    }
    drop(outage);
    assert_eq!(kv.require("a").await?, "kept");

    Kv::new(rig.store.clone()).clear().await?;
    kv.set_stream("b", body("new")).await?;
    rig.reclaim(&kv).await;
    assert_eq!(rig.count().await, 2);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_clear_on_postgres_leaves_no_objects_behind() -> Checked {
    let _alone = ALONE.lock().await;
    let (rig, schema) = (Rig::new(), postgres::fresh_name());
    let server = postgres::Server::shared();
    let store = Postgres::builder().schema(&schema).connect(&server.url()).await?;
    let objects = ObjectLayer::new(Arc::clone(&rig.objects)).grace(GRACE / 600);
    let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(objects.layer(store)));
    let upload = async || kv.set_stream("a", body("cleared")).await.is_ok();
    eventually("an upload ends within the grace", upload).await;
    kv.clear().await?;
    eventually("the bucket is empty", async || rig.count().await == 0).await;
    Ok(())
}

#[tokio::test]
async fn an_upload_that_fails_is_dropped_or_is_refused_goes_at_once() -> Checked {
    let rig = Rig::new();
    let kv = rig.instance();
    kv.set("a", "old").await?;
    let start = || body(noise(1, 9 * OBJECT));
    let uploads = async || {
        let flags = Op::Keys { prefix: Key::joined(RESERVED_PREFIX, b"objects/1/upload/") };
        send(rig.store.clone(), flags).await.unwrap().into_listing().unwrap().count().await
    };
    let is_clean = async || rig.count().await == 0 && uploads().await == 0;

    kv.set_stream("a", start().chain(stream::iter([Err(Error::Timeout)]))).await.unwrap_err();
    eventually("the failed upload has gone", is_clean).await;
    assert!(!kv.set_stream("a", start()).if_absent().await?);
    eventually("the refused upload has gone", is_clean).await;
    tokio::select! {
        ended = kv.set_stream("a", start().chain(stream::pending())) => panic!("{ended:?}"),
        () = eventually("objects have arrived", async || rig.count().await == 9) => {}
    }
    eventually("the dropped upload has gone", is_clean).await;
    assert_eq!(kv.require("a").await?, "old");
    Ok(())
}

#[tokio::test]
async fn an_upload_whose_commit_is_in_doubt_keeps_its_objects() -> Checked {
    let rig = Rig::new();
    let kv = rig.instance();
    let lost = rig.store.lose_reply(|op| matches!(op, Op::Set { key, .. } if *key == "a"));
    kv.set_stream("a", body("landed")).await.unwrap_err();
    drop(lost);
    rig.reclaim(&kv).await;
    assert_eq!(kv.stream("a").await?.unwrap().try_collect::<Vec<_>>().await?, ["landed"]);
    Ok(())
}
