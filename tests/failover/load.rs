//! Writers and subscribers that keep working while a test disturbs the servers.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all};
use parking_lot::Mutex;
use tokio::{task::JoinSet, time::sleep};
use tower_ttl::{Error, Events, Expiry, Kv, store::Redis};

use crate::{
    rig::{HOUR, eventually, fill, kv, names, text},
    support::Server,
};

const BRIEF: Duration = Duration::from_millis(100);

/// What a subscriber has been given.
#[derive(Default)]
struct Heard {
    keys: HashSet<String>,
    gaps: usize,
}

pub(crate) struct Load {
    kv: Kv,
    writers: JoinSet<()>,
    subscribers: JoinSet<()>,
    /// The brief keys whose writes were acknowledged.
    written: Arc<Mutex<Vec<String>>>,
    heard: [Arc<Mutex<Heard>>; 2],
}

impl Load {
    pub(crate) async fn start(store: Redis) -> Self {
        let kv = kv(store, Events::on_startup());
        let (mut writers, mut subscribers) = (JoinSet::new(), JoinSet::new());
        let (written, heard) = (Arc::default(), <[Arc<Mutex<Heard>>; 2]>::default());
        let member = kv.expirations().group("workers").lease(Duration::from_secs(1));
        for (subscribe, heard) in [kv.expirations(), member].into_iter().zip(heard.clone()) {
            let mut events = subscribe.await.unwrap();
            subscribers.spawn(async move {
                loop {
                    match events.next().await.expect("the subscription has ended") {
                        Ok(event) => {
                            heard.lock().keys.insert(text(event.key()));
                            tolerate(event.ack().await);
                        }
                        Err(Error::EventsLost { .. }) => heard.lock().gaps += 1,
                        Err(error) => panic!("a subscriber got: {error}"),
                    }
                }
            });
        }
        fill(&kv, &names("lasting:", 1000), HOUR).await;
        for writer in 0..4 {
            writers.spawn(write(kv.clone(), writer, Arc::clone(&written)));
        }
        let load = Self { kv, writers, subscribers, written, heard };
        load.carries_on().await;
        load
    }

    async fn carries_on(&self) {
        let goal = self.written.lock().len() + 100;
        eventually("the writers get on", async || self.written.lock().len() >= goal).await;
    }

    /// Checks that service is back, and ends the load. Gives how many gaps were reported, and the
    /// acknowledged keys that made no event for a subscriber that was told of none.
    pub(crate) async fn expect_recovery(mut self, primaries: &[&Server]) -> (usize, Vec<String>) {
        let probes = names("probe:", 300);
        eventually("every bucket takes writes", async || {
            let sets = probes.iter().map(async |key| self.kv.set(key.as_str(), "").await);
            join_all(sets).await.iter().all(Result::is_ok)
        })
        .await;
        self.carries_on().await;
        self.writers.abort_all();
        while let Some(ended) = self.writers.join_next().await {
            assert!(ended.unwrap_err().is_cancelled(), "a writer failed");
        }

        // These end last, and each log is in order, so all other events come before theirs.
        fill(&self.kv, &probes, 2 * BRIEF).await;
        eventually("the subscribers hear of new expiries", async || {
            self.heard.iter().all(|heard| probes.iter().all(|key| heard.lock().keys.contains(key)))
        })
        .await;
        // An event whose lease lost its reply comes again, perhaps after the probes.
        eventually("the group has had every event", async || {
            self.kv.groups().await.is_ok_and(|groups| groups[0].backlog == 0)
        })
        .await;
        assert!(self.subscribers.try_join_next().is_none(), "a subscriber failed");
        self.subscribers.shutdown().await;

        for key in names("lasting:", 1000) {
            assert_eq!(self.kv.require(key.as_str()).await.unwrap(), key);
        }
        primaries.iter().for_each(|primary| expect_deadlines(primary));
        let unheard = |key: &&String| {
            let mut heard = self.heard.iter().map(|heard| heard.lock());
            heard.any(|heard| heard.gaps == 0 && !heard.keys.contains(*key))
        };
        let gaps = self.heard.iter().map(|heard| heard.lock().gaps).sum();
        (gaps, self.written.lock().iter().filter(unheard).cloned().collect())
    }

    /// The brief keys that have been acknowledged so far.
    pub(crate) fn written(&self) -> HashSet<String> {
        self.written.lock().iter().cloned().collect()
    }
}

fn expect_deadlines(primary: &Server) {
    let keys =
        ["ttl:*", "ttl#ttl:*shadow:*"].map(|glob| primary.query::<Vec<String>>(("KEYS", glob)));
    let (keys, mut pipe) = (keys.concat(), redis::pipe());
    keys.iter().for_each(|key| _ = pipe.pttl(key));
    let left: Vec<i64> = pipe.query(&mut primary.raw()).unwrap();
    assert!(!left.is_empty() && !left.contains(&-1), "a key has no deadline");
}

/// Whether it worked. An outage may show as one of two errors, and no other.
fn tolerate<T>(result: Result<T, Error>) -> bool {
    match result {
        Ok(_) => true,
        Err(Error::Unavailable(_) | Error::OutcomeUnknown(_)) => false,
        Err(error) => panic!("an outage showed as: {error}"),
    }
}

async fn write(kv: Kv, writer: usize, written: Arc<Mutex<Vec<String>>>) {
    for round in 0..u64::MAX {
        let [brief, idle, copy] =
            ["brief", "idle", "copy"].map(|kind| format!("{kind}:{writer}:{round}"));
        if tolerate(kv.set(brief.as_str(), "value").ttl(BRIEF).await) {
            written.lock().push(brief);
        }
        tolerate(kv.set(idle, "value").ttl(Expiry::Idle { idle: HOUR, max: None }).await);
        tolerate(kv.copy(format!("lasting:{}", round % 1000), copy).await);
        sleep(Duration::from_millis(10)).await;
    }
}
