//! `ping` and `stats`.

use tower::{Layer, ServiceExt, service_fn};
use tower_ttl::{
    Error, Expiry, Kv, Request, Response, TtlLayer,
    protocol::{Op, Stats, Store},
    store::{Fanout, Memory, PrefixLayer, WhenFull},
    testing::Faulty,
};

fn layered(store: impl Store) -> Kv {
    Kv::new(TtlLayer::new(Expiry::Never).layer(store))
}

#[tokio::test]
async fn a_ping_reaches_the_last_target_and_writes_nothing() -> Result<(), Error> {
    let (front, back) = (Faulty::new(Memory::new()), Faulty::new(Memory::new()));
    let tiers = || Fanout::new().target("front", front.clone());
    let nested = tiers().target("rest", tiers().target("back", back.clone()));
    let prefixed = PrefixLayer::new("app:").layer(tiers().target("back", back.clone()));
    for kv in [Kv::new(back.clone()), layered(back.clone()), layered(nested), layered(prefixed)] {
        kv.ping().await?;
        let outage = back.fail(|op| matches!(op, Op::Get { .. }));
        assert!(kv.ping().await.is_err());
        drop(outage);
        let _front_is_down = front.fail(|_| true);
        kv.ping().await?;
    }
    assert!(front.get_ref().is_empty() && back.get_ref().is_empty());
    Ok(())
}

#[tokio::test]
async fn the_smallest_store_can_be_pinged_and_has_no_figures() -> Result<(), Error> {
    let memory = Memory::new();
    let kv = layered(service_fn(move |request: Request| {
        let memory = memory.clone();
        async move {
            match request.op {
                Op::Get { .. } | Op::Set { .. } | Op::Delete { .. } => {
                    memory.oneshot(request).await
                }
                _ => Ok(Response::Unsupported),
            }
        }
    }));
    kv.ping().await?;
    assert_eq!(kv.stats().await?, Stats::default());
    kv.close().await?;
    assert!(matches!(kv.ping().await, Err(Error::Closed)));
    Ok(())
}

#[tokio::test]
async fn stats_give_the_figures_of_each_target_with_no_scan() -> Result<(), Error> {
    let figures = |stats: &Stats| (stats.entries, stats.bytes, stats.free_bytes);
    let front = Faulty::new(Memory::bounded(1000, WhenFull::Evict));
    let back = Faulty::new(Memory::bounded(5000, WhenFull::Refuse));
    let tiers = Fanout::new().target("front", front.clone()).target("unbounded", Memory::new());
    let kv = layered(tiers.target("back", back.clone()));
    kv.set("key", "value").await?;
    kv.sweep().await?;

    let others = back.count(|op| !matches!(op, Op::Stats));
    let stats = kv.stats().await?;
    assert_eq!(others.hits(), 0);
    assert_eq!(figures(&stats), (Some(1), Some(72), Some(4928)));
    let targets = Vec::from_iter(stats.targets.iter().map(|(name, it)| (&**name, figures(it))));
    let front_figures = ("front", (Some(1), Some(72), Some(928)));
    let unbounded = ("unbounded", (Some(1), None, None));
    assert_eq!(targets, [front_figures, unbounded, ("back", figures(&stats))]);

    let _front_is_down = front.fail(|_| true);
    assert_eq!(kv.stats().await?.targets[0].1, Stats::default());
    let _back_is_down = back.fail(|_| true);
    assert!(kv.stats().await.is_err());
    Ok(())
}
