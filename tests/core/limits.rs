use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tower::Layer;
use tower_ttl::{
    Error, Events, Kv, Request, TtlLayer,
    protocol::{Limit, MAX_KEY_LEN, MAX_VALUE_LEN, Op},
    store::{Memory, WhenFull},
    testing::ManualClock,
};

use crate::{
    events::reading::next,
    rig::{Checked, Rig, any, at, secs},
    tiny_store::tiny_store,
};

/// The pages of these bytes are never touched, so they cost no memory.
fn zeros(len: u64) -> Bytes {
    vec![0; len as usize].into()
}

fn a_mebibyte_too_many() -> impl futures_util::Stream<Item = Result<Bytes, Error>> {
    stream::repeat(Ok(zeros(1 << 20))).take(257)
}

#[tokio::test(start_paused = true)]
async fn past_a_limit_the_error_names_it_and_the_store_is_not_called() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set(zeros(MAX_KEY_LEN), zeros(MAX_VALUE_LEN)).await?;
    let (calls, long) = (rig.store.count(any), zeros(MAX_KEY_LEN + 1));
    let key = "the key is longer than the limit of 16384 bytes";
    let value = "the value is longer than the limit of 268435456 bytes";
    for (request, message) in [
        (Request::set("a", zeros(MAX_VALUE_LEN + 1)), value),
        (Request::get(long.clone()), key),
        (Op::Move { from: "a".into(), to: long.into() }.into(), key),
    ] {
        assert_eq!(rig.start(request).await.await.unwrap_err().to_string(), message);
    }
    assert_eq!(calls.hits(), 0);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_may_pass_the_value_limit_but_is_then_never_read_whole() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set_stream("a", a_mebibyte_too_many()).await?;
    for whole in [rig.kv.get("a").await, rig.kv.take("a").await] {
        assert!(matches!(whole, Err(Error::TooLarge { limit: Limit::Value, .. })));
    }
    let chunks: Vec<Bytes> = rig.kv.stream("a").await?.unwrap().try_collect().await?;
    assert_eq!(chunks.iter().map(Bytes::len).sum::<usize>(), 257 << 20);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_store_without_streams_takes_a_body_only_up_to_the_value_limit() -> Checked {
    let rig = Rig::over(tiny_store()).await;
    rig.kv.set("a", "old").await?;
    let refused = rig.kv.set_stream("a", a_mebibyte_too_many()).await;
    assert!(matches!(refused, Err(Error::TooLarge { limit: Limit::Value, .. })));
    assert_eq!(rig.kv.require("a").await?, "old");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_may_be_as_long_as_its_cap_and_no_longer() -> Checked {
    let layer = TtlLayer::new(secs(60)).max_stream_len(10);
    let bytes = |len| stream::repeat(Ok::<_, Error>(Bytes::from("x"))).take(len);
    for kv in [Kv::new(layer.layer(Memory::new())), Kv::new(layer.layer(tiny_store()))] {
        kv.set_stream("a", bytes(10)).await?;
        for len in [11, usize::MAX] {
            let refused = kv.set_stream("a", bytes(len)).await;
            assert!(matches!(refused, Err(Error::TooLarge { limit: Limit::Stream, max: 10 })));
        }
        assert_eq!(kv.require("a").await?, "xxxxxxxxxx");
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_largest_entry_of_a_bounded_memory_fits_and_one_byte_more_changes_nothing() -> Checked {
    for (when_full, largest) in [(WhenFull::Refuse, 10_000), (WhenFull::Evict, 9700)] {
        let kv = Kv::new(TtlLayer::new(secs(60)).layer(Memory::bounded(10_000, when_full)));
        let fitting = zeros(largest - 1 - 64);
        kv.set("a", fitting.clone()).await?;
        assert!(matches!(kv.set("a", zeros(largest - 64)).await, Err(Error::Full)));
        assert!(kv.require("a").await? == fitting);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn events_in_memory_wait_up_to_256_mebibytes() -> Checked {
    for (excess, lost) in [(0, false), (1, true)] {
        let clock = ManualClock::new(at(0));
        let layer = TtlLayer::new(secs(1)).clock(clock.clone()).events(Events::on_startup());
        let kv = Kv::new(layer.layer(Memory::new()));
        let mut member = kv.expirations().group("slow").await?;
        kv.set("a", zeros((128 << 20) - 1)).await?;
        kv.set("b", zeros((128 << 20) - 1 + excess)).await?;
        clock.advance(secs(1));
        kv.sweep().await?;
        // The member takes nothing through two rounds of trimming.
        tokio::time::sleep(secs(3)).await;
        let first = next(&mut member).await;
        assert_eq!(matches!(first, Err(Error::EventsLost { count: Some(1) })), lost);
    }
    Ok(())
}
