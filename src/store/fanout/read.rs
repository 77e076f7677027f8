//! Reads across the targets, and the repair that may follow one.

use std::{future::ready, sync::Arc};

use ahash::HashSet;
use futures_util::{StreamExt, TryStreamExt, future::join_all, stream};

use super::branches::{Branch, Branches};
use crate::{
    protocol::{
        Error, Expiry, Extensions, Guard, Key, Listing, Op, Remaining, Request, Response, Staged,
        Terms, Value,
    },
    sync::{Progress, detach},
};

impl Branches {
    pub(super) async fn read(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        let (mut failure, mut lacking) = (None, Vec::new());
        for (index, branch) in self.all.iter().enumerate() {
            match branch.repeat(&request).await {
                Ok(Response::Missing) if branch.repair => lacking.push(index),
                Ok(Response::Missing) => {}
                Ok(hit) => {
                    if let (Op::Get { key }, false) = (request.op, lacking.is_empty()) {
                        let progress = Progress::default();
                        let repair = Arc::clone(&self).repair(
                            key,
                            index,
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

    /// A read that only the last target can answer.
    pub(super) async fn ask_authority(
        self: Arc<Self>,
        request: Request,
    ) -> Result<Response, Error> {
        let answer = self.authority().repeat(&request).await?;
        if let (Response::Missing, Some(key)) = (&answer, request.op.key()) {
            // Each drops an expired copy, which it would serve again if the clock stepped back.
            self.tell_followers(|| Op::Has { key: key.clone() }, &request.extensions).await;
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
        let keys = &self.order.keys;
        let (Some(_lock), Ok(_no_clear)) =
            (keys.try_lock(keys.hash(&key)), self.order.clearing.try_read())
        else {
            return Ok(());
        };
        let Some(entry) = self.all[source].shareable(&key, &extensions).await? else {
            return Ok(());
        };
        progress.commit();
        let copies = lacking
            .iter()
            .map(|&index| self.all[index].adopt(&key, &entry, Guard::Absent, &extensions, false));
        join_all(copies).await.into_iter().try_for_each(|copied| copied.map(drop))
    }

    /// The keys of every target, each once. Those of all but the last are held in memory.
    pub(super) async fn keys(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        let last = self.authority().repeat(&request).await?.into_listing()?;
        let (mut seen, mut earlier) = (HashSet::default(), Vec::new());
        for branch in self.followers() {
            let mut listing = match branch.repeat(&request).await? {
                Response::Unsupported => continue,
                answer => answer.into_listing()?,
            };
            while let Some(listed) = listing.try_next().await? {
                if seen.insert(listed.key.clone()) {
                    earlier.push(Ok(listed.key.into()));
                }
            }
        }
        let rest = last.try_filter(move |listed| ready(!seen.contains(&listed.key)));
        Ok(Response::Keys(Listing::new(stream::iter(earlier).chain(rest))))
    }
}

impl Branch {
    /// The live value, unless it is idle: reads of a copy would not renew the original.
    pub(super) async fn shareable(
        &self,
        key: &Key,
        extensions: &Extensions,
    ) -> Result<Option<(Value, Remaining)>, Error> {
        let load = Op::Load { key: key.clone(), renew: false };
        let entry = self.send(load, &extensions.clone().without_expiry()).await?.into_entry()?;
        Ok(entry.filter(|(_, remaining)| !remaining.lifespan().is_idle()))
    }

    /// Stores another target's value, with that target's deadline. With `own_default`, this
    /// target's default may shorten it.
    pub(super) async fn adopt(
        &self,
        key: &Key,
        (value, remaining): &(Value, Remaining),
        guard: Guard,
        extensions: &Extensions,
        own_default: bool,
    ) -> Result<bool, Error> {
        let mut extensions = extensions.clone().without_expiry();
        let mut value = value.clone();
        if value.is_stream() {
            let upload = Op::Upload { key: key.clone(), body: value.into_stream() };
            value = self.send(upload, &extensions).await?.into_required()?;
        }
        // The targets may be on different clocks, so both the deadline and the time left bind.
        let deadline = remaining.expires_at().map_or(Expiry::Never, Expiry::At);
        let left = remaining.left().map_or(Terms::NEVER, Terms::after);
        extensions.stage(Staged::new(None, deadline, left));
        if !own_default {
            extensions.set_expiry(deadline);
        }
        self.send(Op::Set { key: key.clone(), value, guard }, &extensions).await?.into_committed()
    }
}
