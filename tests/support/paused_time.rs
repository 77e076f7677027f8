//! A store under `TokioClock`, while tokio's time is paused.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout};
use tower::Layer;
use tower_ttl::{Clock, Error, Events, Kv, TtlLayer, protocol::Store, testing::TokioClock};

pub(crate) const MINUTE: Duration = Duration::from_secs(60);
pub(crate) const MONTH: Duration = Duration::from_secs(30 * 86_400);
/// How late an event may be.
const LAG: Duration = Duration::from_millis(250);

/// Each round of the sweeper, and each look of a group's member, reads the clock.
struct Counted(TokioClock, Arc<AtomicUsize>);

impl Clock for Counted {
    fn now(&self) -> SystemTime {
        assert!(self.1.fetch_add(1, Relaxed) < 20_000, "the service does not sleep");
        self.0.now()
    }

    fn follows_tokio(&self) -> bool {
        self.0.follows_tokio()
    }
}

pub(crate) fn on_tokio_time(store: impl Store, events: Events) -> (Kv, Arc<AtomicUsize>) {
    let reads = Arc::default();
    let clock = Counted(TokioClock::new(), Arc::clone(&reads));
    (Kv::new(TtlLayer::new(MINUTE).clock(clock).events(events).layer(store)), reads)
}

/// Events and repeats come on time, also after a long sleep, and the service sleeps between them.
pub(crate) async fn events_follow_the_time(store: impl Store) -> Result<(), Error> {
    let (kv, _) = on_tokio_time(store, Events::on_startup());
    let (mut listener, mut member) = (kv.expirations().await?, kv.expirations().group("g").await?);
    for ttl in [MINUTE, MONTH, Duration::from_secs(1)] {
        assert!(timeout(MONTH, member.next()).await.is_err());
        // A member that is already waiting must hear of this write.
        let write = async {
            sleep(MONTH).await;
            kv.set("key", "value").ttl(ttl).await.map(|()| Instant::now())
        };
        let (written, first) = tokio::join!(write, member.next());
        assert!((ttl..ttl + LAG).contains(&written?.elapsed()));
        assert_eq!(first.unwrap()?.attempt(), 1);
        assert_eq!(listener.next().await.unwrap()?.value().unwrap(), "value");

        let (leased, lease) = (Instant::now(), Duration::from_secs(30));
        member.next().await.unwrap()?.ack().await?;
        assert!((lease..lease + LAG).contains(&leased.elapsed()));
    }
    kv.close().await
}
