//! The examples of seat holds, of a code with five attempts and of a job that one instance runs.

use std::future::pending;

use futures_util::future::{join_all, try_join_all};
use tokio::{sync::oneshot, time::sleep};
use tower::Layer;
use tower_ttl::{
    Expiry, Kv, TtlLayer,
    protocol::Op,
    store::{Disk, Memory},
    testing::Faulty,
};

use crate::{
    examples::{
        login_code::{issue, verify},
        seat_holds::{hold, order, pay, seats_of},
        single_job::{LEASE, Report, run_alone},
    },
    rig::{Checked, clocked, secs},
};

#[tokio::test(flavor = "multi_thread")]
async fn racing_customers_get_all_their_seats_or_none() -> Checked {
    const ROW: [&str; 8] = ["A", "B", "C", "D", "E", "F", "G", "H"];
    let dir = tempfile::TempDir::new()?;
    for kv in [clocked(Memory::new()).0, clocked(Disk::open(&dir).await?).0] {
        let customers = (0..30).map(|n| {
            let (kv, order) = (kv.clone(), order(n as u64, &n.to_string(), &ROW[n % 6..][..3]));
            tokio::spawn(async move {
                let paid = hold(&kv, &order).await.unwrap() && pay(&kv, &order).await.unwrap();
                let seats = seats_of(&kv, &order.customer).await.unwrap();
                assert_eq!(seats, if paid { order.seats } else { Vec::new() });
                seats
            })
        });
        let mut sold = try_join_all(customers).await?.concat();
        sold.sort();
        assert!(!sold.is_empty() && sold.windows(2).all(|pair| pair[0] != pair[1]));
    }
    Ok(())
}

#[tokio::test]
async fn a_lapsed_hold_cannot_pay_for_any_of_its_seats() -> Checked {
    let (kv, clock) = clocked(Memory::new());
    let (ada, bob) = (order(1, "ada", &["14C", "14D"]), order(2, "bob", &["14D"]));
    assert!(hold(&kv, &ada).await?);
    clock.advance(secs(1));
    assert!(hold(&kv, &bob).await? && !pay(&kv, &ada).await?);
    assert!(seats_of(&kv, "ada").await?.is_empty());
    assert!(kv.ttl("hold:{show7}14D").await?.unwrap().left().is_some());
    assert!(pay(&kv, &bob).await?);
    clock.advance(secs(86_400));
    assert_eq!(seats_of(&kv, "bob").await?, bob.seats);
    Ok(())
}

#[tokio::test]
async fn holding_and_paying_are_safe_to_repeat_after_a_lost_reply() -> Checked {
    let clock = clocked(Memory::new()).1;
    let way = Faulty::new(TtlLayer::new(Expiry::Never).clock(clock).layer(Memory::new()));
    let (kv, ada) = (Kv::new(way.clone()), order(1, "ada", &["14C", "14D"]));
    let lost = way.lose_reply(|op| matches!(op, Op::Atomic(_)));
    assert!(hold(&kv, &ada).await.is_err() && pay(&kv, &ada).await.is_err());
    drop(lost);
    assert!(hold(&kv, &ada).await? && pay(&kv, &ada).await?);
    assert!(!hold(&kv, &order(2, "ada", &["14C", "14D"])).await?);
    Ok(())
}

#[tokio::test]
async fn a_code_allows_five_attempts_however_many_race() -> Checked {
    for (wrong, works) in [(4, true), (5, false), (100, false)] {
        let store = Faulty::new(Memory::new());
        let kv = clocked(store.clone()).0;
        let code = issue(&kv, "ada").await?;
        // The guesses are all under way before any is counted.
        let reads = store.hold_reply(|op| op.key().is_some_and(|key| key == "code:ada"));
        let guesses = try_join_all((0..wrong).map(|_| verify(&kv, "ada", "x")));
        let (answers, ()) = tokio::join!(biased; guesses, async { drop(reads) });
        assert!(!answers?.contains(&true));
        assert_eq!(verify(&kv, "ada", &code).await?, works);
    }
    Ok(())
}

#[tokio::test]
async fn the_sixth_attempt_fails_and_a_new_code_has_its_own() -> Checked {
    let (kv, clock) = clocked(Memory::new());
    let code = issue(&kv, "ada").await?;
    try_join_all((0..5).map(|_| verify(&kv, "ada", "x"))).await?;
    clock.advance(secs(599));
    assert!(!verify(&kv, "ada", &code).await?);
    assert!(verify(&kv, "ada", &issue(&kv, "ada").await?).await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_code_works_once_and_only_in_time() -> Checked {
    let (kv, clock) = clocked(Memory::new());
    let (code, late) = (issue(&kv, "ada").await?, issue(&kv, "bob").await?);
    let racers = (0..20).map(|_| {
        let (kv, code) = (kv.clone(), code.clone());
        tokio::spawn(async move { verify(&kv, "ada", &code).await.unwrap() })
    });
    assert_eq!(try_join_all(racers).await?.into_iter().filter(|&won| won).count(), 1);
    clock.advance(secs(600));
    assert!(!verify(&kv, "bob", &late).await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn one_instance_runs_the_job_and_the_next_can_once_it_has_ended() -> Checked {
    let kv = clocked(Memory::new()).0;
    for _ in 0..2 {
        let runs =
            join_all((0..10).map(|_| run_alone(&kv, async |_| sleep(3 * LEASE).await))).await;
        assert_eq!(runs.into_iter().filter_map(Result::unwrap).count(), 1);
        sleep(secs(1)).await;
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_job_that_is_cut_off_is_stopped_and_its_fence_refused() -> Checked {
    let (store, report) = (Faulty::new(Memory::new()), Report::default());
    let ((cut_off, _), (next, clock)) = (clocked(store.clone()), clocked(store.get_ref().clone()));
    let (send_fence, old_fence) = oneshot::channel();
    let job = async |fence| {
        send_fence.send((fence, store.fail(|_| true))).unwrap();
        pending::<()>().await;
    };
    assert_eq!(run_alone(&cut_off, job).await?, None);
    let (old_fence, _outage) = old_fence.await?;
    clock.advance(LEASE);
    assert_eq!(run_alone(&next, async |fence| report.save(fence, "new")).await?, Some(true));
    assert!(!report.save(old_fence, "stale"));
    Ok(())
}
