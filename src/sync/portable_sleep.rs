use std::time::Duration;

use tokio::{task::JoinSet, time::sleep};

/// Sleeps, in a future that may be polled on another runtime later, as a subscription's is.
///
/// tokio's own timer panics once its runtime has shut down. This one then ends early.
pub(crate) async fn portable_sleep(duration: Duration) {
    let mut timer = JoinSet::new();
    timer.spawn(sleep(duration));
    timer.join_next().await;
}
