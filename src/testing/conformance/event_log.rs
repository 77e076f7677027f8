//! Each operation on the event log of an indexed store.

use super::{
    Checked,
    bare::{Bare, absent, put, unchanged},
    bare_log::{EVERYTHING, LEASE, UNLIMITED},
    rig::{Rig, ticks},
};
use crate::{
    Error, Events,
    protocol::{LogOp, LogReply, LogSize, Logged, NewEvent, Trim},
};

cases![
    the_log_keeps_its_id_and_its_last_settings,
    a_commit_logs_the_entry_that_it_replaces_and_a_refused_one_nothing,
    a_log_read_keeps_to_its_start_its_prefix_and_its_limit,
    a_group_is_made_once_and_starts_at_the_oldest_event,
    a_lease_gives_each_event_with_the_prefix_to_each_group_once,
    a_lapsed_lease_is_repeated_until_it_is_acknowledged,
    a_deleted_group_is_gone_with_its_leases,
    a_trim_keeps_to_its_number_its_time_and_its_limit,
    a_trim_can_spare_what_a_group_needs,
    trimmed_events_are_reported_as_lost,
];

/// A store with events on, an event for each of `keys`, and the group `g`.
async fn logging(rig: Rig, keys: &[&str]) -> Result<Bare, Error> {
    let store = Bare::new(rig);
    store.done(LogOp::Configure(Events::on_startup().settings().clone())).await?;
    store.done(LogOp::Join { group: "g".into() }).await?;
    store.append(keys, store.at(0)).await?;
    Ok(store)
}

/// The position of `group`, and how many leases it has.
async fn progress(store: &Bare, group: &str) -> Result<Option<(u64, u64)>, Error> {
    let groups = store.status().await?.groups;
    Ok(groups.iter().find(|each| each.group == group).map(|each| (each.position, each.leases)))
}

async fn the_log_keeps_its_id_and_its_last_settings(rig: Rig) -> Checked {
    let store = Bare::new(rig);
    let new = store.status().await?;
    assert_eq!((new.first, new.next, new.size, new.settings), (0, 0, LogSize::default(), None));
    assert!(new.groups.is_empty());
    for events in [Events::on_startup(), Events::on_startup().capacity(7).only(["a", "\0"])] {
        store.done(LogOp::Configure(events.settings().clone())).await?;
        let status = store.status().await?;
        assert_eq!((status.id, status.settings.as_ref()), (new.id, Some(events.settings())));
    }
    Ok(())
}

async fn a_commit_logs_the_entry_that_it_replaces_and_a_refused_one_nothing(rig: Rig) -> Checked {
    let store = logging(rig, &[]).await?;
    let (deadline, logged_at) = (store.at(-10), store.at(-2));
    let old = [put("a", "old", deadline), put("b", "old", deadline)];
    store.store(&old).await?;
    let event = |key: &str, with_value| NewEvent { key: key.into(), deadline, with_value };
    for (last_check, holds) in [(absent("b"), false), (unchanged(&old[1]), true)] {
        let taken = store.commit(|commit| {
            commit.now = logged_at;
            commit.checks = vec![unchanged(&old[0]), last_check];
            commit.events = vec![event("a", true), event("b", false)];
            commit.puts.push(put("a", "new", store.at(100)));
            commit.deletes.push("b".into());
        });
        assert_eq!(taken.await?, holds);
    }
    let logged =
        |number, key: &str, value| Logged { number, logged_at, key: key.into(), deadline, value };
    let events = store.pages(0, "", UNLIMITED).await?.0.concat();
    assert_eq!(events, [logged(0, "a", Some("old".into())), logged(1, "b", None)]);
    let status = store.status().await?;
    assert_eq!((status.first, status.next, status.size.events), (0, 2, 2));
    assert!(status.size.bytes > 0);
    Ok(())
}

async fn a_log_read_keeps_to_its_start_its_prefix_and_its_limit(rig: Rig) -> Checked {
    let store = logging(rig, &["a*1", "a*2", "ab", "a*3", "a*4", "b"]).await?;
    let limits = [(LogSize { events: 2, ..UNLIMITED }, 2), (LogSize { bytes: 1, ..UNLIMITED }, 1)];
    for (limit, longest) in limits {
        let (pages, lost) = store.pages(1, "a*", limit).await?;
        let numbers = Vec::from_iter(pages.iter().flatten().map(|event| event.number));
        assert_eq!((numbers, lost), (vec![1, 3, 4], 0));
        assert!(pages.iter().all(|page| page.len() <= longest), "a page passes {limit:?}");
    }
    let at_end = store.log(LogOp::Read { from: 6, prefix: "".into(), limit: UNLIMITED }).await?;
    assert!(matches!(at_end, LogReply::Page(page) if page.events.is_empty() && page.next == 6));
    Ok(())
}

async fn a_group_is_made_once_and_starts_at_the_oldest_event(rig: Rig) -> Checked {
    let store = logging(rig, &["a", "b", "c"]).await?;
    store.lease("g", "", false).await?;
    store.lease("g", "", false).await?;
    store.trim(Trim { below: 1, ..EVERYTHING }).await?;
    for group in ["g", "late"] {
        store.done(LogOp::Join { group: group.into() }).await?;
    }
    assert_eq!(progress(&store, "g").await?.map(|(position, _)| position), Some(2));
    assert_eq!(progress(&store, "late").await?, Some((1, 0)));
    Ok(())
}

