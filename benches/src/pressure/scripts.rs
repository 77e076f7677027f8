//! The longest that one of our scripts holds Redis, while values of 4 MB are changed and expire together.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures_util::StreamExt;
use tower_ttl::{Events, Expiry, Kv};

use super::{
    runtime,
    subject::{Place, Subject},
};
use crate::harness::Comparison;

const VALUE_LEN: usize = 4_000_000;
const HOUR: Duration = Duration::from_secs(3600);

/// An entry of the slow log: its id, its time, its microseconds, its command, and its client twice.
type Slow = (u64, u64, u64, Vec<Vec<u8>>, String, String);

pub(super) fn run() {
    let mut table = Comparison::new(&["values"], &["events", "longest script, ms"], &[]);
    for count in [20, 200] {
        let runtime = runtime(2);
        let subject = runtime.block_on(Subject::new("Redis", Events::on_startup()));
        let Place::Redis(server) = &subject.place else { unreachable!("it was made on Redis") };
        server.run(("CONFIG", "SET", "slowlog-log-slower-than", 500, "slowlog-max-len", 1_000_000));
        let events = runtime.block_on(case(&subject.kv, count));
        let log: Vec<Slow> = server.query(("SLOWLOG", "GET", -1));
        let scripts = log.iter().filter(|entry| entry.3[0].starts_with(b"EVAL"));
        let longest =
            scripts.map(|entry| entry.2).max().expect("no script took half a millisecond");
        table.row(&[&count], vec![events as f64, longest as f64 / 1000.0]);
    }
    println!("Values of {VALUE_LEN} bytes on Redis, which expire together\n\n{table}");
}

/// Gives how many events a group got, with their values.
async fn case(kv: &Kv, count: usize) -> usize {
    let mut member = kv.expirations().group("workers").await.unwrap();
    let value = Bytes::from(vec![7; VALUE_LEN]);
    let keys = Vec::from_iter((0..count).map(|key| key.to_string()));
    for key in &keys {
        kv.set("new", value.clone()).ttl(HOUR).tag("all").await.unwrap();
        kv.copy("new", "copy").await.unwrap();
        kv.rename("copy", key).await.unwrap();
        assert!(kv.take("new").await.unwrap().is_some());
    }
    assert_eq!(kv.keys("").await.unwrap().count().await, count);
    assert_eq!(kv.tagged("all").await.unwrap().count().await, count);
    let deadline = Expiry::At(SystemTime::now() + Duration::from_secs(3));
    for key in &keys {
        assert!(kv.expire(key, deadline).await.unwrap());
    }
    let (mut got, mut lost) = (0, 0);
    while got + lost < count {
        match member.next().await.expect("the stream is open") {
            Ok(event) => {
                assert!(event.value() == Some(&value));
                event.ack().await.unwrap();
                got += 1;
            }
            Err(tower_ttl::Error::EventsLost { count }) => lost += count.unwrap_or(1) as usize,
            Err(error) => panic!("the events failed: {error}"),
        }
    }
    got
}
