//! Uploads and downloads that are slow, stall or fail.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use tower_ttl::Error;

use crate::rig::{Checked, GRACE, OBJECT, Rig, body, noise, paths};

#[tokio::test]
async fn a_slow_download_outlasts_the_grace_and_a_stalled_one_fails() -> Checked {
    let (rig, whole) = (Rig::new(), noise(1, 8 * OBJECT));
    let kv = rig.instance();
    kv.set_stream("a", body(whole.clone())).await?;
    rig.clock.advance(GRACE);
    let (mut slow, stalled) = (kv.stream("a").await?.unwrap(), kv.stream("a").await?.unwrap());
    kv.delete("a").await?;
    for expected in whole.chunks(OBJECT) {
        kv.sweep().await?;
        rig.clock.advance(GRACE * 3 / 4);
        kv.sweep().await?;
        assert!(slow.try_next().await?.unwrap() == expected);
    }
    rig.reclaim(&kv).await;
    assert_eq!(rig.count().await, 0);
    stalled.into_bytes().await.unwrap_err();
    Ok(())
}

#[tokio::test]
async fn a_slow_upload_outlasts_the_grace_and_a_stalled_one_fails() -> Checked {
    let rig = Arc::new(Rig::new());
    let kv = rig.instance();
    let pausing = |pause| {
        let (rig, kv) = (Arc::clone(&rig), kv.clone());
        stream::iter(0..6).then(move |_| {
            let (rig, kv) = (Arc::clone(&rig), kv.clone());
            async move {
                rig.clock.advance(pause);
                kv.sweep().await.map(|_| noise(1, OBJECT))
            }
        })
    };
    kv.set_stream("a", pausing(GRACE * 3 / 4)).await?;
    let error = kv.set_stream("a", pausing(GRACE)).await.unwrap_err();
    assert!(error.to_string().contains("stalled"), "{error}");
    assert!(kv.require("a").await? == noise(1, OBJECT).repeat(6));
    Ok(())
}

#[tokio::test]
async fn a_range_needs_only_its_objects_and_a_lost_or_short_one_is_an_error() -> Checked {
    let (rig, whole) = (Rig::new(), noise(1, 4 * OBJECT));
    let kv = rig.instance();
    kv.set_stream("a", body(whole.clone())).await?;
    let objects = paths(&*rig.objects).await;
    rig.objects.delete(&objects[0]).await?;
    rig.objects.put(&objects[3], "short".into()).await?;
    let read = async |start: usize, end: usize| -> Result<_, Error> {
        kv.stream("a").range(start as u64..end as u64).await?.unwrap().into_bytes().await
    };
    assert!(read(OBJECT, 3 * OBJECT).await? == whole[OBJECT..3 * OBJECT]);
    read(OBJECT - 1, 2 * OBJECT).await.unwrap_err();
    read(OBJECT, 4 * OBJECT).await.unwrap_err();
    kv.take("a").await.unwrap_err();
    assert!(kv.has("a").await?, "a `take` that fails removes nothing");
    Ok(())
}
