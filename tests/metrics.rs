//! The counters while nobody listens to spans, when gets and sets take their short ways.
//!
//! It is a program of its own, since a subscriber in any thread would turn those off.

use std::time::Duration;

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use tower::Layer;
use tower_ttl::{Error, Kv, TtlLayer, store::Memory, testing::Faulty};

#[tokio::test]
async fn each_read_of_a_value_counts_once_as_a_hit_or_a_miss() -> Result<(), Error> {
    let recorder = DebuggingRecorder::new();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let (layer, store) = (TtlLayer::new(Duration::from_secs(600)), Faulty::new(Memory::new()));
    let kv = Kv::new(layer.layer(store.clone()));
    kv.set("a", "x").await?;
    for key in ["a", "a", "b"] {
        kv.get(key).await?;
        kv.has(key).await?;
    }
    let slow = store.hold(|_| true);
    tokio::join!(kv.get("a"), async { drop(slow) }).0?;
    kv.take("a").await?;
    kv.take("a").await?;

    let counted = recorder.snapshotter().snapshot().into_vec();
    let counted =
        counted.into_iter().map(|(key, _, _, count)| (key.key().name().to_owned(), count));
    let expected = [("tower_ttl_hits_total", 4), ("tower_ttl_misses_total", 2)];
    assert_eq!(
        Vec::from_iter(counted),
        expected.map(|(name, count)| (name.to_owned(), DebugValue::Counter(count)))
    );
    Ok(())
}
