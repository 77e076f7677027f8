//! Waiting, in real time, for what a service does in the background.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Checked, events::PATIENCE};
use crate::Error;

/// Checks `holds` until it is true.
pub(super) async fn eventually(
    what: &str,
    mut holds: impl AsyncFnMut() -> Result<bool, Error>,
) -> Checked {
    let began = Instant::now();
    while !holds().await? {
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}
