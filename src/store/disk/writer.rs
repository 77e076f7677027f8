//! The one thread that changes the folder. Whatever is queued when it looks shares a commit.

use std::{
    fs::File,
    iter,
    sync::{Arc, mpsc},
    thread,
};

use tokio::sync::{oneshot, watch};

use super::{
    commit::commit,
    database::Database,
    failure::io_error,
    reserve::Reserve,
    streams::{Leftovers, remove_unused},
    transaction::Change,
};
use crate::protocol::Error;

const MAX_BATCH_WRITES: usize = 4096;
const MAX_BATCH_BYTES: u64 = 32 << 20;

enum Job {
    Write(Change, oneshot::Sender<Result<bool, Error>>),
    /// Closes a file, which can take a while, and removes it if it is an upload that no entry uses.
    Release {
        file: File,
        upload: Option<u128>,
    },
    Close,
}

#[derive(Clone)]
pub(super) struct Writer {
    jobs: mpsc::Sender<Job>,
    closed: watch::Receiver<Option<Result<(), Error>>>,
}

impl Writer {
    pub(super) fn start(database: Arc<Database>) -> Result<Self, Error> {
        let reserve = Reserve::new(database.folder.open_reserve()?);
        let (jobs, queue) = mpsc::channel();
        let (report, closed) = watch::channel(None);
        let work = move || {
            serve(&database, reserve, queue);
            report.send_replace(Some(database.close()));
        };
        thread::Builder::new().name("tower-ttl-disk".into()).spawn(work).map_err(io_error)?;
        Ok(Self { jobs, closed })
    }

    /// Queues `change` at once. It is applied whether or not the future is awaited.
    pub(super) fn apply(
        &self,
        change: Change,
    ) -> impl Future<Output = Result<bool, Error>> + use<> {
        let (reply, answer) = oneshot::channel();
        let _ = self.jobs.send(Job::Write(change, reply));
        async { answer.await.unwrap_or(Err(Error::Closed)) }
    }

    pub(super) fn release(&self, file: File, upload: Option<u128>) {
        let _ = self.jobs.send(Job::Release { file, upload });
    }

    /// Ends once all earlier writes are done and the folder can be opened again.
    pub(super) fn close(&self) -> impl Future<Output = Result<(), Error>> + use<> {
        let _ = self.jobs.send(Job::Close);
        let mut closed = self.closed.clone();
        async move {
            closed.wait_for(Option::is_some).await.map_err(Error::store)?.clone().unwrap_or(Ok(()))
        }
    }
}

fn serve(database: &Database, mut reserve: Reserve, queue: mpsc::Receiver<Job>) {
    let mut leftovers = Leftovers::new(database);
    loop {
        let idle = !leftovers.remove_some();
        let first = idle.then(|| queue.recv().unwrap_or(Job::Close));
        let (mut suspects, mut replies) = (Vec::new(), Vec::new());
        let (mut batch, mut bytes, mut closing) = (Vec::new(), 0, false);
        for job in
            first.into_iter().chain(iter::from_fn(|| queue.try_recv().ok())).take(MAX_BATCH_WRITES)
        {
            match job {
                Job::Write(change, reply) => {
                    bytes += change.size();
                    batch.push(change);
                    replies.push(reply);
                }
                Job::Release { file, upload } => {
                    drop(file);
                    suspects.extend(upload);
                }
                Job::Close => closing = true,
            }
            if closing || bytes >= MAX_BATCH_BYTES {
                break;
            }
        }
        let results = commit(database, &mut reserve, &batch, &mut suspects);
        remove_unused(database, &suspects);
        for (reply, result) in replies.into_iter().zip(results) {
            let _ = reply.send(result);
        }
        if closing {
            return;
        }
    }
}
