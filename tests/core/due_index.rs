//! A plain store that finds its own due entries, as `Memory` does.

use futures_util::{FutureExt, StreamExt};
use tower::{Layer, ServiceExt};
use tower_ttl::{
    Events, Expiry, Kv, Request, TtlLayer, protocol::Op, store::Memory, testing::ManualClock,
};

use crate::rig::{Checked, at, body, idle, secs};

fn layer() -> (TtlLayer, ManualClock) {
    let clock = ManualClock::new(at(0));
    (TtlLayer::new(secs(10)).clock(clock.clone()), clock)
}

#[tokio::test(start_paused = true)]
async fn exactly_the_due_entries_go_with_no_record_while_the_tables_grow_and_shrink() -> Checked {
    let ((layer, clock), memory) = (layer(), Memory::new());
    let service = layer.layer(memory.clone());
    let (kv, mut rng) = (Kv::new(service.clone()), fastrand::Rng::with_seed(5));
    // The first sweep records what it finds.
    kv.sweep().await?;
    let mut deadlines = vec![0; 20_000];
    for _ in 0..30_000 {
        let (key, ttl) = (rng.usize(..deadlines.len()), rng.u64(1..=20));
        kv.set(format!("{key:036}"), "v").ttl(secs(ttl)).await?;
        deadlines[key] = ttl;
    }
    assert_eq!(service.record_count(), 0);
    for now in 1..=20 {
        clock.advance(secs(1));
        kv.sweep().await?;
        assert_eq!(memory.len(), deadlines.iter().filter(|&&deadline| deadline > now).count());
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn every_kind_of_write_is_reclaimed_by_itself() -> Checked {
    let ((layer, clock), memory) = (layer(), Memory::new());
    let service = layer.layer(memory.clone());
    let kv = Kv::new(service.clone());
    kv.set("idle", "v").ttl(idle(10)).await?;
    kv.set("tagged", "v").tag("t").await?;
    kv.set_stream("stream", body(&["a", "b"])).await?;
    kv.increment("count", 1).await?;
    kv.set("permanent", "v").ttl(Expiry::Never).await?;
    kv.copy("permanent", "expired later").await?;
    kv.expire("expired later", secs(10)).await?;
    kv.rename("tagged", "moved").await?;
    assert_eq!((memory.len(), service.record_count()), (6, 0));
    clock.advance(secs(10));
    tokio::time::sleep(secs(1)).await;
    assert_eq!(memory.len(), 1);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_layer_that_flattens_values_still_has_them_reclaimed() -> Checked {
    let ((layer, clock), memory) = (layer(), Memory::new());
    let flattening = memory.clone().map_request(|mut request: Request| {
        if let Op::Set { value, .. } = &mut request.op {
            *value = value.clone().into_bytes().unwrap().into();
        }
        request
    });
    let kv = Kv::new(layer.layer(flattening));
    kv.sweep().await?;
    kv.set("a", "v").await?;
    kv.set("b", "v").if_absent().await?;
    clock.advance(secs(10));
    assert_eq!((kv.sweep().await?, memory.len()), (2, 0));
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn another_service_does_not_take_an_entry_that_owes_its_writer_an_event() -> Checked {
    let ((layer, clock), memory) = (layer(), Memory::new());
    let other = Kv::new(layer.layer(memory.clone()));
    let writer = Kv::new(layer.events(Events::on_startup()).layer(memory));
    let mut events = writer.expirations().await?;
    other.sweep().await?;
    writer.set("hold", "ada").await?;
    clock.advance(secs(10));
    assert_eq!((other.sweep().await?, writer.sweep().await?), (0, 1));
    assert_eq!(events.next().now_or_never().flatten().unwrap()?.key(), "hold");
    Ok(())
}
