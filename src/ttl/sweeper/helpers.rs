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
use crate::{
    protocol::{Error, Kind, Listed},
    ttl::engine::Engine,
};

/// On an indexed store, listing, reading and committing overlap, and commits share a sync.
const MIN_TASKS_IF_INDEXED: usize = 4;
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
            helpers.extend((1..tasks_for(pass.engine)).map(|_| help(pass, Arc::clone(&pages))));
        }
        pass.reclaim_page(page).await?;
    }
    while let Some(helped) = helpers.join_next().await {
        let (tally, result) = helped.map_err(Error::store)?;
        pass.add(tally);
        result?;
    }
    Ok(())
}

fn tasks_for(engine: &Engine) -> usize {
    let Ok(runtime) = Handle::try_current() else { return 1 };
    let is_indexed = matches!(engine.capabilities.kind, Kind::Indexed { .. });
    let least = if is_indexed { MIN_TASKS_IF_INDEXED } else { 1 };
    runtime.metrics().num_workers().clamp(least, MAX_TASKS)
}

fn help(
    pass: &Pass<'_>,
    pages: Arc<Pages>,
) -> impl Future<Output = (Tally, Result<(), Error>)> + use<> {
    let (engine, backlog, mode) = (Arc::clone(pass.engine), Arc::clone(pass.backlog), pass.mode);
    async move {
        let mut pass = Pass::new(&engine, &backlog, mode);
        let work = async {
            while let Some(page) = next_page(&pages).await? {
                pass.reclaim_page(page).await?;
            }
            Ok(())
        };
        let result = work.await;
        (pass.into_tally(), result)
    }
}

async fn next_page(pages: &Pages) -> Result<Option<Vec<Listed>>, Error> {
    pages.lock().await.try_next().await
}
