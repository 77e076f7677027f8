//! Writes across the targets.

use std::sync::Arc;

use futures_util::future::join_all;

use super::{
    branches::{Branch, Branches},
    greet, upload,
};
use crate::{
    protocol::{
        Error, Expiry, Extensions, Guard, Key, Op, Outcome, Outcomes, Request, Response, Staged,
        TargetOutcome, Terms,
    },
    sync::Progress,
};

type Committed = Result<bool, Error>;

impl Branches {
    pub(super) async fn write(
        self: Arc<Self>,
        request: Request,
        progress: Progress,
    ) -> Result<Response, Error> {
        request.op.check_limits()?;
        let keys = &self.order.keys;
        let Some(key) = request.op.key() else {
            let _clearing = self.order.clearing.write().await;
            progress.commit();
            return self.report(self.on_all(&request).await);
        };
        let to = match &request.op {
            Op::Copy { to, .. } | Op::Move { to, .. } => to,
            _ => key,
        };
        let needs_authority = self.needs_authority(&request).await?;
        let _locks = keys.lock_both(keys.hash(key), keys.hash(to)).await?;
        progress.commit();
        if needs_authority {
            return self.decide(key, &request).await;
        }
        let mut results = self.on_all(&request).await;
        if key != to && results.iter().any(|result| matches!(result, Ok(true))) {
            // A target that lacks the source must not go on serving its old destination.
            let lacking =
                self.all.iter().zip(&mut results).filter(|(_, result)| matches!(result, Ok(false)));
            let extensions = &request.extensions;
            join_all(lacking.map(|(branch, result)| async move {
                *result = branch.discard(to, extensions).await.map(|_| false);
            }))
            .await;
        }
        self.report(results)
    }

    /// Whether what the write does depends on the stored value, or stays in the authority.
    async fn needs_authority(&self, request: &Request) -> Result<bool, Error> {
        match &request.op {
            Op::Set { guard: Guard::Always, .. } => {}
            Op::Delete { guard: Guard::Always, .. } | Op::Copy { .. } | Op::Move { .. } => {
                return Ok(false);
            }
            _ => return Ok(true),
        }
        let default = || async {
            greet(self.authority().service.get_ref().clone())
                .await
                .map(|store| store.default_expiry)
        };
        let default = self.authority_default.get_or_try_init(default).await.ok().copied().flatten();
        let own = Staged::new(
            request.extensions.expiry()?,
            default.unwrap_or(Expiry::Never),
            Terms::NEVER,
        );
        let staged = request.extensions.staged().map_or(own, |above| above.min(own));
        Ok(staged.kept.is_some() || staged.fresh.idle != Terms::UNBOUNDED)
    }

    /// Asks the authority first, and then brings the others into line with it.
    async fn decide(&self, key: &Key, request: &Request) -> Result<Response, Error> {
        let (authority, extensions) = (self.authority(), &request.extensions);
        let answer = authority.write_share(request, self.all.len() - 1).await;
        let stored = match &answer {
            Ok(Response::Written(outcomes)) if !outcomes.is_committed() => {
                // A copy for which the guard holds is stale. A caller who read it would read it
                // again, and try the same write in vain.
                if let Some(guard) = request.op.guard().filter(|&guard| *guard != Guard::Absent) {
                    let delete = || Op::Delete { key: key.clone(), guard: guard.clone() };
                    self.tell_followers(delete, extensions).await;
                }
                return answer;
            }
            Err(error) if error.changed_nothing() => return answer,
            Ok(_) => matches!(request.op, Op::Set { .. } | Op::Expire { .. }),
            // The authority may have made the change, so the old copies must go.
            Err(_) => false,
        };
        let _no_clear = self.order.clearing.read().await;
        let entry = match stored && !self.followers().is_empty() {
            true => authority.shareable(key, extensions).await.ok().flatten(),
            false => None,
        };
        let own_default = matches!(extensions.expiry(), Ok(None));
        let follows = self.followers().iter().map(|branch| async {
            match &entry {
                Some(entry) => {
                    branch.adopt(key, entry, Guard::Always, extensions, own_default).await
                }
                None => branch.discard(key, extensions).await,
            }
        });
        let mut results = join_all(follows).await;
        if results.iter().all(Result::is_ok) && !matches!(answer, Ok(Response::Written(_))) {
            return answer;
        }
        results.push(answer.map(|answer| !matches!(answer, Response::Missing)));
        self.report(results)
    }

    async fn on_all(&self, request: &Request) -> Vec<Committed> {
        let writes = self.all.iter().enumerate().map(|(index, branch)| async move {
            branch.write_share(request, index).await?.into_committed()
        });
        join_all(writes).await
    }

    /// Names each target's result. Any failure fails the write.
    pub(super) fn report(&self, results: Vec<Committed>) -> Result<Response, Error> {
        let name = |(branch, result): (&Branch, Committed)| TargetOutcome {
            target: Arc::clone(&branch.name),
            outcome: Outcome::from(result),
        };
        let outcomes = Outcomes::several(self.all.iter().zip(results).map(name).collect());
        outcomes.committed()?;
        Ok(Response::Written(outcomes))
    }
}

impl Branch {
    /// Sends `request`, with this target's own part of an upload in place of the whole.
    async fn write_share(&self, request: &Request, index: usize) -> Result<Response, Error> {
        let Op::Set { key, value, guard } = &request.op else {
            return self.repeat(request).await;
        };
        let set =
            Op::Set { key: key.clone(), value: upload::part(value, index)?, guard: guard.clone() };
        self.send(set, &request.extensions).await
    }

    async fn discard(&self, key: &Key, extensions: &Extensions) -> Committed {
        let delete = Request::delete(key.clone()).op;
        self.send(delete, &extensions.clone().without_expiry()).await?.into_committed()
    }
}
