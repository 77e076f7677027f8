//! Calls that no front tier answers, since a copy could be behind another instance's write.

use bytes::Bytes;

use crate::{
    client::Kv,
    protocol::{Error, Key, Request, Response},
};

pub(super) async fn send(kv: &Kv, mut request: Request) -> Result<Response, Error> {
    request.extensions.bypass_copies();
    request.extensions.rule_out_foreign_writers();
    kv.send(request).await
}

pub(super) async fn get(kv: &Kv, key: Key) -> Result<Option<Bytes>, Error> {
    match send(kv, Request::get(key)).await?.into_value()? {
        Some(value) => value.read().await.map(Some),
        None => Ok(None),
    }
}
