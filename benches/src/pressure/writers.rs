//! New keys at full speed: how much is stored, and how late the events come.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::StreamExt;
use tokio::{task::JoinSet, time::sleep};
use tower_ttl::{Events, Expirations};

use super::{
    runtime,
    subject::{Subject, TTL},
};
use crate::harness::{Comparison, Options};

const STEP: Duration = Duration::from_millis(50);

pub(super) fn run(common: &Options, stores: &[&str], writers: &[usize], length: Duration) {
    let figures = ["writes/s", "most stored", "of the bound", "worst lag, ms", "lost events"];
    let mut table = Comparison::new(&["store", "threads", "writers", "events"], &figures, &[]);
    for store in stores {
        for (threads, on) in [(1, false), (2, false), (1, true), (2, true)] {
            for &count in writers {
                let figures = runtime(threads).block_on(case(common, store, count, on, length));
                table.row(&[store, &threads, &count, &if on { "on" } else { "off" }], figures);
            }
        }
    }
    println!("New keys that live {TTL:?}, for {length:?}. The bound is twice what is live, plus");
    println!(
        "the last second of writes, and the share of it is that of the worst moment.\n\n{table}"
    );
}

/// How many writes began in each `STEP` of a case.
struct Writes {
    began: Instant,
    by_step: Vec<AtomicU64>,
}

impl Writes {
    fn step(&self) -> usize {
        self.began.elapsed().div_duration_f64(STEP) as usize
    }

    /// Counts a write, unless the case is over.
    fn add(&self) -> bool {
        self.by_step.get(self.step()).map(|count| count.fetch_add(1, Relaxed)).is_some()
    }

    fn in_last(&self, span: Duration) -> f64 {
        let steps = self.by_step.iter().take(self.step() + 1).rev();
        let steps = steps.take(span.div_duration_f64(STEP).round() as usize);
        steps.map(|count| count.load(Relaxed) as f64).sum()
    }
}

async fn case(common: &Options, store: &str, count: usize, on: bool, length: Duration) -> Vec<f64> {
    let subject = Subject::new(store, if on { Events::on_startup() } else { Events::off() }).await;
    let heard = Arc::<Heard>::default();
    if on {
        tokio::spawn(listen(subject.kv.expirations().await.unwrap(), Arc::clone(&heard)));
    }
    let by_step = (0..length.div_duration_f64(STEP) as usize).map(|_| AtomicU64::new(0)).collect();
    let (writes, mut tasks) = (Arc::new(Writes { began: Instant::now(), by_step }), JoinSet::new());
    for writer in 0..count {
        let (kv, writes, width) = (subject.kv.clone(), Arc::clone(&writes), common.key_len);
        let value = Bytes::from(vec![7; common.value_size]);
        tasks.spawn(async move {
            for number in (writer..).step_by(count).take_while(|_| writes.add()) {
                kv.set(format!("{number:0width$}"), value.clone()).await.unwrap();
            }
        });
    }
    let (mut most, mut worst_share) = (0_f64, 0_f64);
    while writes.began.elapsed() < length {
        sleep(Duration::from_millis(250)).await;
        let stored = subject.stored().await as f64;
        let bound = 2.0 * writes.in_last(TTL) + writes.in_last(Duration::from_secs(1));
        (most, worst_share) = (most.max(stored), worst_share.max(stored / bound));
    }
    tasks.join_all().await;
    subject.kv.close().await.unwrap();
    let [lag, lost] = [&heard.worst_lag, &heard.lost].map(|figure| figure.load(Relaxed) as f64);
    vec![writes.in_last(length) / length.as_secs_f64(), most, worst_share, lag, lost]
}

#[derive(Default)]
struct Heard {
    /// In milliseconds.
    worst_lag: AtomicU64,
    lost: AtomicU64,
}

async fn listen(mut events: Expirations, heard: Arc<Heard>) {
    while let Some(event) = events.next().await {
        match event {
            Ok(event) => {
                let lag = event.expires_at().elapsed().expect("it is not early");
                heard.worst_lag.fetch_max(lag.as_millis() as u64, Relaxed)
            }
            Err(tower_ttl::Error::EventsLost { count }) => {
                heard.lost.fetch_add(count.unwrap_or(1), Relaxed)
            }
            Err(error) => panic!("the events failed: {error}"),
        };
    }
}
