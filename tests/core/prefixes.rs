//! Services under different prefixes of one store.

use futures_util::{StreamExt, TryStreamExt};
use tokio::time::{sleep, timeout};
use tower::{Layer, ServiceExt};
use tower_ttl::{
    Error, Events, Expirations, Expiry, Key, Kv, Request, TtlLayer,
    protocol::{
        Attributes, Guard, Labels, Lifespan, Limit, LogOp, MAX_KEY_LEN, Op, RESERVED_PREFIX, Store,
        Value, send,
    },
    store::{Memory, PrefixLayer, WhenFull},
    testing::{Faulty, ManualClock},
};

use crate::{
    indexed_store::indexed_store,
    rig::{Checked, at, secs, settle},
    tiny_store::tiny_store,
};

fn tenant(store: &impl Store, prefix: &str, clock: &ManualClock, events: Events) -> Kv {
    let layer = TtlLayer::new(secs(10)).clock(clock.clone()).events(events);
    Kv::new(layer.layer(PrefixLayer::new(prefix).layer(store.clone())))
}

async fn keys(kv: &Kv) -> Result<Vec<String>, Error> {
    let mut keys: Vec<_> = kv.keys("").await?.map_ok(|key| key.to_string()).try_collect().await?;
    keys.sort();
    Ok(keys)
}

/// All that comes before a quiet second, as `key=value`.
async fn drain(events: &mut Expirations) -> Result<Vec<String>, Error> {
    let mut pairs = Vec::new();
    while let Ok(Some(event)) = timeout(secs(1), events.next()).await {
        let event = event?;
        event.ack().await?;
        pairs.push(format!("{}={}", event.key(), String::from_utf8_lossy(event.value().unwrap())));
    }
    Ok(pairs)
}

