//! Waiting, in real time, for what another task or process does.

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// Checks `holds` until it is true. The bound is generous, as only a failing test reaches it.
pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            sleep(Duration::from_millis(10)).await;
        }
    };
    assert!(timeout(Duration::from_secs(30), wait).await.is_ok(), "waited in vain until {what}");
}
