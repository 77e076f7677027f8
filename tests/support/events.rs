//! Reading a stream of events in a test.

#![allow(dead_code, reason = "each program that includes this uses a part of it")]

use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::timeout;
use tower_ttl::{Error, Expirations, Expired};

/// `None` at the end of the stream.
pub(crate) async fn poll<T>(events: &mut Expirations<T>) -> Option<Result<T, Error>> {
    timeout(Duration::from_secs(30), events.next()).await.expect("something is due")
}

pub(crate) async fn next<T>(events: &mut Expirations<T>) -> Result<T, Error> {
    poll(events).await.expect("the stream is open")
}

/// `key=value`, or the key alone.
pub(crate) fn pair(event: &Expired) -> String {
    let value = event.value().map(|value| format!("={}", String::from_utf8_lossy(value)));
    format!("{}{}", event.key(), value.unwrap_or_default())
}

/// Expects these next, in order, and acknowledges them. A loss reads `lost 3`, or `lost some`.
pub(crate) async fn expect(events: &mut Expirations, expected: &[&str]) {
    for (index, &wanted) in expected.iter().enumerate() {
        let got = match next(events).await {
            Ok(event) => event.ack().await.map(|()| pair(&event)).unwrap(),
            Err(Error::EventsLost { count: Some(count) }) => format!("lost {count}"),
            Err(Error::EventsLost { count: None }) => "lost some".into(),
            Err(error) => panic!("the stream failed: {error}"),
        };
        assert_eq!(got, wanted, "at {index} of {expected:?}");
    }
}
