//! The span and the counts of one request.

use tracing::{Level, Span, field};

use crate::{
    protocol::{Error, Op, Request, Response},
    telemetry::Counter,
};

/// Only the outermost layer observes a request, so that tiers and stacked layers count it once.
#[derive(Default)]
pub(super) struct Observer {
    kind: Kind,
    /// Boxed, so that the future stays small when nobody listens.
    span: Option<Box<Span>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Kind {
    #[default]
    Unobserved,
    Read,
    Other,
}

impl Observer {
    #[inline]
    pub(super) fn of(request: &mut Request) -> Self {
        if std::mem::replace(&mut request.extensions.observed, true) {
            return Self::default();
        }
        let kind = match request.op {
            Op::Get { .. } | Op::Load { .. } | Op::Take { .. } => Kind::Read,
            _ => Kind::Other,
        };
        let span = tracing::span_enabled!(Level::DEBUG).then(|| span(&request.op));
        Self { kind, span }
    }

    #[inline]
    pub(super) fn in_span<T>(&self, work: impl FnOnce() -> T) -> T {
        let _entered = self.span.as_ref().map(|span| span.enter());
        work()
    }

    #[inline]
    pub(super) fn finish(&self, result: &Result<Response, Error>) {
        match (self.kind, result) {
            (Kind::Read, Ok(Response::Missing)) => Counter::Misses.add(1),
            (Kind::Read, Ok(Response::Value(_) | Response::Entry(_))) => Counter::Hits.add(1),
            (Kind::Read | Kind::Other, Err(Error::Partial { .. })) => Counter::PartialWrites.add(1),
            _ => {}
        }
        if let Some(span) = &self.span {
            record(span, result);
        }
    }
}

#[cold]
fn span(op: &Op) -> Box<Span> {
    Box::new(tracing::debug_span!("ttl", op = op.name(), outcome = field::Empty))
}

#[cold]
fn record(span: &Span, result: &Result<Response, Error>) {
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
