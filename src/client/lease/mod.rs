//! A key that one holder has at a time. It is built on the other calls of [`Kv`] alone.

mod fence;
mod holder;

use std::{fmt, time::Duration};

use tokio::{
    runtime::Handle,
    sync::{oneshot, watch},
    task::JoinHandle,
    time::{Instant, timeout_at},
};

use self::holder::Holder;
use super::Kv;
use crate::protocol::{Error, Key};

/// A shorter lease would be over before a timer could renew it.
const SHORTEST: Duration = Duration::from_millis(10);

impl Kv {
    /// Takes the lease on `key`, or gives `None` if another holder has it.
    ///
    /// The lease renews itself three times in each `length`, until it is released or dropped. If the
    /// holder dies, the next holder can begin after `length`.
    ///
    /// Stop the work when [`Lease::lost`] resolves. Also pass [`Lease::fence`] to the resource that the
    /// work writes to. A process can pause between any two steps, so only the fence keeps it from
    /// overwriting the next holder's work.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tower::Layer;
    /// # use tower_ttl::{Expiry, Kv, TtlLayer, store::Memory};
    /// # async fn send_report(_fence: u64) {}
    /// # #[tokio::main] async fn main() -> Result<(), tower_ttl::Error> {
    /// # let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(Memory::new()));
    /// if let Some(lease) = kv.lease("job:report", Duration::from_secs(30)).await? {
    ///     tokio::select! {
    ///         biased;
    ///         () = lease.lost() => eprintln!("another instance may take over"),
    ///         () = send_report(lease.fence()) => {}
    ///     }
    ///     lease.release().await?;
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// - [`Error::InvalidCall`] for a `length` under 10 ms.
    /// - [`Error::Timeout`] if the store was so slow that the lease ran out before the call returned.
    /// - The [common errors](crate::Kv#common-errors).
    pub async fn lease(
        &self,
        key: impl AsRef<[u8]>,
        length: Duration,
    ) -> Result<Option<Lease>, Error> {
        if length < SHORTEST {
            return Err(Error::invalid_call("a lease needs a length of at least 10 ms"));
        }
        let holder = Holder::new(self.clone(), Key::new(key), length);
        let ((grant, granted), (stop, stopped)) = (oneshot::channel(), oneshot::channel());
        // The task also acquires the lease, so that it can release the lease if this call is
        // dropped midway.
        let task = Handle::try_current().map_err(Error::store)?.spawn(holder.run(grant, stopped));
        let granted = granted.await.map_err(|_| Error::store("its runtime shut down"))??;
        Ok(granted.map(|(fence, safe_until)| Lease { fence, safe_until, stop, task }))
    }
}

/// A lease that is held. See [`Kv::lease`]. Dropping it releases it in the background.
#[must_use = "the lease is released when this is dropped"]
pub struct Lease {
    fence: u64,
    /// No other holder can begin before this. Once it has passed, it never moves again.
    safe_until: watch::Receiver<Instant>,
    /// Dropping it makes the task release the lease.
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<bool, Error>>,
}

impl Lease {
    /// A number that is greater for each later holder of the key, after restarts too. A resource that
    /// refuses a lower fence than it has seen is safe from a holder that paused and woke up late.
    pub fn fence(&self) -> u64 {
        self.fence
    }

    /// Whether [`lost`](Self::lost) has resolved.
    pub fn is_lost(&self) -> bool {
        // The channel closes if the runtime of the task that renews the lease shuts down.
        self.safe_until.has_changed().is_err() || *self.safe_until.borrow() <= Instant::now()
    }

    /// Resolves before another holder can begin: once nine tenths of the length have passed since the
    /// last successful renewal was sent. It also resolves when a renewal finds that the key was
    /// deleted or overwritten. A lease that is lost stays lost.
    pub async fn lost(&self) {
        let mut safe_until = self.safe_until.clone();
        while !self.is_lost() {
            let until = *safe_until.borrow_and_update();
            let _ = timeout_at(until, safe_until.changed()).await;
        }
    }

    /// Gives the lease up, so that another holder can take it at once. The result says whether this
    /// holder still had the lease.
    ///
    /// # Errors
    ///
    /// The [common errors](crate::Kv#common-errors). The lease then ends after its length.
    pub async fn release(self) -> Result<bool, Error> {
        drop(self.stop);
        self.task.await.map_err(Error::store)?
    }
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("fence", &self.fence).finish_non_exhaustive()
    }
}
