//! Groups whose events fail or pile up, and what the log keeps for them. Keys that fill the log share a
//! `{tag}`, since a Redis Cluster has several logs.

use std::time::Duration;

use futures_util::future::{join, try_join_all};
use tokio::time::sleep;

use super::{
    Checked,
    events::{expect, next},
    rig::{Rig, ticks},
    waiting::eventually,
};
use crate::{Error, Events};

cases![
    an_event_says_which_attempt_this_is_and_repeats_ever_later,
    events_that_keep_failing_do_not_hold_up_the_others,
    groups_are_listed_with_what_they_have_yet_to_acknowledge,
    a_deleted_group_is_gone_and_the_others_stay,
    only_the_chosen_prefixes_make_events,
    a_log_past_its_bytes_drops_the_oldest_events_and_says_so,
    an_event_that_is_not_acknowledged_pins_only_itself,
];

impl Rig {
    /// Lets `count` entries of `len` bytes expire.
    async fn expire_some(&self, name: &str, count: usize, len: usize) -> Checked {
        let set = |n| self.kv.set(format!("{{s}}{name}{n}"), vec![b'x'; len]).ttl(ticks(1));
        try_join_all((0..count).map(set)).await?;
        self.pass(1).await;
        self.kv.sweep().await.map(drop)
    }

    /// Each group as `prefix`, `name`, `=` and its backlog, in order.
    async fn backlogs(&self) -> Result<Vec<String>, Error> {
        let groups = self.kv.groups().await?.into_iter();
        let mut all =
            Vec::from_iter(groups.map(|it| format!("{}{}={}", it.prefix, it.name, it.backlog)));
        all.sort();
        Ok(all)
    }
}

async fn an_event_says_which_attempt_this_is_and_repeats_ever_later(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let mut member = rig.kv.expirations().group("g").lease(ticks(8)).await?;
    let mut listener = rig.kv.expirations().await?;
    rig.expire_some("a", 1, 1).await?;
    assert_eq!(next(&mut listener).await?.attempt(), 1);
    assert_eq!(next(&mut member).await?.attempt(), 1);
    rig.pass(8).await;
    assert_eq!(next(&mut member).await?.attempt(), 2);
    rig.pass(8).await;
    expect(&mut member, &[]).await?;
    rig.pass(8).await;
    assert_eq!(next(&mut member).await?.attempt(), 3);
    Ok(())
}

async fn events_that_keep_failing_do_not_hold_up_the_others(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let mut member = rig.kv.expirations().group("g").lease(Duration::from_millis(1)).await?;
    rig.expire_some("failing", 3, 1).await?;
    rig.expire_some("healthy", 10, 1).await?;
    let (mut healthy, mut repeats) = (0, 0);
    while healthy < 10 {
        let event = next(&mut member).await?;
        if event.key().starts_with(b"{s}healthy") {
            event.ack().await?;
            healthy += 1;
            continue;
        }
        // The handler is slow, and by its end every lease has lapsed.
        join(rig.pass(1), sleep(ticks(1))).await;
        repeats += u32::from(event.attempt() > 1);
        assert!(repeats < 10, "only {healthy} healthy events got through");
    }
    Ok(())
}

async fn groups_are_listed_with_what_they_have_yet_to_acknowledge(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    assert!(rig.backlogs().await?.is_empty());
    drop(rig.kv.expirations().group("absent").await?);
    let mut busy = rig.kv.expirations().group("busy").await?;
    let _listener = rig.kv.expirations().await?;
    rig.expire_some("a", 5, 1).await?;
    next(&mut busy).await?.ack().await?;
    next(&mut busy).await?;
    eventually("the backlogs are right", async || {
        Ok(rig.backlogs().await? == ["absent=5", "busy=4"])
    })
    .await
}

async fn a_deleted_group_is_gone_and_the_others_stay(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let holds = rig.kv.keyspace_named::<String>("hold")?;
    drop((rig.kv.expirations().group("a").await?, rig.kv.expirations().group("b").await?));
    drop(holds.expirations().group("a").await?);
    assert_eq!(rig.backlogs().await?, ["a=0", "b=0", "hold:a=0"]);
    assert!(rig.kv.delete_group("a").await? && !rig.kv.delete_group("a").await?);
    assert_eq!(rig.backlogs().await?, ["b=0", "hold:a=0"]);
    assert_eq!(holds.groups().await?.len(), 1);
    assert!(!holds.delete_group("b").await? && holds.delete_group("a").await?);
    assert_eq!(rig.backlogs().await?, ["b=0"]);
    Ok(())
}

async fn only_the_chosen_prefixes_make_events(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup().only(["hold:", "c*"]));
    let mut events = rig.kv.expirations().await?;
    for key in ["hold:1", "c*1", "cart", "hold", "session:hold:1"] {
        rig.kv.set(key, "x").ttl(ticks(8)).await?;
    }
    rig.kv.set("outside", "in").ttl(ticks(8)).await?;
    rig.kv.rename("outside", "hold:2").await?;
    rig.kv.copy("hold:1", "copy").await?;
    rig.pass(8).await;
    expect(&mut events, &["c*1=x", "hold:1=x", "hold:2=in"]).await.map(drop)
}

async fn a_log_past_its_bytes_drops_the_oldest_events_and_says_so(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup().capacity_bytes(50_000));
    drop(rig.kv.expirations().group("absent").await?);
    rig.expire_some("old", 20, 10_000).await?;
    rig.expire_some("new", 1, 10_000).await?;
    let is_trimmed = async || Ok(rig.kv.groups().await?[0].backlog <= 5);
    eventually("the log is within its bytes", is_trimmed).await?;
    let mut member = rig.kv.expirations().group("absent").await?;
    assert!(matches!(next(&mut member).await, Err(Error::EventsLost { .. })));
    for _ in 0..5 {
        if next(&mut member).await?.key() == "{s}new0" {
            return Ok(());
        }
    }
    panic!("the newest event is not among the last five");
}

async fn an_event_that_is_not_acknowledged_pins_only_itself(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup().capacity_bytes(50_000));
    let mut member = rig.kv.expirations().group("g").lease(ticks(32)).await?;
    rig.expire_some("failing", 1, 10_000).await?;
    let failing = next(&mut member).await?;
    let mut repeat = None;
    for round in 0..4 {
        rig.expire_some(&format!("healthy{round}/"), 3, 10_000).await?;
        let mut healthy = 0;
        while healthy < 3 {
            let event = next(&mut member).await?;
            if event.id() == failing.id() {
                repeat = Some(event);
            } else {
                event.ack().await?;
                healthy += 1;
            }
        }
    }
    // Had it pinned the others, the log would by now have dropped it, as the oldest.
    join(rig.pass(20), sleep(ticks(12))).await;
    rig.pass(12).await;
    let repeat = match repeat {
        Some(repeat) => repeat,
        None => next(&mut member).await?,
    };
    assert_eq!((repeat.id(), repeat.value()), (failing.id(), failing.value()));
    Ok(())
}
