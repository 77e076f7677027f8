//! The span and the counts of one request.

use futures_util::FutureExt;
use tracing::{Instrument, Level, Span, field};

use crate::{
    protocol::{Error, Op, Request, Response},
    sync::Detached,
    telemetry::{self, Counter},
};

/// Only the outermost layer observes a request, so that tiers and stacked layers count it once.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Observer {
    Inner,
    OfRead,
    OfOther,
}

#[inline(always)]
pub(super) fn wants_spans() -> bool {
    tracing::span_enabled!(Level::DEBUG)
}

impl Observer {
    #[inline(always)]
    pub(super) fn of(request: &mut Request) -> Self {
        match request.op {
            _ if request.extensions.mark_observed() => Self::Inner,
            Op::Get { .. } | Op::Load { .. } | Op::Take { .. } => Self::OfRead,
            _ => Self::OfOther,
        }
    }

    pub(super) fn span(self, op: &Op) -> Span {
        match self {
            Self::Inner => Span::none(),
            _ => tracing::debug_span!("ttl", op = op.name(), outcome = field::Empty),
        }
    }

    /// Counts the result of `work` when it comes, and notes it on `span`.
    pub(super) fn watch(self, work: Detached<Response>, span: Span) -> Detached<Response> {
        if self == Self::Inner || span.is_disabled() && !telemetry::ENABLED {
            return work;
        }
        if let Detached::Done(Some(result)) = &work {
            self.finish(result, &span);
            return work;
        }
        let work = work.instrument(span.clone());
        Detached::Local(work.inspect(move |result| self.finish(result, &span)).boxed())
    }

    #[inline(always)]
    pub(super) fn count_hit(self) {
        if self == Self::OfRead {
            Counter::Hits.add(1);
        }
    }

    fn finish(self, result: &Result<Response, Error>, span: &Span) {
        match result {
            Ok(Response::Missing) if self == Self::OfRead => Counter::Misses.add(1),
            Ok(Response::Value(_) | Response::Entry(_)) => self.count_hit(),
            Err(Error::Partial { .. }) => Counter::PartialWrites.add(1),
            _ => {}
        }
        if span.is_disabled() {
            return;
        }
        let outcome = match result {
            Ok(Response::Missing) => "missing",
            Ok(Response::Written(outcomes)) if !outcomes.is_committed() => "not found",
            Ok(_) => "ok",
            Err(error) => {
                tracing::debug!(parent: span, %error, "the request failed");
                "error"
            }
        };
        span.record("outcome", outcome);
    }
}
