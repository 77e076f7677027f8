//! The stored forms of a tagged value, of a list of tagged keys and of the fence counter.

use futures_util::TryStreamExt;
use tower_ttl::Expiry;

use crate::{
    rig::{Checked, Rig, at, left, secs},
    tiny_store::tiny_store,
};

const LIST: &[u8] = b"\xff@ttl/tag/1/ada";
const FENCE: &[u8] = b"\xff@ttl/fence";

const STORED: [(&[u8], &[u8]); 4] = [
    (b"a", include_bytes!("../fixtures/envelope-v2-fixed.bin")),
    (b"q", include_bytes!("../fixtures/envelope-v2-idle.bin")),
    (LIST, include_bytes!("../fixtures/tag-list-1.bin")),
    (FENCE, include_bytes!("../fixtures/fence-1.txt")),
];

#[tokio::test(start_paused = true)]
async fn the_stored_bytes_are_those_of_the_fixtures() -> Checked {
    let Rig { kv, raw, .. } = Rig::over(tiny_store()).await;
    kv.set("a", "14C").tag("ada").tag("show7").await?;
    kv.set("q", "14D").tag("ada").ttl(Expiry::Idle { idle: secs(60), max: Some(secs(90)) }).await?;
    let _lease = kv.lease("job", secs(30)).await?;
    for (key, stored) in STORED {
        assert_eq!(raw.require(key).await?, stored, "under {}", key.escape_ascii());
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_fixtures_are_read_with_their_tags_lifespans_and_fence() -> Checked {
    let Rig { kv, raw, clock, .. } = Rig::over(tiny_store()).await;
    for (key, stored) in STORED {
        raw.set(key, stored).await?;
    }
    let fence = kv.lease("job", secs(30)).await?.map(|lease| lease.fence());
    assert_eq!(fence, Some(1_800_000_000_000_001));
    clock.set(at(50));
    assert_eq!(kv.get_many(["a", "q"]).await?, [Some("14C".into()), Some("14D".into())]);
    assert_eq!((left(&kv, "a").await?, left(&kv, "q").await?), (Some(secs(10)), Some(secs(40))));
    let mut tagged: Vec<_> = kv.tagged("ada").await?.try_collect().await?;
    tagged.sort();
    assert_eq!(tagged, ["a", "q"]);
    Ok(())
}
