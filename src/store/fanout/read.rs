//! Reads across the targets, and the repair that may follow one.

use std::{future::ready, sync::Arc};

use ahash::HashSet;
use futures_core::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};

use super::{branches::Branches, stale::Version};
use crate::{
    protocol::{Error, Extensions, Guard, Key, Listing, Op, Request, Response},
    sync::{Progress, detach},
};

/// A read that has been sent to the first target already.
pub(super) struct Asked {
    pub(super) version: Version,
    pub(super) answer: BoxFuture<'static, Result<Response, Error>>,
}

impl Branches {
    /// Gives the first hit among the targets that may serve `key`.
    pub(super) async fn read(
        self: Arc<Self>,
        key: Key,
        request: Request,
        mut first: Option<Asked>,
    ) -> Result<Response, Error> {
        let (mut failure, mut lacking) = (None, Vec::new());
        for branch in &self.all {
            let may_serve = |asked| {
                (branch.index == self.authority().index || self.trusts_followers())
                    && branch.stale.may_serve(&key, asked)
            };
            let (asked, answer) = match (first.take(), branch.stale.version()) {
                (Some(Asked { version, answer }), _) => (version, answer.await),
                (None, version) if may_serve(version) => (version, branch.forward(&request).await),
                (None, _) => continue,
            };
            match answer {
                Ok(Response::Missing) if branch.repair => lacking.push(branch.index),
                Ok(Response::Missing) => {}
                // A write got in between, and the hit may be a value that the authority refuses.
                Ok(_) if !may_serve(asked) => {}
                Ok(hit) => {
                    if matches!(request.op, Op::Get { .. }) && !lacking.is_empty() {
                        let progress = Progress::default();
                        let repair = Arc::clone(&self).repair(
                            key,
                            branch.index,
                            lacking,
                            request.extensions,
                            progress.clone(),
                        );
                        if let Err(error) = detach(progress, repair).await {
                            tracing::debug!(%error, "a repair failed");
                        }
                    }
                    return Ok(hit);
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        failure.map_or(Ok(Response::Missing), Err)
    }

    /// A read that only the authority can answer.
    pub(super) async fn read_authority(
        self: Arc<Self>,
        request: Request,
    ) -> Result<Response, Error> {
        let answer = self.authority().forward(&request).await?;
        if let (Response::Missing, Some(key)) = (&answer, request.op.key()) {
            // Each follower drops an expired copy, which it would serve again if the clock stepped
            // back.
            let extensions = request.extensions.clone().without_expiry();
            let has = || Op::Has { key: key.clone() };
            join_all(self.followers().iter().map(|each| each.send(has(), &extensions))).await;
        }
        Ok(answer)
    }

    /// Reads the value again under the lock, so that it cannot undo a write that came in between.
    /// It gives way to any write in progress.
    async fn repair(
        self: Arc<Self>,
        key: Key,
        source: usize,
        lacking: Vec<usize>,
        extensions: Extensions,
        progress: Progress,
    ) -> Result<(), Error> {
        let keys = &self.locks.keys;
        let (Some(_lock), Ok(_no_clear)) =
            (keys.try_lock(key.hash_code()), self.locks.clearing.try_read())
        else {
            return Ok(());
        };
        let source = &self.all[source];
        let asked = source.stale.version();
        let entry = source.entry_to_copy(&key, &extensions).await?;
        let Some(entry) = entry.filter(|_| source.stale.may_serve(&key, asked)) else {
            return Ok(());
        };
        progress.commit();
        let copies = lacking.iter().map(|&index| {
            self.all[index].store_copy(&key, &entry, Guard::Absent, &extensions, false)
        });
        join_all(copies).await.into_iter().try_for_each(|copied| copied.map(drop))
    }

    /// The keys that any target may serve, each once. Those of all but the last are held in memory.
    pub(super) async fn keys(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        let last = self.authority().forward(&request).await?.into_listing()?;
        let (mut seen, mut earlier) = (HashSet::default(), Vec::new());
        for branch in self.followers().iter().take_while(|_| self.trust.holds()) {
            let asked = branch.stale.version();
            let mut listing = match branch.forward(&request).await? {
                Response::Unsupported => continue,
                answer => answer.into_listing()?,
            };
            while let Some(listed) = listing.try_next().await? {
                if branch.stale.may_serve(&listed.key, asked) && seen.insert(listed.key.clone()) {
                    earlier.push(Ok(listed.key.into()));
                }
            }
        }
        let rest = last.try_filter(move |listed| ready(!seen.contains(&listed.key)));
        Ok(Response::Keys(Listing::new(stream::iter(earlier).chain(rest))))
    }
}
