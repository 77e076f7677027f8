use tower::Layer;
use tower_ttl::{Error, Expiry, Kv, TtlLayer, testing::ManualClock};

use crate::{
    rig::{Checked, at, body, left, secs},
    tiny_store::tiny_store,
};

fn stack(outer: TtlLayer, inner: TtlLayer) -> (Kv, ManualClock) {
    let clock = ManualClock::new(at(0));
    let inner = inner.clock(clock.clone()).layer(tiny_store());
    (Kv::new(outer.clock(clock.clone()).layer(inner)), clock)
}

#[tokio::test(start_paused = true)]
async fn the_earlier_default_wins_whichever_layer_has_it() -> Checked {
    for other in [secs(60).into(), Expiry::Never] {
        for (outer, inner) in [(secs(10).into(), other), (other, secs(10).into())] {
            let (kv, clock) = stack(TtlLayer::new(outer), TtlLayer::new(inner));
            kv.set("value", "[1]").await?;
            kv.set_stream("stream", body(&["[", "1]"])).await?;
            for key in ["value", "stream"] {
                assert_eq!(kv.require(key).await?, "[1]");
                assert_eq!(left(&kv, key).await?, Some(secs(10)));
            }
            clock.set(at(10));
            assert_eq!(kv.sweep().await?, 2);
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_cap_of_either_layer_binds() -> Checked {
    let free = TtlLayer::new(Expiry::Never);
    let capped = free.clone().max_ttl(secs(5)).max_stream_len(1);
    for (kv, _) in [stack(free.clone(), capped.clone()), stack(capped, free)] {
        kv.set("a", "x").ttl(secs(100)).await?;
        assert_eq!(left(&kv, "a").await?, Some(secs(5)));
        assert!(kv.expire("a", Expiry::Never).await?);
        assert_eq!(left(&kv, "a").await?, Some(secs(5)));
        assert!(matches!(kv.set_stream("a", body(&["xy"])).await, Err(Error::TooLarge { .. })));
    }
    Ok(())
}
