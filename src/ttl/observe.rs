//! The span and the counts of one request.

use tracing::{Level, Span, field, span::Entered};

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
    #[inline(always)]
    pub(super) fn of(request: &mut Request) -> Self {
        if std::mem::replace(&mut request.extensions.observed, true) {
            return Self::default();
        }
        let kind = match request.op {
            Op::Get { .. } | Op::Load { .. } | Op::Take { .. } => Kind::Read,
            _ => Kind::Other,
        };
        let span = tracing::span_enabled!(Level::DEBUG).then(|| span(request.op.name()));
        Self { kind, span }
    }

    #[inline(always)]
    pub(super) fn enter(&self) -> Option<Entered<'_>> {
        self.span.as_ref().map(|span| span.enter())
    }

    #[inline(always)]
    pub(super) fn finish(&self, result: &Result<Response, Error>) {
        match (self.kind, result) {
            (Kind::Read, Ok(Response::Missing)) => Counter::Misses.add(1),
            (Kind::Read, Ok(Response::Value(_) | Response::Entry(_))) => Counter::Hits.add(1),
            (Kind::Read | Kind::Other, Err(Error::Partial { .. })) => Counter::PartialWrites.add(1),
            _ => {}
        }
        if let Some(span) = &self.span {
            record(span, outcome(result));
        }
    }
}

#[cold]
fn span(op: &str) -> Box<Span> {
    Box::new(tracing::debug_span!("ttl", op, outcome = field::Empty))
}

#[inline(always)]
fn outcome(result: &Result<Response, Error>) -> Result<&'static str, String> {
    match result {
        Ok(Response::Missing) => Ok("missing"),
        Ok(Response::Written(outcomes)) if !outcomes.is_committed() => Ok("not found"),
        Ok(_) => Ok("ok"),
        Err(error) => Err(error.to_string()),
    }
}

#[cold]
fn record(span: &Span, outcome: Result<&str, String>) {
    if let Err(error) = &outcome {
        tracing::debug!(parent: span, %error, "the request failed");
    }
    span.record("outcome", outcome.unwrap_or("error"));
}