async fn check_tenants_stay_apart(store: impl Store, clock: ManualClock) -> Checked {
    let [a, b] = ["a:", "b:"].map(|prefix| tenant(&store, prefix, &clock, Events::on_startup()));
    let mut of_a = [a.expirations().await?, a.expirations().group("g").await?];
    let mut of_b = [b.expirations().await?, b.expirations().group("g").await?];
    a.set("from", "1").await?;
    b.set("from", "2").await?;
    a.rename("from", "to").await?;
    assert_eq!((keys(&a).await?, keys(&b).await?), (vec!["to".into()], vec!["from".into()]));

    clock.advance(secs(10));
    for (events, pair) in [(&mut of_a, "to=1"), (&mut of_b, "from=2")] {
        for events in events {
            assert_eq!(drain(events).await?, [pair]);
        }
    }
    a.set("k", "1").await?;
    b.set("k", "2").await?;
    a.clear().await?;
    assert_eq!(keys(&Kv::new(store)).await?, ["b:k"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn two_prefixes_see_only_their_own_entries_and_events_on_each_kind_of_store() -> Checked {
    let clock = || ManualClock::new(at(0));
    check_tenants_stay_apart(Memory::new(), clock()).await?;
    check_tenants_stay_apart(indexed_store(None), clock()).await?;
    let clock = clock();
    let native = TtlLayer::new(Expiry::Never).clock(clock.clone()).layer(Memory::new());
    check_tenants_stay_apart(native, clock).await
}

#[tokio::test(start_paused = true)]
async fn a_prefix_reclaims_no_entry_of_another() -> Checked {
    let (store, clock) = (indexed_store(None), ManualClock::new(at(0)));
    tenant(&store, "ended:", &clock, Events::on_startup()).set("k", "x").await?;
    let running = tenant(&store, "running:", &clock, Events::off());
    running.set("k", "x").await?;
    clock.advance(secs(10));
    running.sweep().await?;
    assert_eq!(keys(&Kv::new(store)).await?, ["ended:k"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn the_event_settings_of_one_prefix_cost_another_no_event() -> Checked {
    let (store, clock) = (indexed_store(None), ManualClock::new(at(0)));
    drop(tenant(&store, "a:", &clock, Events::on_startup()).expirations().group("g").await?);
    let tight = Events::on_startup().only(["hold:"]).capacity(1).retention(secs(1));
    let b = tenant(&store, "b:", &clock, tight.shadow_copies(false));
    b.set("hold:1", "x").await?;

    // With no settings of its own, this service logs by those that are stored.
    let a = tenant(&store, "a:", &clock, Events::off());
    a.set("one", "1").await?;
    a.set("two", "2").await?;
    for _ in 0..2 {
        clock.advance(secs(100));
        sleep(secs(3)).await;
    }
    let a = tenant(&store, "a:", &clock, Events::on_startup());
    assert_eq!(drain(&mut a.expirations().group("g").await?).await?, ["one=1", "two=2"]);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn two_prefixes_that_start_at_once_both_end_up_in_the_stored_settings() -> Checked {
    let (store, clock) = (Faulty::new(indexed_store(None)), ManualClock::new(at(0)));
    let held = store.hold(|op| matches!(op, Op::Log(op) if matches!(**op, LogOp::Configure(_))));
    let racers = ["a:", "b:"].map(|prefix| tenant(&store, prefix, &clock, Events::on_startup()));
    settle().await;
    assert_eq!(held.hits(), 2);
    drop(held);
    sleep(secs(2)).await;
    drop(racers);

    for prefix in ["a:", "b:"] {
        let unconfigured = tenant(&store, prefix, &clock, Events::off());
        unconfigured.set("k", "x").await?;
        clock.advance(secs(10));
        unconfigured.sweep().await?;
    }
    for prefix in ["a:", "b:"] {
        let kv = tenant(&store, prefix, &clock, Events::on_startup());
        assert_eq!(drain(&mut kv.expirations().group("g").await?).await?, ["k=x"]);
    }
    Ok(())
}

#[tokio::test]
async fn evictions_are_reported_without_the_prefix_and_only_to_their_owner() -> Checked {
    let store = Memory::bounded(8 << 10, WhenFull::Evict);
    let mut evicted = Vec::new();
    for prefix in ["a:", "b:"] {
        let store = PrefixLayer::new(prefix).layer(store.clone());
        for n in 0..100 {
            let set = Request::set(format!("{n} of {prefix}"), vec![0; 500]);
            let mut outcomes = store.clone().oneshot(set).await?.into_outcomes()?;
            evicted.extend(outcomes.take_evicted().into_iter().map(|each| (prefix, each.key)));
        }
    }
    assert!(!evicted.is_empty());
    for (owner, key) in evicted {
        assert!(key[0].is_ascii_digit() && key.ends_with(owner.as_bytes()), "{key} for {owner}");
    }
    Ok(())
}

#[tokio::test]
async fn tags_inside_an_envelope_get_the_prefix_and_lose_it_again() -> Checked {
    let tags = |value: Value| Vec::from_iter(value.open().1.unwrap().labels.tags().map(Key::new));
    let mut attributes = Attributes::new(Lifespan::FOREVER);
    // A label is its kind, its length and its content.
    attributes.labels = Labels::from_bytes(b"\x01\0\0\0\x03tag"[..].into());
    let raw = tiny_store();
    let store = PrefixLayer::new("a:").layer(raw.clone());
    send(store.clone(), Request::set("k", Value::from("x").with_attributes(attributes))).await?;

    assert_eq!(tags(send(raw, Request::get("a:k")).await?.into_required()?), ["a:tag"]);
    let read = send(store.clone(), Request::get("k")).await?.into_required()?;
    assert_eq!(tags(read.clone()), ["tag"]);
    let delete = Op::Delete { key: "k".into(), guard: Guard::equals(read) };
    assert!(send(store, delete).await?.into_committed()?);
    Ok(())
}

#[tokio::test]
async fn a_key_that_leaves_no_room_for_the_prefix_is_refused() -> Checked {
    let kv = tenant(&Memory::new(), "a:", &ManualClock::new(at(0)), Events::off());
    let refused = kv.set(vec![b'k'; MAX_KEY_LEN as usize - 1], "x").await;
    assert!(
        matches!(refused, Err(Error::TooLarge { limit: Limit::Key, max }) if max == MAX_KEY_LEN - 2)
    );
    assert!(keys(&kv).await?.is_empty());
    Ok(())
}

/// A native store does not know a reserved key behind a prefix, and logs its event.
#[tokio::test(start_paused = true)]
async fn the_event_of_a_reserved_key_does_not_stay_in_a_groups_backlog() -> Checked {
    let clock = ManualClock::new(at(0));
    let native = TtlLayer::new(Expiry::Never).clock(clock.clone()).layer(Memory::new());
    let kv = tenant(&native, "shop:", &clock, Events::on_startup());
    let mut member = kv.expirations().group("workers").await?;
    for key in [&[RESERVED_PREFIX, b"own"].concat()[..], b"plain"] {
        kv.set(key, "x").await?;
        clock.advance(secs(10));
        kv.sweep().await?;
    }
    let event = member.next().await.expect("the stream is open")?;
    assert_eq!(*event.key(), "plain");
    event.ack().await?;
    assert_eq!(kv.groups().await?[0].backlog, 0);
    Ok(())
}
