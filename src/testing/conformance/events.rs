//! Which entries make an event, and who gets it.

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::timeout;

use super::{
    Checked,
    rig::{Rig, body, idle, ticks},
};
use crate::{Error, Events, Expirations, Expired, Expiry};

cases![
    subscribing_while_events_are_off_is_an_error,
    every_subscriber_gets_the_event_with_its_value,
    without_shadow_copies_an_event_has_no_value,
    events_on_demand_start_with_the_first_ttl,
    an_entry_makes_one_event_however_it_is_found,
    an_entry_that_goes_in_time_makes_none,
    the_event_has_the_last_value_and_deadline,
    a_group_shares_events_and_repeats_one_that_is_not_acknowledged,
    a_group_outlives_its_members_and_others_get_their_own,
];

/// Events come in real time, whatever the clock of the case.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
const QUIET: Duration = Duration::from_millis(400);

pub(super) async fn next(events: &mut Expirations) -> Result<Expired, Error> {
    timeout(PATIENCE, events.next()).await.expect("an event is due").expect("the stream is open")
}

/// Expects exactly these `key=value` pairs, in any order, and gives the events sorted by key.
pub(super) async fn expect(
    events: &mut Expirations,
    pairs: &[&str],
) -> Result<Vec<Expired>, Error> {
    let mut got = Vec::new();
    for _ in pairs {
        got.push(next(events).await?);
    }
    got.extend(timeout(QUIET, events.next()).await.ok().flatten().transpose()?);
    got.sort_by(|a, b| a.key().cmp(b.key()));
    let pair = |event: &Expired| match event.value() {
        Some(value) => format!("{}={}", event.key(), String::from_utf8_lossy(value)),
        None => event.key().to_string(),
    };
    assert_eq!(got.iter().map(pair).collect::<Vec<_>>(), pairs);
    Ok(got)
}

impl Rig {
    pub(super) fn with_events(mut self, events: Events) -> Self {
        self.kv = self.other(|layer| layer.events(events));
        self
    }
}

async fn subscribing_while_events_are_off_is_an_error(rig: Rig) -> Checked {
    assert!(matches!(rig.kv.expirations().await, Err(Error::EventsOff)));
    assert!(matches!(rig.kv.expirations().group("g").await, Err(Error::EventsOff)));
    Ok(())
}

async fn every_subscriber_gets_the_event_with_its_value(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let (mut one, mut two) = (rig.kv.expirations().await?, rig.kv.expirations().await?);
    rig.kv.set("a", "x").ttl(ticks(6)).await?;
    rig.kv.set("empty", "").ttl(ticks(6)).await?;
    rig.kv.set("idle", "y").ttl(idle(6, None)).await?;
    rig.kv.set_stream("stream", body(&["z"])).ttl(ticks(6)).await?;
    let deadline = rig.kv.ttl("a").await?.and_then(|remaining| remaining.expires_at());
    rig.pass(6).await;
    // A store that keeps no streams was given a plain value.
    let stream = if rig.claims.streams { "stream" } else { "stream=z" };
    let pairs = ["a=x", "empty=", "idle=y", stream];
    let (one, two) = (expect(&mut one, &pairs).await?, expect(&mut two, &pairs).await?);
    assert_eq!(Some(one[0].expires_at()), deadline);
    assert!(one[0].id() == two[0].id() && one[0].id() != one[1].id());
    one[0].ack().await?;
    expect(&mut rig.kv.expirations().await?, &[]).await.map(drop)
}

async fn without_shadow_copies_an_event_has_no_value(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup().shadow_copies(false));
    let mut events = rig.kv.expirations().await?;
    rig.kv.set("a", "x").ttl(ticks(2)).await?;
    rig.pass(2).await;
    expect(&mut events, &["a"]).await.map(drop)
}

async fn events_on_demand_start_with_the_first_ttl(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_demand());
    rig.kv.set("a", "x").ttl(ticks(2)).await?;
    rig.pass(3).await;
    rig.expect_missing("a").await?;
    expect(&mut rig.kv.expirations().group("late").await?, &["a=x"]).await.map(drop)
}

