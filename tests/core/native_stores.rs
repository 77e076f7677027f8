//! Native stores that answer only some operations. The layer builds the others.

use futures_util::FutureExt;
use tower::{Layer, service_fn};
use tower_ttl::{
    Clock, Error, Events, Expiry, Kv, Request, Response, TtlLayer,
    protocol::{Capabilities, Kind, Op, OpKind, OpSet, Store, send},
    store::Memory,
    testing::{ManualClock, conformance::Suite},
};

use crate::{
    layers::encoded,
    rig::{Checked, at, secs},
};

/// Fails any operation that it does not claim, other than those which a layer may try on any store.
fn native(ops: OpSet, clock: impl Clock) -> impl Store {
    let engine = TtlLayer::new(Expiry::Never).clock(clock).layer(Memory::new());
    service_fn(move |request: Request| {
        let answer = match &request.op {
            op if ops.contains(op.describe().kind) => return send(engine.clone(), request).boxed(),
            Op::Hello(_) => Ok(Capabilities::new(Kind::Native(ops)).into()),
            Op::Keys { .. } | Op::Close => Ok(Response::Unsupported),
            op => Err(Error::store(format!("`{}` was not claimed", op.name()))),
        };
        std::future::ready(answer).boxed()
    })
}

#[tokio::test(flavor = "multi_thread")]
async fn the_minimum_passes_the_suite() {
    Suite::new(async |time| native(OpSet::NATIVE_MINIMUM, time)).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_also_lists_takes_and_has_events_passes_the_suite() {
    let more = [OpKind::Keys, OpKind::Take, OpKind::Sweep, OpKind::StartEvents, OpKind::Subscribe];
    Suite::new(async |time| native(OpSet::NATIVE_MINIMUM.with(&more), time)).run().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_minimum_passes_the_suite_through_a_codec() {
    Suite::new(async |time| encoded(native(OpSet::NATIVE_MINIMUM, time))).run().await;
}

#[tokio::test]
async fn what_cannot_be_built_is_refused_by_name() -> Checked {
    let clock = ManualClock::new(at(0));
    let layer = TtlLayer::new(secs(60)).events(Events::on_startup());
    let kv = Kv::new(layer.layer(native(OpSet::NATIVE_MINIMUM, clock)));
    kv.set("a", "x").await?;
    assert!(matches!(kv.expirations().await, Err(Error::Unsupported { .. })));
    assert!(matches!(kv.keys("").await, Err(Error::Unsupported { .. })));
    assert!(matches!(kv.clear().await, Err(Error::Unsupported { .. })));
    assert_eq!(kv.require("a").await?, "x");
    Ok(())
}
