//! One request with a key, from reading its body to storing its response.

use std::sync::Arc;

use axum::{body::Body, extract::OriginalUri};
use http::{Request, Response, StatusCode, request::Parts, uri::PathAndQuery};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};
use tracing::Instrument;

use super::{
    body::{Unbuffered, buffer},
    claim::Claim,
    record::{Record, State, outcome_unknown},
    settings::Settings,
};
use crate::{
    protocol::Error,
    web::{
        digest::Digest,
        problem::{Problem, Unhandled},
    },
};

/// How often an outcome that the store failed to take is written again, a heartbeat apart.
const MAX_RETRIES: usize = 10;

pub(super) type Answer<E> = Result<Response<Body>, E>;

pub(super) async fn respond<F, E>(
    settings: Arc<Settings>,
    scoped_key: Digest,
    request: Request<Body>,
    handler: impl FnOnce(Request<Body>) -> F + Send + 'static,
) -> Result<Answer<E>, Problem>
where
    F: Future<Output = Answer<E>> + Send + 'static,
    E: Send + 'static,
{
    let ((head, body), max_len) = (request.into_parts(), settings.max_request_len);
    let body = buffer(body, max_len).await.map_err(|unbuffered| match unbuffered {
        Unbuffered::TooLarge(_) => Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the body is longer than the limit of {max_len} bytes"),
        ),
        Unbuffered::Failed(_) => Problem::new(StatusCode::BAD_REQUEST, "the body failed"),
    })?;
    let max_response_len = settings.max_response_len;
    let mut claim = Claim::new(settings, scoped_key, fingerprint(&head, &body.data))?;
    let request = Request::from_parts(head, body.into());

    // From the claim on, the work is a task of its own, which goes on if the client hangs up.
    let (client, answer) = oneshot::channel();
    let work = async move {
        match claim.acquire().await {
            Ok(None) => {
                let handled = async move { handler(request).await };
                claim.hold_during(run(&claim, handled, max_response_len, client)).await;
            }
            Ok(Some(earlier)) => drop(client.send(earlier.replay().map(Ok))),
            Err(problem) => drop(client.send(Err(problem))),
        }
    };
    tokio::spawn(work.in_current_span());
    answer.await.unwrap_or_else(|_| Err(outcome_unknown()))
}

fn fingerprint(head: &Parts, body: &[u8]) -> Digest {
    // A nested axum router strips its prefix from `uri`.
    let uri = head.extensions.get().map_or(&head.uri, |OriginalUri(uri)| uri);
    let target = uri.path_and_query().map_or("", PathAndQuery::as_str);
    Digest::of(&[head.method.as_str().as_bytes(), target.as_bytes(), body])
}

async fn run<E: Send + 'static>(
    claim: &Claim,
    handled: impl Future<Output = Answer<E>> + Send + 'static,
    max_response_len: usize,
    client: oneshot::Sender<Result<Answer<E>, Problem>>,
) {
    let unknown = || Some(Record::new(&claim.fingerprint, State::Unknown));
    let fingerprint = claim.fingerprint.clone();
    let recorded = async move {
        let response = handled.await?;
        Ok(record(response, &fingerprint, max_response_len).await)
    };
    // In a second task, a handler that panics or blocks its thread leaves the heartbeat alone.
    let (answer, outcome) = match tokio::spawn(recorded.in_current_span()).await {
        Ok(Ok((response, outcome))) => (Ok(Ok(response)), outcome),
        Ok(Err(error)) => (Ok(Err(error)), unknown()),
        Err(_panic) => (Err(outcome_unknown()), unknown()),
    };
    let Some(mut outcome) = outcome else {
        claim.release().await;
        return drop(client.send(answer));
    };
    // The outcome is stored first, so that a client which has its answer is never told "in progress".
    // If that fails, the client still learns what was done for it.
    let mut stored = store(claim, &mut outcome).await;
    drop(client.send(answer));
    for _ in 0..MAX_RETRIES {
        if stored {
            return claim.warn_of_cut_retention().await;
        }
        sleep(claim.period).await;
        stored = store(claim, &mut outcome).await;
    }
}

/// The response for the client, and the record of it. There is no record if the handler did not run.
async fn record(
    response: Response<Body>,
    fingerprint: &str,
    max_len: usize,
) -> (Response<Body>, Option<Record>) {
    if response.extensions().get::<Unhandled>().is_some() {
        return (response, None);
    }
    let (head, body) = response.into_parts();
    let (record, body) = match buffer(body, max_len).await {
        Ok(body) => (Record::done(fingerprint, &head, &body), body.into()),
        Err(Unbuffered::TooLarge(body) | Unbuffered::Failed(body)) => {
            (Record::new(fingerprint, State::NotKept { status: head.status.as_u16() }), body)
        }
    };
    (Response::from_parts(head, body), Some(record))
}

async fn store(claim: &Claim, outcome: &mut Record) -> bool {
    let write = async {
        match claim.finish(outcome).await {
            Err(Error::Full | Error::TooLarge { .. }) => {
                outcome.drop_response();
                claim.finish(outcome).await
            }
            written => written,
        }
    };
    let written = timeout(claim.period, write).await.unwrap_or(Err(Error::Timeout));
    written
        .inspect_err(|error| tracing::warn!(%error, "a request's outcome was not stored"))
        .is_ok()
}
