//! The layer among tower's own, each above it and below it, with a crowd of callers on one key.

mod crowd;
mod rig;

use std::{
    future::{Ready, ready},
    time::Duration,
};

use tower::{
    Layer,
    buffer::BufferLayer,
    load_shed::LoadShedLayer,
    retry::{Policy, RetryLayer},
    timeout::TimeoutLayer,
};
use tower_ttl::{Error, Request, Response};

use self::{crowd::Failure, rig::Rig};

/// Repeats what is safe to repeat, this many times.
#[derive(Clone)]
struct Retries(u8);

impl Policy<Request, Response, Error> for Retries {
    type Future = Ready<()>;

    fn retry(
        &mut self,
        _: &mut Request,
        result: &mut Result<Response, Error>,
    ) -> Option<Ready<()>> {
        self.0 = self.0.checked_sub(1)?;
        matches!(result, Err(Error::Store(_))).then(|| ready(()))
    }

    fn clone_request(&mut self, request: &Request) -> Option<Request> {
        request.try_clone().filter(|_| request.is_repeatable())
    }
}

/// Tests a layer on each side. The callers must meet the given failure, and no other.
macro_rules! above_and_below {
    ($name:ident, $failure:expr, |$rig:pat_param| $layer:expr) => {
        mod $name {
            use super::*;

            #[tokio::test(start_paused = true)]
            async fn works_above_the_layer() {
                let rig = Rig::new($failure);
                let $rig = &rig;
                rig.check($layer.layer(rig.ttl().layer(rig.store()))).await;
            }

            #[tokio::test(start_paused = true)]
            async fn works_below_the_layer() {
                let rig = Rig::new($failure);
                let $rig = &rig;
                rig.check(rig.ttl().layer($layer.layer(rig.store()))).await;
            }
        }
    };
}

above_and_below!(timeout, Some(Failure::Timeout), |_| TimeoutLayer::new(Duration::from_millis(30)));
above_and_below!(buffer_of_one, None, |_| BufferLayer::<Request>::new(1));
above_and_below!(limit_of_one, None, |rig| rig.limit());
above_and_below!(buffer_over_a_limit, None, |rig| (BufferLayer::<Request>::new(1), rig.limit()));
above_and_below!(load_shed, None, |_| LoadShedLayer::new());
above_and_below!(load_shed_over_a_limit, Some(Failure::Overloaded), |rig| (
    LoadShedLayer::new(),
    rig.limit()
));
above_and_below!(retry, Some(Failure::Unrepeatable), |_| RetryLayer::new(Retries(50)));

#[tokio::test(start_paused = true)]
async fn load_shed_above_the_layer_sees_a_limit_below_it() {
    let rig = Rig::new(Some(Failure::Overloaded));
    rig.check((LoadShedLayer::new(), rig.ttl(), rig.limit()).layer(rig.store())).await;
}

#[tokio::test(start_paused = true)]
async fn a_timeout_above_the_layer_leaks_no_permit_below_it() {
    let rig = Rig::new(Some(Failure::Timeout));
    let timeout = TimeoutLayer::new(Duration::from_millis(30));
    rig.check((timeout, rig.ttl(), rig.limit()).layer(rig.store())).await;
}
