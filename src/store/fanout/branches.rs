//! The targets of a fanout, each behind a `TtlService` of its own.
//!
//! That service builds every operation on a plain target, and keeps that target's records, so a
//! write that reaches only some targets is still reclaimed from exactly those. In front of a target
//! that enforces expiry itself, it only passes requests on.

use std::sync::Arc;

use futures_core::future::BoxFuture;
use futures_util::{FutureExt, future::join_all};
use tokio::sync::OnceCell;

use super::{Fanout, Order, Target};
use crate::{
    protocol::{BoxStore, Error, Expiry, Extensions, Op, Request, Response, send},
    sync::{Progress, detach},
    ttl::{TtlLayer, TtlService},
};

pub(super) struct Branch {
    pub(super) name: Arc<str>,
    pub(super) repair: bool,
    pub(super) service: TtlService<BoxStore>,
}

impl Branch {
    pub(super) fn send(
        &self,
        op: Op,
        extensions: &Extensions,
    ) -> impl Future<Output = Result<Response, Error>> + use<> {
        send(self.service.clone(), Request { op, extensions: extensions.clone() })
    }

    /// Sends a copy of `request`, which must not be an upload.
    pub(super) async fn repeat(&self, request: &Request) -> Result<Response, Error> {
        let request =
            request.try_clone().ok_or_else(|| Error::unsupported("repeating an upload"))?;
        send(self.service.clone(), request).await
    }
}

pub(super) struct Branches {
    /// Never empty.
    pub(super) all: Vec<Branch>,
    pub(super) order: Arc<Order>,
    /// The default of the authority's own layer, if it has one.
    pub(super) authority_default: OnceCell<Option<Expiry>>,
}

impl Branches {
    pub(super) fn new(fanout: &Fanout, layer: &TtlLayer) -> Self {
        let branch = |target: &Target| Branch {
            name: Arc::clone(&target.name),
            repair: fanout.repair && target.repairable,
            service: TtlService::new(target.store.clone(), layer.for_branch()),
        };
        Self {
            all: fanout.targets.iter().map(branch).collect(),
            order: Arc::clone(&fanout.order),
            authority_default: OnceCell::new(),
        }
    }

    pub(super) fn authority(&self) -> &Branch {
        &self.all[self.all.len() - 1]
    }

    pub(super) fn followers(&self) -> &[Branch] {
        &self.all[..self.all.len() - 1]
    }

    /// Sends `op` to all but the authority, whose answer stands whatever theirs are.
    pub(super) async fn tell_followers(&self, op: impl Fn() -> Op, extensions: &Extensions) {
        let extensions = extensions.clone().without_expiry();
        join_all(self.followers().iter().map(|branch| branch.send(op(), &extensions))).await;
    }

    pub(super) fn serve(
        self: Arc<Self>,
        request: Request,
    ) -> BoxFuture<'static, Result<Response, Error>> {
        match request.op {
            // A copy of a session could outlive a logout in another instance.
            Op::Get { .. } if request.extensions.is_session() => {
                self.ask_authority(request).boxed()
            }
            Op::Get { .. } | Op::Has { .. } => self.read(request).boxed(),
            Op::Ttl { .. } | Op::Load { .. } => self.ask_authority(request).boxed(),
            Op::Keys { .. } => self.keys(request).boxed(),
            Op::Upload { key, body } => self.upload(key, body, request.extensions).boxed(),
            Op::Set { .. }
            | Op::Delete { .. }
            | Op::Take { .. }
            | Op::Expire { .. }
            | Op::Copy { .. }
            | Op::Move { .. }
            | Op::Clear { .. } => {
                let progress = Progress::default();
                detach(progress.clone(), self.write(request, progress)).boxed()
            }
            Op::Sweep | Op::Close => self.maintain(request).boxed(),
            _ => send(self.authority().service.clone(), request).boxed(),
        }
    }

    /// An entry that was reclaimed from several targets counts once.
    async fn maintain(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        let answers = join_all(self.all.iter().map(|branch| branch.repeat(&request))).await;
        answers.into_iter().try_fold(Response::Done, |so_far, answer| {
            Ok(match (so_far, answer?) {
                (Response::Swept(a), Response::Swept(b)) => Response::Swept(a.max(b)),
                (_, answer) => answer,
            })
        })
    }
}
