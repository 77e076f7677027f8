//! The event log's side of the store contract.

use std::fs;

use bytes::Bytes;
use fastrand::Rng;
use tower_ttl::{
    Events,
    protocol::{LeaseRequest, LogOp, LogReply, LogSize, Timestamp, Trim},
    store::event_log::MemoryLog,
};

use crate::{
    requests::{close, lease, log, log_events, log_status, put},
    rig::{Rig, noise},
};

fn any_op(rng: &mut Rng, now: Timestamp, next: u64) -> LogOp {
    let (group, prefix) = (["g", "h"][rng.usize(..2)].into(), ["", "", "a"][rng.usize(..3)].into());
    let limit = LogSize { events: rng.u64(1..6), bytes: rng.u64(1..40) };
    let number = next.saturating_sub(rng.u64(..12));
    match rng.u8(..30) {
        0 => LogOp::DeleteGroup { group },
        1..4 => LogOp::Join { group },
        4..7 => LogOp::Status,
        7..11 => LogOp::Read { from: rng.u64(..next + 2), prefix, limit },
        11..15 => LogOp::Ack { group, number },
        15..19 => {
            let logged_before = now.minus(rng.u64(..20));
            LogOp::Trim(Trim {
                below: number + 3,
                logged_before,
                spare_needed: rng.u8(..4) > 0,
                limit,
            })
        }
        _ => LogOp::Lease(LeaseRequest { group, prefix, repeat: rng.bool(), now, lease_millis: 9 }),
    }
}

/// All that a reply says, but the id of its log.
fn describe(reply: LogReply) -> String {
    let events = match &reply {
        LogReply::Page(page) => page.events.iter().collect(),
        LogReply::Leased(leased) => leased.event.iter().map(|(event, _)| event).collect(),
        _ => Vec::new(),
    };
    let events =
        Vec::from_iter(events.iter().map(|event| (&event.key, &event.value, event.logged_at)));
    let described = format!("{reply:?} {events:?}");
    let LogReply::Status(status) = reply else { return described };
    described.replace(&status.id.to_string(), "")
}

#[tokio::test]
async fn random_requests_get_the_answers_of_the_log_in_memory() {
    for seed in 0..4 {
        let (rig, mut model, mut rng) = (Rig::new(), MemoryLog::default(), Rng::with_seed(seed));
        let (disk, mut next) = (rig.disk().await, 0);
        for step in 0..500 {
            let now = Timestamp::from_millis(1000 + step);
            if rng.u8(..5) == 0 {
                let (key, value) = (["a", "b"][rng.usize(..2)], Bytes::from(step.to_string()));
                model.append(key.into(), now, Some(value.clone()), now);
                log_events(&disk, vec![put(key, value, &[])], now).await;
                next += 1;
            }
            let op = any_op(&mut rng, now, next);
            let ours = describe(log(&disk, op.clone()).await.unwrap());
            assert_eq!(
                ours,
                describe(model.answer(op.clone())),
                "seed {seed}, step {step}: {op:?}"
            );
        }
        close(disk).await;
        let disk = rig.disk().await;
        let limit = LogSize { events: 999, bytes: u64::MAX };
        for op in [LogOp::Status, LogOp::Read { from: 0, prefix: "".into(), limit }] {
            assert_eq!(describe(log(&disk, op.clone()).await.unwrap()), describe(model.answer(op)));
        }
    }
}

#[tokio::test]
async fn a_lease_writes_nothing_and_a_crash_repeats_all_that_was_not_acknowledged() {
    let rig = Rig::new();
    let disk = rig.disk().await;
    log(&disk, LogOp::Join { group: "g".into() }).await.unwrap();
    let puts = ["a", "b", "c", "d"].map(|key| put(key, "", &[]));
    log_events(&disk, puts.into(), Timestamp::from_millis(0)).await;
    let before = rig.contents();
    for _ in 0..2 {
        lease(&disk, false).await.event.unwrap();
    }
    assert!(rig.contents() == before);
    log(&disk, LogOp::Ack { group: "g".into(), number: 1 }).await.unwrap();
    lease(&disk, false).await.event.unwrap();

    let crashed = Rig::with_contents(&rig.contents());
    let (disk, mut delivered) = (crashed.disk().await, Vec::new());
    for repeat in [true, false] {
        while let Some((event, attempt)) = lease(&disk, repeat).await.event {
            delivered.push((event.number, attempt));
        }
    }
    assert_eq!(delivered, [(0, 2), (2, 1), (3, 1)]);
}

#[tokio::test]
async fn the_settings_outlive_a_restart_only_with_a_group_and_the_id_always_does() {
    let (rig, settings) = (Rig::new(), Events::on_startup().capacity(5).settings().clone());
    let mut ids = Vec::new();
    for (configures, joins, kept) in
        [(true, false, false), (false, true, false), (true, false, true)]
    {
        let disk = rig.disk().await;
        ids.push(log_status(&disk).await.id);
        if configures {
            log(&disk, LogOp::Configure(settings.clone())).await.unwrap();
        }
        if joins {
            log(&disk, LogOp::Join { group: "g".into() }).await.unwrap();
        }
        close(disk).await;
        let disk = rig.disk().await;
        assert_eq!(log_status(&disk).await.settings, kept.then(|| settings.clone()));
        close(disk).await;
    }
    assert_eq!(ids, [ids[0]; 3]);
}

#[tokio::test]
async fn an_event_whose_file_is_damaged_is_lost_once() {
    let rig = Rig::new();
    let disk = rig.disk().await;
    log(&disk, LogOp::Join { group: "g".into() }).await.unwrap();
    log_events(&disk, vec![put("large", noise(1, 600_000), &[])], Timestamp::from_millis(0)).await;
    fs::write(&rig.stream_files()[0], "damaged").unwrap();
    let leased = lease(&disk, false).await;
    assert!(leased.event.is_none() && leased.lost == 1);
    assert_eq!(log_status(&disk).await.groups[0].leases, 0);
}
