//! What a service, its streams and its background task share.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use object_store::ObjectStore;
use parking_lot::Mutex;

use super::{
    ledger::{Flag, Ledger},
    pointer::Name,
};
use crate::protocol::{Error, Guard, SharedClock, Timestamp};

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) objects: Arc<dyn ObjectStore>,
    pub(super) grace: Duration,
    pub(super) object_size: u64,
}

pub(super) struct Bucket {
    pub(super) settings: Settings,
    pub(super) ledger: Ledger,
    pub(super) clock: SharedClock,
}

impl Bucket {
    /// Keeps a stream's objects for the grace from now.
    pub(super) async fn hold(&self, name: Name) -> Result<(), Error> {
        self.ledger.raise(Flag::Hold(name), self.settings.grace, Guard::Always).await.map(drop)
    }

    /// Deletes some objects of a stream. One that is not there is no error.
    pub(super) async fn delete(&self, name: Name, indexes: Vec<u64>) -> Result<(), Error> {
        let paths = stream::iter(indexes).map(move |index| Ok(name.object(index)));
        let mut deletes = self.settings.objects.delete_stream(paths.boxed());
        while let Some(deleted) = deletes.next().await {
            match deleted {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(Error::store(error)),
            }
        }
        Ok(())
    }
}

/// When a transfer last made sure of its objects.
pub(super) struct Renewal(Mutex<Timestamp>);

impl Renewal {
    pub(super) fn new(bucket: &Bucket) -> Self {
        Self(Mutex::new(bucket.clock.now()))
    }

    /// True once for each quarter of the grace.
    pub(super) fn is_due(&self, bucket: &Bucket) -> bool {
        let (now, mut last) = (bucket.clock.now(), self.0.lock());
        let elapsed = Duration::from_millis(now.as_millis().abs_diff(last.as_millis()));
        let is_due = elapsed >= bucket.settings.grace / 4;
        if is_due {
            *last = now;
        }
        is_due
    }
}
