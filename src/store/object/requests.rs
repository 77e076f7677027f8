//! The requests that need more than their values translated.

use std::{slice, sync::Arc};

use super::{
    bucket::Bucket,
    download::ObjectStream,
    upload::Upload,
    values::{decode, encode, pointer_in, upload_for},
};
use crate::protocol::{
    ByteStream, Count, Error, Expiry, Extensions, Guard, Key, MAX_TAGS, Op, Request, Response,
    Value,
};

/// How often a request starts over before it gives [`Error::Busy`].
const ATTEMPTS: u32 = 100;
/// The length of `i64::MIN` as text.
const LONGEST_INTEGER: u64 = 20;

pub(super) async fn upload(
    bucket: &Arc<Bucket>,
    body: ByteStream,
    extensions: &Extensions,
) -> Result<Response, Error> {
    check_labels(extensions)?;
    let (pointer, upload) = Upload::write(bucket, body).await?;
    Ok(Response::Value(ObjectStream::new(bucket, pointer, Some(upload)).into_value()))
}

/// The entry of a stream needs room for the stream's own tag.
fn check_labels(extensions: &Extensions) -> Result<(), Error> {
    if extensions.labels().is_some_and(|labels| labels.tags().count() >= MAX_TAGS) {
        let most = MAX_TAGS - 1;
        return Err(Error::invalid_call(format!(
            "a stream in an object store takes at most {most} tags"
        )));
    }
    if extensions.keeps_labels() {
        return Err(Error::unsupported("keeping the labels of a value that a stream replaces"));
    }
    Ok(())
}

/// A `Set`, a `Delete`, an `Expire`, or an `Atomic` of those.
pub(super) async fn write(bucket: &Arc<Bucket>, mut request: Request) -> Result<Response, Error> {
    let is_single = !matches!(request.op, Op::Atomic(_));
    let (mut uploads, mut expected) = (Vec::new(), Vec::new());
    for (index, Request { op, extensions }) in calls(&mut request).iter_mut().enumerate() {
        if let Some(Guard::Equals(value)) = op.guard().filter(|guard| compares_bytes(guard)) {
            expected.push((index, Value::clone(value)));
        }
        if let Op::Set { value, .. } = op
            && value.is_stream()
        {
            check_labels(extensions)?;
            let (pointer, upload) = upload_for(bucket, value).await?;
            *value = ObjectStream::new(bucket, pointer, None).into_value();
            extensions.add_tag(pointer.name.tag());
            uploads.push(upload);
        }
    }
    request.op = request.op.map_payloads(encode)?;
    for upload in &uploads {
        upload.begin_commit().await?;
    }
    for _ in 0..ATTEMPTS {
        let answer = bucket.ledger.send(copy(&request)?).await?;
        if !matches!(&answer, Response::Written(outcomes) if matches!(outcomes.committed(), Ok(false)))
        {
            return Ok(answer);
        }
        // Another of an `Atomic`'s guards may be the one that failed.
        let changed = restate_guards(bucket, calls(&mut request), &expected).await?;
        if !changed.is_some_and(|changed| changed || is_single) {
            uploads.iter().filter(|_| is_single).for_each(|upload| upload.commit_was_refused());
            return Ok(answer);
        }
    }
    Err(Error::Busy)
}

fn calls(request: &mut Request) -> &mut [Request] {
    match request {
        Request { op: Op::Atomic(calls), .. } => calls,
        single => slice::from_mut(single),
    }
}

fn compares_bytes(guard: &Guard) -> bool {
    matches!(guard, Guard::Equals(value) if !value.is_stream())
}

fn copy(request: &Request) -> Result<Request, Error> {
    request.try_clone().ok_or_else(|| Error::unsupported("repeating an upload"))
}

/// The store below cannot see that a stream has the `expected` bytes. So this compares them, and makes
/// each guard expect what is stored. It gives whether a guard changed, or `None` unless they all hold.
async fn restate_guards(
    bucket: &Arc<Bucket>,
    calls: &mut [Request],
    expected: &[(usize, Value)],
) -> Result<Option<bool>, Error> {
    let mut changed = None;
    for (index, expected) in expected {
        let Request { op, extensions } = &mut calls[*index];
        let key = op.key().cloned().unwrap_or_default();
        let Some(stored) = bucket.ledger.peek(key, extensions).await? else { return Ok(None) };
        let value = decode(bucket, stored.clone())?;
        if value.size() != expected.size() || Value::from(value.read().await?) != *expected {
            return Ok(None);
        }
        if let Some(guard) = op.guard_mut() {
            let restated = Guard::equals(stored);
            changed = Some(changed == Some(true) || *guard != restated);
            *guard = restated;
        }
    }
    Ok(changed)
}

/// A copy or a move. A listing of the stream's keys could miss one that is on the move, so the stream
/// is held first. Any other that has come under `from` by then is held by the write that put it there.
pub(super) async fn transfer(
    bucket: &Arc<Bucket>,
    from: Key,
    request: Request,
) -> Result<Response, Error> {
    if let Some(stored) = bucket.ledger.peek(from, &request.extensions).await?
        && let Some(pointer) = pointer_in(stored)?
    {
        bucket.hold(pointer.name).await?;
    }
    bucket.ledger.send(request).await
}

/// A stream that holds a number is first made a plain value.
pub(super) async fn increment(
    bucket: &Arc<Bucket>,
    key: Key,
    request: Request,
) -> Result<Response, Error> {
    for _ in 0..ATTEMPTS {
        match bucket.ledger.send(copy(&request)?).await {
            Err(Error::NotAnInteger) => {}
            answer => return answer,
        }
        let Some(stored) = bucket.ledger.peek(key.clone(), &request.extensions).await? else {
            continue;
        };
        let value = decode(bucket, stored.clone())?;
        if value.size() > LONGEST_INTEGER {
            return Err(Error::NotAnInteger);
        }
        let text = value.read().await?;
        Count::add(Some(&text), 0)?;
        let op = Op::Set { key: key.clone(), value: text.into(), guard: Guard::equals(stored) };
        let mut set = Request { op, extensions: request.extensions.clone().without_expiry() };
        set.extensions.keep_labels();
        bucket.ledger.send(set.ttl(Expiry::Keep)).await?.into_committed()?;
    }
    Err(Error::Busy)
}
