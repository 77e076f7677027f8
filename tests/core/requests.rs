//! Copying and repeating requests, and what they show of themselves.

use bytes::Bytes;
use serde_json::json;
use tower_ttl::{
    Error, Key, Request,
    protocol::{Guard, Op},
};

use crate::rig::{Checked, Rig, Tiers, secs, sets};

const SECRET: &str = "hunter2";

/// A request of each kind that has a key or a value, and whether it may be repeated.
fn requests() -> Vec<(Request, bool)> {
    let (key, guard) = (|| Key::new(SECRET), || Guard::equals(SECRET));
    let repeatable = [
        Request::set(SECRET, SECRET).op,
        Op::Get { key: key() },
        Op::Has { key: key() },
        Op::Ttl { key: key() },
        Op::Load { key: key(), renew: true },
        Op::Expire { key: key(), guard: Guard::Always },
        Op::Copy { from: key(), to: key() },
        Op::Keys { prefix: key() },
        Op::Clear { prefix: key() },
        Request::delete(SECRET).op,
    ];
    let once = [
        Op::Set { key: key(), value: SECRET.into(), guard: Guard::Absent },
        Op::Expire { key: key(), guard: guard() },
        Op::Move { from: key(), to: key() },
        Op::Take { key: key() },
        Op::Delete { key: key(), guard: guard() },
        Op::Upload { key: key(), body: Bytes::from(SECRET).into() },
    ];
    let repeatable = repeatable.map(|op| (op.into(), true));
    repeatable.into_iter().chain(once.map(|op| (op.into(), false))).collect()
}

#[track_caller]
fn assert_discreet(text: &str) {
    let as_numbers = format!("{:?}", SECRET.as_bytes());
    assert!(
        !text.contains(SECRET) && !text.contains(as_numbers.trim_matches(['[', ']'])),
        "{text}"
    );
}

#[test]
fn a_request_is_repeatable_unless_a_second_try_would_fail_against_the_first() {
    for (request, repeatable) in requests() {
        assert_eq!(request.is_repeatable(), repeatable, "{request:?}");
    }
}

#[test]
fn every_request_but_an_upload_is_cloned_with_its_extensions() -> Checked {
    for (mut request, _) in requests() {
        request.extensions.set_vars(json!({"ttl": 5}));
        request.extensions.insert(7_u8);
        let copy = request.try_clone();
        assert_eq!(copy.is_none(), matches!(request.op, Op::Upload { .. }));
        let Some(copy) = copy else { continue };
        assert_eq!(format!("{copy:?}"), format!("{request:?}"));
        assert_eq!((copy.op.key(), copy.op.guard()), (request.op.key(), request.op.guard()));
        assert_eq!(copy.extensions.expiry()?, Some(secs(5).into()));
        assert_eq!(copy.extensions.get(), Some(&7_u8));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn debug_text_holds_no_key_or_value() -> Checked {
    let rig = Rig::new().await;
    for (mut request, _) in requests() {
        request.extensions.set_vars(json!({"token": SECRET}));
        assert_discreet(&format!("{request:?}"));
        assert_discreet(&format!("{:?}", rig.start(request).await.await?));
        assert_discreet(&format!("{:?} {:?}", rig.service, rig.kv.set(SECRET, SECRET)));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn error_text_holds_no_key_or_value() {
    let Tiers { kv, back, .. } = Tiers::new().await;
    let _outage = back.store.fail(sets);
    let misfit = tower::service_fn(async |_: Request| {
        Ok::<_, Error>(tower_ttl::Response::found(Some(SECRET)))
    });
    for error in [
        kv.require(SECRET).await.unwrap_err(),
        kv.rename(SECRET, SECRET).await.unwrap_err(),
        kv.set(SECRET, SECRET).await.unwrap_err(),
        kv.set(SECRET.repeat(3000), SECRET).await.unwrap_err(),
        kv.set(SECRET, SECRET).vars(json!({"ttl": "soon", "token": SECRET})).await.unwrap_err(),
        tower_ttl::Kv::new(misfit).delete(SECRET).await.unwrap_err(),
    ] {
        assert_discreet(&format!("{error} {error:?}"));
    }
}
