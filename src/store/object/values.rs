//! Between the values of callers and those of the store below.

use std::sync::Arc;

use super::{
    bucket::Bucket,
    download::ObjectStream,
    pointer::{Pointer, Stored, escape},
    upload::Upload,
};
use crate::protocol::{Error, Value};

/// The value that `stored` stands for. A stream that the store below keeps itself stays as it is.
pub(super) fn decode(bucket: &Arc<Bucket>, stored: Value) -> Result<Value, Error> {
    if stored.is_stream() {
        return Ok(stored);
    }
    let value = match Stored::parse(stored.clone().into_bytes()?)? {
        Stored::Plain(bytes) => Value::from(bytes),
        Stored::Pointer(pointer) => ObjectStream::new(bucket, pointer, None).into_value(),
    };
    Ok(value.with_content_type(stored.content_type()))
}

/// Undoes [`decode`].
pub(super) fn encode(value: Value) -> Result<Value, Error> {
    match value.blob::<ObjectStream>() {
        Some(stream) => Ok(stream.pointer.to_bytes().into()),
        None if value.is_stream() => Ok(value),
        None => Ok(escape(value.into_bytes()?).into()),
    }
}

/// The pointer that `stored` is, if it is one.
pub(super) fn pointer_in(stored: Value) -> Result<Option<Pointer>, Error> {
    Ok(match stored.into_bytes().ok().map(Stored::parse).transpose()? {
        Some(Stored::Pointer(pointer)) => Some(pointer),
        Some(Stored::Plain(_)) | None => None,
    })
}

/// The upload to commit for `stream`: itself if it is one, or else a copy. The objects of a stream that
/// was read from an entry may be on their way out.
pub(super) async fn upload_for(
    bucket: &Arc<Bucket>,
    stream: &Value,
) -> Result<(Pointer, Arc<Upload>), Error> {
    let ours = stream.blob::<ObjectStream>().filter(|stream| Arc::ptr_eq(&stream.bucket, bucket));
    match ours.and_then(|stream| Some((stream.pointer, stream.upload.clone()?))) {
        Some(upload) => Ok(upload),
        None => Upload::write(bucket, stream.clone().into_stream()).await,
    }
}
