//! What holds for the event log of every store, with the server on the layer's clock.

#[path = "../support/event_log.rs"]
#[allow(dead_code, reason = "the Disk tests use the rest")]
mod log;

use std::{
    sync::{Arc, OnceLock},
    time::UNIX_EPOCH,
};

use tower::ServiceExt;
use tower_ttl::{
    Error, Request,
    protocol::{Hello, Op, SharedClock, Store},
};

use self::log::cases;
use crate::{
    clock::on_clock,
    pressure, reading,
    rig::{Schema, session},
};

/// It learns of that clock in the handshake.
async fn on_layers_clock(schema: &Schema) -> impl Store + use<> {
    let (clock, admin) = (Arc::<OnceLock<SharedClock>>::default(), Arc::new(session().await));
    let learned = Arc::clone(&clock);
    let now = move || learned.get().map_or(UNIX_EPOCH, SharedClock::precise_now);
    let store = on_clock(schema.store().await, &schema.name, &admin, now).await;
    store.map_request(move |request: Request| {
        if let Op::Hello(Hello { clock: Some(layers), .. }) = &request.op {
            clock.get_or_init(|| layers.clone());
        }
        request
    })
}

cases!(#[tokio::test] schema = Schema::new() => on_layers_clock(&schema).await);

#[tokio::test]
async fn failing_events_leave_the_log_flat() -> Result<(), Error> {
    pressure::failing_events_leave_the_log_flat(on_layers_clock(&Schema::new()).await).await
}
