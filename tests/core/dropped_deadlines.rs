//! A store that keeps streams but forgets their deadlines.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use bytes::Bytes;
use tower::{ServiceExt, service_fn};
use tower_ttl::{
    ByteStream, Error, Request, Response,
    protocol::{Blob, Op, Store, Value},
    store::Memory,
    testing::conformance::Suite,
};

use crate::rig::{Checked, Rig, any, at, body, deletes, gets, left, secs, sets};

struct Whole {
    id: u64,
    bytes: Bytes,
}

impl Blob for Whole {
    fn id(&self) -> u128 {
        self.id.into()
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn open(self: Arc<Self>) -> ByteStream {
        self.bytes.clone().into()
    }
}

fn forgetful_store() -> impl Store {
    static UPLOADS: AtomicU64 = AtomicU64::new(0);
    let memory = Memory::new();
    service_fn(move |mut request: Request| {
        let memory = memory.clone();
        async move {
            if let Op::Upload { body, .. } = request.op {
                let id = UPLOADS.fetch_add(1, Ordering::Relaxed);
                let blob = Arc::new(Whole { id, bytes: body.into_bytes().await? });
                return Ok::<_, Error>(Response::Value(Value::stream(blob, None)));
            }
            if let Op::Set { value, .. } = &mut request.op
                && let Some(blob) = value.blob::<Whole>()
            {
                *value = Value::stream(blob, None);
            }
            memory.oneshot(request).await
        }
    })
}

/// Holds a stream under "a" that ends after ten seconds.
async fn with_a_stream() -> Result<Rig<impl Store>, Error> {
    let rig = Rig::over(forgetful_store()).await;
    rig.kv.set_stream("a", body(&["x"])).ttl(secs(10)).await?;
    Ok(rig)
}

#[tokio::test(start_paused = true)]
async fn the_record_holds_the_deadline_through_copy_and_move() -> Checked {
    let rig = with_a_stream().await?;
    rig.kv.copy("a", "b").await?;
    rig.kv.rename("b", "c").await?;
    assert_eq!(left(&rig.kv, "c").await?, Some(secs(10)));
    rig.clock.set(at(10));
    assert!(rig.kv.stream("a").await?.is_none());
    assert_eq!(rig.kv.sweep().await?, 1);
    assert!(!rig.raw.has("c").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_failed_read_copy_move_or_sweep_keeps_the_record() -> Checked {
    let rig = with_a_stream().await?;
    for failing in [gets, sets, deletes] {
        let _outage = rig.store.fail(failing);
        assert!(rig.kv.rename("a", "b").await.is_err());
    }
    let outage = rig.store.fail(any);
    assert!(rig.kv.copy("a", "b").await.is_err());
    rig.clock.set(at(10));
    assert!(rig.kv.stream("a").await.is_err());
    assert!(rig.kv.sweep().await.is_err());
    drop(outage);
    assert!(!rig.kv.has("a").await? && !rig.kv.has("b").await?);
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn a_stream_whose_commit_is_in_doubt_has_the_deadline_of_what_was_stored() -> Checked {
    let rig = with_a_stream().await?;
    for (lands, rest) in [(false, 10), (true, 30), (false, 30)] {
        let _fault = if lands { rig.store.lose_reply(sets) } else { rig.store.fail(sets) };
        let ttl = secs(if lands { 30 } else { 50 });
        assert!(rig.kv.set_stream("a", body(&["y"])).ttl(ttl).await.is_err());
        assert_eq!(left(&rig.kv, "a").await?, Some(secs(rest)));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
#[should_panic(expected = "a_streams_deadline_is_kept_by_the_store")]
async fn the_conformance_suite_fails_such_a_store() {
    Suite::new(async |_| forgetful_store()).run().await;
}