async fn an_entry_makes_one_event_however_it_is_found(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let (kv, mut events) = (&rig.kv, rig.kv.expirations().await?);
    let keys = ["claimed", "copied onto", "deleted", "left", "overwritten", "read", "taken"];
    for key in keys {
        kv.set(key, "old").ttl(ticks(4)).await?;
    }
    rig.pass(4).await;
    kv.set("overwritten", "new").await?;
    kv.copy("overwritten", "copied onto").await?;
    assert!(kv.set("claimed", "new").if_absent().await?);
    assert!(!kv.delete("deleted").await? && kv.take("taken").await?.is_none());
    rig.expect_missing("read").await?;
    rig.expect_missing("read").await?;
    kv.sweep().await?;
    let pairs = keys.map(|key| format!("{key}=old"));
    expect(&mut events, &pairs.each_ref().map(String::as_str)).await.map(drop)
}

async fn an_entry_that_goes_in_time_makes_none(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let (kv, mut events) = (&rig.kv, rig.kv.expirations().await?);
    for key in ["deleted", "taken", "replaced", "persisted", "moved", "moved onto", "cut", "zeroed"]
    {
        kv.set(key, "old").ttl(ticks(12)).await?;
    }
    kv.delete("deleted").await?;
    kv.take("taken").await?;
    kv.set("replaced", "new").ttl(Expiry::Never).await?;
    kv.expire("persisted", Expiry::Never).await?;
    kv.rename("moved", "arrived").await?;
    kv.rename("replaced", "moved onto").await?;
    kv.expire("cut", Duration::ZERO).await?;
    kv.set("zeroed", "new").ttl(Duration::ZERO).await?;
    kv.set("stillborn", "new").ttl(Duration::ZERO).await?;
    rig.pass(12).await;
    expect(&mut events, &["arrived=old"]).await.map(drop)
}

async fn the_event_has_the_last_value_and_deadline(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let (kv, mut events) = (&rig.kv, rig.kv.expirations().await?);
    kv.set("extended", "x").ttl(ticks(8)).await?;
    kv.expire("extended", ticks(20)).await?;
    kv.set("kept", "old").ttl(ticks(20)).await?;
    kv.set("kept", "new").ttl(Expiry::Keep).await?;
    kv.set("renewed", "y").ttl(idle(14, None)).await?;
    rig.pass(8).await;
    rig.expect("renewed", "y").await?;
    expect(&mut events, &[]).await?;
    let deadline = kv.ttl("renewed").await?.and_then(|remaining| remaining.expires_at());
    rig.pass(14).await;
    let got = expect(&mut events, &["extended=x", "kept=new", "renewed=y"]).await?;
    assert_eq!(Some(got[2].expires_at()), deadline);
    Ok(())
}

async fn a_group_shares_events_and_repeats_one_that_is_not_acknowledged(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    let join = || rig.kv.expirations().group("workers").lease(ticks(12));
    let (mut careful, mut careless) = (join().await?, join().await?);
    rig.kv.set("a", "x").ttl(ticks(2)).await?;
    rig.kv.set("b", "x").ttl(ticks(2)).await?;
    rig.pass(2).await;
    let (dropped, handled) = (next(&mut careless).await?, next(&mut careful).await?);
    assert_ne!(dropped.key(), handled.key());
    handled.ack().await?;
    drop(careless);
    expect(&mut careful, &[]).await?;

    rig.pass(12).await;
    let again = next(&mut careful).await?;
    assert_eq!((again.id(), again.value()), (dropped.id(), dropped.value()));
    again.ack().await?;
    rig.pass(12).await;
    expect(&mut careful, &[]).await.map(drop)
}

async fn a_group_outlives_its_members_and_others_get_their_own(rig: Rig) -> Checked {
    let rig = rig.with_events(Events::on_startup());
    drop(rig.kv.expirations().group("absent").await?);
    let mut present = rig.kv.expirations().group("present").await?;
    rig.kv.set("a", "x").ttl(ticks(2)).await?;
    rig.pass(2).await;
    next(&mut present).await?.ack().await?;
    expect(&mut rig.kv.expirations().group("absent").await?, &["a=x"]).await.map(drop)
}
