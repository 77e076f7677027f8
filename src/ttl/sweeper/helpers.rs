//! Shares the pages of a sweep among several tasks, once the sweep is behind.
//!
//! Writers use every thread of the runtime, and keep a store busy with many calls at once. One task
//! that reclaims page after page cannot match that.

use std::sync::Arc;

use futures_util::{
    Stream, StreamExt, TryStreamExt,
    lock::Mutex,
    stream::{BoxStream, Fuse},
};
use tokio::{runtime::Handle, task::JoinSet};

use super::pass::{Pass, Tally};
use crate::protocol::{Capabilities, Error, Kind, Listed};

/// On an indexed store, listing, reading and committing overlap, and commits share a sync.
const TASKS_IF_INDEXED: usize = 4;
/// Only one task lists at a time, so more would wait for it.
const MAX_TASKS: usize = 16;

/// The mutex is not fair, so a helper that waits for its turn on the runtime holds up nobody.
type Pages = Mutex<Fuse<BoxStream<'static, Result<Vec<Listed>, Error>>>>;

/// Reclaims all of `pages`. The helpers end with this future.
pub(super) async fn reclaim_pages(
    pass: &mut Pass<'_>,
    pages: impl Stream<Item = Result<Vec<Listed>, Error>> + Send + 'static,
) -> Result<(), Error> {
    let (pages, mut helpers) = (Arc::new(Mutex::new(pages.boxed().fuse())), JoinSet::new());
    while let Some(page) = next_page(&pages).await? {
        if pass.found(page.len()) && helpers.is_empty() {
            for _ in 1..tasks_for(&pass.engine.capabilities) {
                helpers.spawn(help(pass, Arc::clone(&pages)));
            }
        }
        pass.reclaim_page(page).await?;
    }
    while let Some(helped) = helpers.join_next().await {
        pass.add(helped.map_err(Error::store)?);
    }
    Ok(())
}

fn tasks_for(store: &Capabilities) -> usize {
    let Ok(runtime) = Handle::try_current() else { return 1 };
    match store.kind {
        _ if store.hints.in_memory => runtime.metrics().num_workers().min(MAX_TASKS),
        Kind::Indexed { .. } => TASKS_IF_INDEXED,
        // One task has many calls in flight, and more of them would only wait in the store's queue.
        Kind::Plain | Kind::Native(_) => 1,
    }
}

fn help(pass: &Pass<'_>, pages: Arc<Pages>) -> impl Future<Output = Tally> + use<> {
    let (engine, backlog, mode) = (Arc::clone(pass.engine), Arc::clone(pass.backlog), pass.mode);
    let turn = pass.turn.clone();
    async move {
        let mut pass = Pass::new(&engine, &backlog, mode);
        pass.turn = turn;
        let work = async {
            while let Some(page) = next_page(&pages).await? {
                pass.reclaim_page(page).await?;
            }
            Ok(())
        };
        let result = work.await;
        pass.into_tally(result)
    }
}

async fn next_page(pages: &Pages) -> Result<Option<Vec<Listed>>, Error> {
    pages.lock().await.try_next().await
}
