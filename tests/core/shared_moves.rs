//! Moves on a plain store that two services share. Each test holds the nth call of one service, and
//! lets the other act meanwhile.

use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{
    Error, Kv, TtlLayer,
    protocol::{Op, Store},
    store::Memory,
    testing::Fault,
};

use crate::{
    rig::{Checked, Rig, about, deletes, millis, secs, sets},
    tiny_store::tiny_store,
};

/// A move makes two reads and three writes.
const CALLS: usize = 5;

async fn two_services<S: Store>(store: S) -> (Rig<S>, Kv) {
    let rig = Rig::over(store.clone()).await;
    let other = Kv::new(TtlLayer::new(secs(60)).clock(rig.clock.clone()).layer(store));
    (rig, other)
}

fn hold_call<S: Store>(rig: &Rig<S>, nth: usize) -> Fault {
    let mut seen = 0;
    rig.store.hold(move |op: &Op| {
        seen += usize::from(op.key().is_some());
        op.key().is_some() && seen == nth + 1
    })
}

/// Runs `ours` until `held`, and starts `theirs` there.
async fn overlap<A, B>(
    held: Fault,
    ours: impl Future<Output = A>,
    theirs: impl Future<Output = B>,
) -> (A, B) {
    let release = async move {
        held.reached().await;
        sleep(millis(20)).await;
    };
    let theirs = async {
        sleep(millis(1)).await;
        theirs.await
    };
    let (ours, theirs, ()) = tokio::join!(ours, theirs, release);
    (ours, theirs)
}

fn succeeded(renamed: Result<(), Error>) -> bool {
    assert!(matches!(renamed, Ok(()) | Err(Error::KeyNotFound { .. })), "{renamed:?}");
    renamed.is_ok()
}

async fn opposite_renames<S: Store>(store: impl Fn() -> S) -> Checked {
    for nth in 0..CALLS {
        for under_b in [None, Some("same"), Some("other")] {
            let (rig, other) = two_services(store()).await;
            rig.kv.set("a", "same").await?;
            if let Some(value) = under_b {
                rig.kv.set("b", value).await?;
            }
            let held = hold_call(&rig, nth);
            let (ours, theirs) =
                overlap(held, rig.kv.rename("a", "b"), other.rename("b", "a")).await;
            assert!(succeeded(ours) && (succeeded(theirs) || under_b.is_none()));
            let left = [other.has("a").await?, other.has("b").await?];
            assert!(left[0] != left[1], "{left:?} when call {nth} is held, with {under_b:?}");
        }
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn opposite_renames_leave_exactly_one_key() -> Checked {
    opposite_renames(Memory::new).await?;
    opposite_renames(tiny_store).await
}

#[tokio::test(start_paused = true)]
async fn of_a_rename_and_a_take_exactly_one_succeeds() -> Checked {
    for nth in 0..CALLS {
        let (rig, other) = two_services(tiny_store()).await;
        rig.kv.set("a", "token").await?;
        let (renamed, taken) =
            overlap(hold_call(&rig, nth), rig.kv.rename("a", "b"), other.take("a")).await;
        let renamed = succeeded(renamed);
        assert!(renamed != taken?.is_some(), "when call {nth} is held");
        assert_eq!((other.has("a").await?, other.has("b").await?), (false, renamed));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn of_two_renames_of_one_key_exactly_one_succeeds() -> Checked {
    for nth in 0..CALLS {
        let (rig, other) = two_services(Memory::new()).await;
        rig.kv.set("a", "token").await?;
        let held = hold_call(&rig, nth);
        let (ours, theirs) = overlap(held, rig.kv.rename("a", "b"), other.rename("a", "c")).await;
        let won = (succeeded(ours), succeeded(theirs));
        assert!(won.0 != won.1, "when call {nth} is held");
        assert_eq!((other.has("b").await?, other.has("c").await?), won);
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_move_that_stalls_past_its_claim_loses_to_a_take_and_leaves_no_copy() -> Checked {
    let (rig, other) = two_services(tiny_store()).await;
    rig.kv.set("a", "token").await?;
    let held = rig.store.hold(|op| deletes(op) && about("a")(op));
    let take = async {
        rig.clock.advance(secs(3));
        other.take("a").await
    };
    let (renamed, taken) = overlap(held, rig.kv.rename("a", "b"), take).await;
    assert!(!succeeded(renamed) && taken?.unwrap() == "token");
    assert!(!other.has("b").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_move_that_fails_leaves_its_source_free_for_others() -> Checked {
    let (rig, other) = two_services(tiny_store()).await;
    rig.kv.set("a", "[1]").await?;
    let before = rig.raw.require("a").await?;
    let _outage = rig.store.fail(|op| sets(op) && about("b")(op));
    assert!(rig.kv.rename("a", "b").await.is_err());
    assert_eq!(rig.raw.require("a").await?, before);
    assert_eq!(other.take("a").await?.unwrap(), "[1]");
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn no_reader_of_the_same_service_sees_half_of_a_move() -> Checked {
    let rig = Rig::new().await;
    rig.kv.set("a", "x").await?;
    let look = async { Ok::<_, Error>((rig.kv.get("b").await?, rig.kv.get("a").await?)) };
    let (renamed, seen) = overlap(rig.store.hold(deletes), rig.kv.rename("a", "b"), look).await;
    assert!(succeeded(renamed));
    assert_eq!(seen?, (Some("x".into()), None));
    Ok(())
}
