//! Several instances want to run a job, and one at a time does. Here they are tasks on one `Memory`.
//! Between machines, use a store that they share, such as `Redis`.

use std::{sync::Mutex, time::Duration};

use futures_util::future::try_join_all;
use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{Error, Expiry, Kv, TtlLayer, store::Memory};

/// If the instance that runs the job dies, another can take over after this long.
pub const LEASE: Duration = Duration::from_secs(30);

/// Runs `job` with its fence, unless another instance is running it. Gives `None` then, and also if
/// the job had to be stopped because the lease was lost.
pub async fn run_alone<T>(kv: &Kv, job: impl AsyncFnOnce(u64) -> T) -> Result<Option<T>, Error> {
    let Some(lease) = kv.lease("job:report", LEASE).await? else { return Ok(None) };
    // Dropping the lease releases it, also if the job panics or this call is dropped.
    Ok(tokio::select! {
        biased;
        () = lease.lost() => None,
        result = job(lease.fence()) => Some(result),
    })
}

/// Stands for what the job writes to. In SQL: `UPDATE … SET fence = $1 WHERE fence <= $1`.
#[derive(Debug, Default)]
pub struct Report(Mutex<(u64, String)>);

impl Report {
    /// Refuses an instance that was paused in the middle of the job, and woke up after its successor.
    pub fn save(&self, fence: u64, text: &str) -> bool {
        let mut saved = self.0.lock().expect("no holder panics");
        let is_current = fence >= saved.0;
        if is_current {
            *saved = (fence, text.into());
        }
        is_current
    }
}

async fn instance(kv: &Kv, report: &Report, name: &str) -> Result<(), Error> {
    let job = async |fence| {
        sleep(Duration::from_millis(100)).await;
        report.save(fence, name)
    };
    println!("{name} has saved the report: {}", run_alone(kv, job).await? == Some(true));
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Error> {
    let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    let report = Report::default();
    try_join_all(["a", "b", "c"].map(|name| instance(&kv, &report, name))).await.map(drop)
}
