//! One body, uploaded to every target at the pace of the slowest.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{
    TryStreamExt,
    future::{join_all, try_join},
    stream,
};
use tokio::sync::mpsc;

use super::{branches::Branches, parts::Parts};
use crate::protocol::{ByteStream, Error, Extensions, Key, Op, Response, Value};

impl Branches {
    /// A target's failure is kept for the commit, which reports it beside the others' outcomes.
    pub(super) async fn upload(
        self: Arc<Self>,
        key: Key,
        mut body: ByteStream,
        extensions: Extensions,
    ) -> Result<Response, Error> {
        extensions.expiry()?;
        let (senders, uploads): (Vec<_>, Vec<_>) = (self.all.iter())
            .map(|branch| {
                let (sender, body) = channel();
                let upload = branch.send(Op::Upload { key: key.clone(), body }, &extensions);
                (sender, async { upload.await?.into_required() })
            })
            .unzip();
        let pump = async move {
            loop {
                let chunk = body.try_next().await?;
                let sent = join_all(senders.iter().map(|sender| sender.send(chunk.clone()))).await;
                if chunk.is_none() || sent.iter().all(Result::is_err) {
                    return Ok::<_, Error>(());
                }
            }
        };
        let ((), each) = try_join(pump, async { Ok(join_all(uploads).await) }).await?;
        match each.iter().flatten().next().cloned() {
            Some(any) => Ok(Response::Value(Value::stream(Arc::new(Parts { each, any }), None))),
            None => self.report(each.into_iter().map(|part| part.map(|_| false)).collect()),
        }
    }
}

/// A body that ends cleanly only when it is sent `None`, so that a broken upload never looks whole.
fn channel() -> (mpsc::Sender<Option<Bytes>>, ByteStream) {
    let (sender, receiver) = mpsc::channel(2);
    let chunks = stream::try_unfold(receiver, |mut receiver| async move {
        let chunk: Option<Bytes> = receiver.recv().await.ok_or("the upload was cut off")?;
        Ok::<_, &str>(chunk.map(|chunk| (chunk, receiver)))
    });
    (sender, ByteStream::new(chunks))
}
