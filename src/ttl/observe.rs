//! The span and the counts of one request.

use tracing::{Level, Span, field};

use crate::{
    protocol::{Error, Request, Response},
    telemetry::{self, Counter},
};

/// Counts a request's result, and notes it on the request's span.
pub(super) struct Observer {
    span: Span,
    reads_value: bool,
}

/// Whether anything would take note of a request.
#[inline]
pub(super) fn is_wanted() -> bool {
    telemetry::ENABLED || tracing::span_enabled!(Level::DEBUG)
}

impl Observer {
    /// Only the outermost layer observes a request, so that tiers and stacked layers count it once.
    pub(super) fn start(request: &mut Request) -> Option<Self> {
        if request.extensions.mark_observed() {
            return None;
        }
        let op = request.op.describe();
        let span = tracing::debug_span!("ttl", op = op.kind.name(), outcome = field::Empty);
        Some(Self { span, reads_value: op.reads_value })
    }

    pub(super) fn span(&self) -> &Span {
        &self.span
    }

    pub(super) fn finish(&self, result: &Result<Response, Error>) {
        match result {
            Ok(Response::Missing) if self.reads_value => Counter::Misses.add(1),
            Ok(Response::Value(_) | Response::Entry(_)) if self.reads_value => Counter::Hits.add(1),
            Ok(Response::Values(values)) => {
                let hits = values.iter().flatten().count();
                Counter::Hits.add(hits as u64);
                Counter::Misses.add((values.len() - hits) as u64);
            }
            Err(Error::Partial { .. }) => Counter::PartialWrites.add(1),
            _ => {}
        }
        if self.span.is_disabled() {
            return;
        }
        let outcome = match result {
            Ok(Response::Missing) => "missing",
            Ok(Response::Written(outcomes)) if !outcomes.is_committed() => "not found",
            Ok(_) => "ok",
            Err(error) => {
                tracing::debug!(parent: &self.span, %error, "the request failed");
                "error"
            }
        };
        self.span.record("outcome", outcome);
    }
}
