//! The suite names the rule that a wrong indexed store breaks.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;
use tower::ServiceExt;
use tower_ttl::{
    Request,
    protocol::{LogOp, Op, Payload, SharedClock, Timestamp},
    testing::conformance::Suite,
};

use crate::indexed_store::indexed_store;

/// Runs the suite on a store that gets each operation as `distort` leaves it.
async fn assert_breaks(rule: &str, distort: fn(&mut Op)) {
    let suite = Suite::new(async |time| {
        indexed_store(Some(SharedClock::new(time))).map_request(move |mut request: Request| {
            distort(&mut request.op);
            request
        })
    });
    let panic = AssertUnwindSafe(suite.run()).catch_unwind().await.expect_err("the suite passed");
    let message = panic.downcast::<String>().unwrap();
    assert!(message.contains(rule), "{message}");
}

#[tokio::test(start_paused = true)]
async fn one_that_checks_only_the_keys_that_it_changes() {
    assert_breaks("a_commit_with_one_failed_check_changes_nothing", |op| {
        let Op::Commit(commit) = op else { return };
        let changed = Vec::from_iter(commit.changed_keys().cloned());
        commit.checks.retain(|check| changed.contains(&check.key));
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn one_that_takes_a_late_commit() {
    assert_breaks("a_store_with_a_clock_refuses_a_commit_that_is_no_longer_valid", |op| {
        let Op::Commit(commit) = op else { return };
        commit.valid_until = Timestamp::NEVER;
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn one_that_takes_a_payload_only_from_the_puts_own_key() {
    assert_breaks("a_put_can_take_the_payload_of_its_own_key_or_another", |op| {
        let Op::Commit(commit) = op else { return };
        for put in commit.puts.iter_mut().filter(|put| matches!(put.payload, Payload::Of(_))) {
            put.payload = Payload::Of(put.key.clone());
        }
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn one_that_lists_keys_for_a_tag() {
    assert_breaks("tagged_lists_the_keys_with_just_that_tag", |op| {
        let Op::Tagged { tag } = op else { return };
        *op = Op::Keys { prefix: tag.clone() };
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn one_that_trims_what_a_group_needs() {
    assert_breaks("a_trim_can_spare_what_a_group_needs", |op| {
        let Op::Log(op) = op else { return };
        let LogOp::Trim(trim) = &mut **op else { return };
        trim.spare_needed = false;
    })
    .await;
}
