//! Rules for a store that has `atomic`, tags and events together.

use super::{
    Checked,
    events::expect,
    rig::{Rig, ticks},
};
use crate::Events;

cases![
    the_writes_of_an_atomic_have_their_own_tags,
    each_expired_entry_that_an_atomic_or_an_increment_replaces_makes_its_event,
    tags_and_leases_make_no_events_of_their_own,
];

async fn the_writes_of_an_atomic_have_their_own_tags(rig: Rig) -> Checked {
    let kv = &rig.kv;
    for key in ["{s}replaced", "{s}extended", "{s}deleted"] {
        kv.set(key, "x").tag("old").await?;
    }
    let writes = || {
        kv.atomic()
            .with(kv.set("{s}new", "x").tag("new"))
            .with(kv.set("{s}replaced", "y"))
            .with(kv.expire("{s}extended", ticks(2000)))
    };
    assert!(!writes().with(kv.delete("{s}deleted").if_equals("other")).await?);
    rig.expect_tagged("new", &[]).await?;
    assert!(writes().with(kv.delete("{s}deleted")).await?);
    rig.expect_tagged("new", &["{s}new"]).await?;
    rig.expect_tagged("old", &["{s}extended"]).await
}

async fn each_expired_entry_that_an_atomic_or_an_increment_replaces_makes_its_event(
    rig: Rig,
) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let (kv, mut events) = (&rig.kv, rig.kv.expirations().await?);
    for key in ["{s}a", "{s}b", "{s}refused"] {
        kv.set(key, "old").ttl(ticks(8)).await?;
    }
    kv.set("{s}live", "old").await?;
    kv.increment("counter", 1).ttl(ticks(8)).await?;
    kv.increment("counter", 1).await?;
    rig.pass(8).await;
    let writes = kv.atomic().with(kv.set("{s}a", "new")).with(kv.delete("{s}b"));
    assert!(writes.with(kv.delete("{s}live")).await?);
    assert!(!kv.atomic().with(kv.set("{s}refused", "new").if_present()).await?);
    kv.increment("counter", 1).await?;
    expect(&mut events, &["counter=2", "{s}a=old", "{s}b=old", "{s}refused=old"]).await.map(drop)
}

async fn tags_and_leases_make_no_events_of_their_own(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let mut events = rig.kv.expirations().await?;
    rig.kv.lease("job", ticks(400)).await?.expect("nobody has the lease").release().await?;
    rig.kv.set("a", "x").tag("t").ttl(ticks(2)).await?;
    rig.pass(2).await;
    expect(&mut events, &["a=x"]).await.map(drop)
}
