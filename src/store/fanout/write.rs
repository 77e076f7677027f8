//! Writes: lock the keys, ask the authority, and bring the followers into line for each key.
//!
//! A plain set or delete is the one special case. It depends on nothing that is stored, so it goes
//! to all targets at once.

use std::sync::Arc;

use futures_util::future::{join, join_all};

use super::{
    branch::{Branch, Committed},
    branches::Branches,
    plan::{Decision, Follow, KeyPlan, plan},
    stale::PendingWrite,
};
use crate::{
    protocol::{
        Error, Expiry, Extensions, Guard, Hello, Key, Op, Request, Response, Terms, handshake,
    },
    sync::Progress,
};

impl Branches {
    pub(super) async fn write(
        self: Arc<Self>,
        request: Request,
        progress: Progress,
    ) -> Result<Response, Error> {
        request.check_limits()?;
        let keys = plan(&request)?;
        let is_plain = self.is_plain(&request).await?;
        let hashes = keys.iter().map(|each| each.key.hash_code()).collect();
        let _locks = self.locks.keys.lock_all(hashes).await?;
        progress.commit();
        let is_reported = self.trust.rests_on_reports();
        for each in keys.iter().filter(|_| is_reported) {
            if let copy @ Follow::Copy { .. } = each.after(Decision::Done) {
                self.expect_report(each.key, copy);
            }
        }
        match &keys[..] {
            [only] if is_plain => self.write_to_all(only.key, &request).await,
            keys => self.write_through_authority(keys, &request, is_reported).await,
        }
    }

    /// Gives the authority's answer, whatever becomes of the followers.
    async fn write_through_authority(
        &self,
        keys: &[KeyPlan<'_>],
        request: &Request,
        is_reported: bool,
    ) -> Result<Response, Error> {
        let pending: Vec<_> = keys.iter().map(|each| self.begin_write(each.key)).collect();
        let answer = self.authority().forward(request).await;
        let decision = Decision::of(&answer, keys.len());
        let follows = keys.iter().zip(pending).map(|(each, pending)| {
            let follow = match each.after(decision) {
                // The report of this write would drop the copy again.
                Follow::Copy { .. } if is_reported => &Follow::Drop,
                follow => follow,
            };
            self.follow(each.key, follow, pending, &request.extensions)
        });
        join_all(follows).await;
        answer
    }

    /// Brings every follower into line for `key`.
    pub(super) async fn follow(
        &self,
        key: &Key,
        follow: &Follow,
        pending: Vec<PendingWrite<'_>>,
        extensions: &Extensions,
    ) {
        let (_no_clear, entry) = match follow {
            Follow::Copy { .. } if !pending.is_empty() => {
                let no_clear = self.locks.clearing.read().await;
                let entry = self.authority().entry_to_copy(key, extensions).await;
                (Some(no_clear), entry.ok().flatten())
            }
            _ => (None, None),
        };
        let entry = entry.as_ref();
        let follows = self.followers().iter().zip(pending).map(|(follower, pending)| async move {
            match (follow, entry) {
                (Follow::Nothing, _) => pending.unchanged(),
                (Follow::DropIf(guard), _) => {
                    if follower.drop_copy(key, guard.clone(), extensions).await.is_ok() {
                        pending.unchanged();
                    }
                }
                (&Follow::Copy { own_default }, Some(entry)) => {
                    let copy =
                        follower.store_copy(key, entry, Guard::Always, extensions, own_default);
                    follower.finish_write(key, pending, copy.await.is_ok(), extensions).await;
                }
                (Follow::Copy { .. }, None) | (Follow::Drop, _) => {
                    match follower.drop_copy(key, Guard::Always, extensions).await {
                        Ok(_) => pending.in_line(),
                        Err(error) => follower.log_stale(&error),
                    }
                }
            }
        });
        join_all(follows).await;
    }

    async fn write_to_all(&self, key: &Key, request: &Request) -> Result<Response, Error> {
        let pending = self.begin_write(key);
        let writes = join_all(self.followers().iter().map(|follower| follower.commit(request)));
        let (mut results, authority) = join(writes, self.authority().commit(request)).await;
        let each = self.followers().iter().zip(pending).zip(&results);
        join_all(each.map(|((follower, pending), result)| {
            let in_line = result.is_ok() && authority.is_ok();
            follower.finish_write(key, pending, in_line, &request.extensions)
        }))
        .await;
        results.push(authority);
        self.report(results)
    }

    /// Clears the authority first, so that no follower is left with what the authority has lost.
    pub(super) async fn clear(
        self: Arc<Self>,
        prefix: Key,
        request: Request,
        progress: Progress,
    ) -> Result<Response, Error> {
        request.check_limits()?;
        let _clearing = self.locks.clearing.write().await;
        progress.commit();
        let stale: Vec<_> =
            self.followers().iter().map(|follower| follower.stale.add_prefix(&prefix)).collect();
        let authority = self.authority().commit(&request).await;
        let (request, untouched) = (&request, matches!(authority, Err(Error::Unsupported { .. })));
        let clears = self.followers().iter().zip(stale).map(|(follower, stale)| async move {
            let cleared = if untouched { Ok(false) } else { follower.commit(request).await };
            cleared.inspect(|_| follower.stale.remove_prefix(&stale))
        });
        let mut results = join_all(clears).await;
        results.push(authority);
        self.report(results)
    }

    /// One for each follower, in their order.
    pub(super) fn begin_write<'a>(&'a self, key: &'a Key) -> Vec<PendingWrite<'a>> {
        self.followers().iter().map(|follower| follower.stale.begin_write(key)).collect()
    }

    /// Whether every target can run the write by itself. `Keep` depends on the stored value, and an
    /// idle value, tags and reserved keys stay in the authority.
    async fn is_plain(&self, request: &Request) -> Result<bool, Error> {
        let Op::Set { key, guard: Guard::Always, .. } = &request.op else {
            return Ok(matches!(request.op, Op::Delete { guard: Guard::Always, .. }));
        };
        let has_labels = request.extensions.labels().is_some() || request.extensions.keeps_labels();
        if has_labels || key.is_reserved() {
            return Ok(false);
        }
        let default = || async {
            let authority = self.authority().service.get_ref().clone();
            handshake(authority, Hello::default()).await.map(|store| store.default_expiry)
        };
        let default = self.authority_default.get_or_try_init(default).await.ok().copied().flatten();
        let staged =
            request.extensions.choose_expiry(default.unwrap_or(Expiry::Never), Terms::NEVER)?;
        Ok(staged.kept.is_none() && staged.fresh.idle == Terms::UNBOUNDED)
    }
}

impl Branch {
    async fn commit(&self, request: &Request) -> Committed {
        self.forward(request).await?.into_committed()
    }

    /// A follower that is not in line gets a stale key, and a first try at dropping its copy.
    async fn finish_write(
        &self,
        key: &Key,
        pending: PendingWrite<'_>,
        in_line: bool,
        extensions: &Extensions,
    ) {
        if in_line {
            return pending.in_line();
        }
        drop(pending);
        if let Err(error) = self.drop_stale_copy(key, extensions).await {
            self.log_stale(&error);
        }
    }
}