async fn a_lease_gives_each_event_with_the_prefix_to_each_group_once(rig: Rig) -> Checked {
    let store = logging(rig, &["a1", "b", "a2", "c"]).await?;
    store.done(LogOp::Join { group: "other".into() }).await?;
    for group in ["g", "other"] {
        for leased in [Some((0, 1)), Some((2, 1)), None] {
            assert_eq!(store.lease(group, "a", false).await?, (leased, 0));
        }
        assert_eq!(progress(&store, group).await?, Some((4, 2)));
    }
    Ok(())
}

async fn a_lapsed_lease_is_repeated_until_it_is_acknowledged(rig: Rig) -> Checked {
    let store = logging(rig, &["handled", "dropped", "waiting"]).await?;
    let ack = |number| store.done(LogOp::Ack { group: "g".into(), number });
    store.lease("g", "", false).await?;
    store.lease("g", "", false).await?;
    ack(0).await?;
    assert_eq!(store.lease("g", "", true).await?, (None, 0));
    store.time.pass(ticks(LEASE)).await;
    assert_eq!(store.lease("g", "", true).await?, (Some((1, 2)), 0));
    store.time.pass(ticks(LEASE)).await;
    assert_eq!(store.lease("g", "", true).await?, (None, 0), "a repeat holds twice as long");
    store.time.pass(ticks(LEASE)).await;
    assert_eq!(store.lease("g", "", true).await?, (Some((1, 3)), 0));
    ack(1).await?;
    ack(1).await?;
    assert_eq!(progress(&store, "g").await?, Some((2, 0)));
    Ok(())
}

async fn a_deleted_group_is_gone_with_its_leases(rig: Rig) -> Checked {
    let store = logging(rig, &["a"]).await?;
    let delete = || LogOp::DeleteGroup { group: "g".into() };
    store.lease("g", "", false).await?;
    store.done(delete()).await?;
    for op in [delete(), store.lease_request("g", "", false), store.lease_request("g", "", true)] {
        assert!(matches!(store.log(op).await?, LogReply::NoSuchGroup));
    }
    store.done(LogOp::Ack { group: "g".into(), number: 0 }).await?;
    assert_eq!(progress(&store, "g").await?, None);
    store.done(LogOp::Join { group: "g".into() }).await?;
    assert_eq!(progress(&store, "g").await?, Some((0, 0)));
    Ok(())
}

async fn a_trim_keeps_to_its_number_its_time_and_its_limit(rig: Rig) -> Checked {
    let store = logging(rig, &[]).await?;
    let later = store.at(-10);
    store.append(&["a", "b", "c", "d", "e"], store.at(-20)).await?;
    store.append(&["f", "g"], later).await?;
    for (trim, dropped) in [
        (Trim { below: 1, ..EVERYTHING }, 1),
        (Trim { limit: LogSize { events: 2, ..UNLIMITED }, ..EVERYTHING }, 2),
        (Trim { limit: LogSize { bytes: 1, ..UNLIMITED }, ..EVERYTHING }, 1),
        (Trim { logged_before: later, ..EVERYTHING }, 1),
    ] {
        assert_eq!(store.trim(trim).await?, dropped, "with {trim:?}");
    }
    assert_eq!(store.numbers().await?, [5, 6]);
    assert_eq!(store.trim(EVERYTHING).await?, 2);
    let status = store.status().await?;
    assert_eq!((status.first, status.next, status.size), (7, 7, LogSize::default()));
    store.append(&["h"], store.at(0)).await?;
    assert_eq!(store.numbers().await?, [7], "a number is never used again");
    Ok(())
}

async fn a_trim_can_spare_what_a_group_needs(rig: Rig) -> Checked {
    let store = logging(rig, &["handled", "leased", "handled too", "waiting"]).await?;
    for _ in 0..3 {
        store.lease("g", "", false).await?;
    }
    for number in [0, 2] {
        store.done(LogOp::Ack { group: "g".into(), number }).await?;
    }
    assert_eq!(store.trim(Trim { spare_needed: true, ..EVERYTHING }).await?, 2);
    assert_eq!(store.numbers().await?, [1, 3]);
    assert_eq!(store.status().await?.first, 3);
    Ok(())
}

async fn trimmed_events_are_reported_as_lost(rig: Rig) -> Checked {
    let store = logging(rig, &["leased", "b", "c", "kept"]).await?;
    store.lease("g", "", false).await?;
    store.trim(Trim { below: 3, ..EVERYTHING }).await?;
    assert_eq!(store.pages(1, "", UNLIMITED).await?.1, 2);
    store.time.pass(ticks(LEASE)).await;
    assert_eq!(store.lease("g", "", true).await?, (None, 1));
    assert_eq!(store.lease("g", "", false).await?, (Some((3, 1)), 2));
    assert_eq!(progress(&store, "g").await?, Some((4, 1)));
    Ok(())
}
