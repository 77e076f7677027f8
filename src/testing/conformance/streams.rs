//! Streams.

use bytes::Bytes;
use futures_util::{
    FutureExt, StreamExt,
    future::{Either, select},
    stream,
};
use tokio::sync::oneshot;

use super::{
    Checked,
    rig::{Rig, body, idle, ticks},
};
use crate::{Error, Expiry, Kv, protocol::Limit};

cases![
    a_stream_round_trips_and_ends_on_time,
    get_and_stream_read_what_the_other_wrote,
    a_streams_deadline_is_kept_by_the_store,
    a_streams_ttl_counts_from_its_commit,
    a_failed_or_overlong_upload_leaves_the_old_value,
    a_stalled_upload_blocks_nothing_and_changes_nothing_when_dropped,
    a_stalled_download_blocks_nothing_and_finishes,
    every_value_operation_works_on_a_stream,
    reads_renew_an_idle_stream,
];

async fn download(kv: &Kv, key: &str) -> Result<Option<Bytes>, Error> {
    match kv.stream(key).await? {
        Some(body) => body.into_bytes().await.map(Some),
        None => Ok(None),
    }
}

/// Uploads 1.3 MB in uneven chunks, and gives it.
pub(super) async fn upload_large(kv: &Kv, key: &str, expiry: Expiry) -> Result<Bytes, Error> {
    let block: Vec<u8> = (0..251).collect();
    let whole = Bytes::from(block.repeat(5200));
    let chunks: Vec<_> =
        whole.chunks(70_001).map(|chunk| Ok::<_, Error>(whole.slice_ref(chunk))).collect();
    kv.set_stream(key, stream::iter(chunks)).ttl(expiry).await?;
    Ok(whole)
}

async fn a_stream_round_trips_and_ends_on_time(rig: Rig) -> Checked {
    let whole = upload_large(&rig.kv, "large", ticks(12).into()).await?;
    assert!(download(&rig.kv, "large").await? == Some(whole));
    rig.kv.set_stream("empty", body(&[])).ttl(ticks(12)).await?;
    assert_eq!(download(&rig.kv, "empty").await?, Some(Bytes::new()));
    rig.pass(12).await;
    assert_eq!(download(&rig.kv, "large").await?, None);
    rig.kv.sweep().await?;
    assert!(!rig.is_stored("empty").await?);
    Ok(())
}

async fn get_and_stream_read_what_the_other_wrote(rig: Rig) -> Checked {
    let lookalike = [r#"{"@unikvs/ttl":1,"#, "", r#""expiresAt":1,"data":1}"#];
    for expiry in [Expiry::Never, ticks(100).into()] {
        rig.kv.set_stream("a", body(&lookalike)).ttl(expiry).await?;
        rig.expect("a", &lookalike.concat()).await?;
        rig.kv.set("a", "plain").ttl(expiry).await?;
        assert_eq!(download(&rig.kv, "a").await?, Some("plain".into()));
    }
    Ok(())
}

async fn a_streams_deadline_is_kept_by_the_store(rig: Rig) -> Checked {
    rig.other(|layer| layer).set_stream("a", body(&["x"])).ttl(ticks(10)).await?;
    rig.pass(4).await;
    rig.expect_left("a", 6).await?;
    rig.pass(6).await;
    assert!(!rig.kv.has("a").await?);
    Ok(())
}

async fn a_streams_ttl_counts_from_its_commit(rig: Rig) -> Checked {
    let time = rig.time.clone();
    let slow = stream::once(async move {
        time.pass(ticks(12)).await;
        Ok(Bytes::from("b"))
    });
    rig.kv.set_stream("a", body(&["a"]).chain(slow)).ttl(ticks(10)).await?;
    rig.expect_left("a", 10).await?;
    rig.expect("a", "ab").await
}

async fn a_failed_or_overlong_upload_leaves_the_old_value(rig: Rig) -> Checked {
    rig.kv.set("a", "old").ttl(ticks(100)).await?;
    let broken = stream::iter([Ok(Bytes::from("new")), Err("the client went away")]);
    assert!(matches!(rig.kv.set_stream("a", broken).await, Err(Error::Body(_))));
    let capped = rig.other(|layer| layer.max_stream_len(4));
    let refused = capped.set_stream("a", body(&["123", "45"])).await;
    assert!(matches!(refused, Err(Error::TooLarge { limit: Limit::Stream, max: 4 })));
    rig.expect("a", "old").await?;
    rig.expect_left("a", 100).await?;
    capped.set_stream("a", body(&["123", "4"])).await
}

async fn a_stalled_upload_blocks_nothing_and_changes_nothing_when_dropped(rig: Rig) -> Checked {
    let (reached, stalled) = oneshot::channel();
    let stall = stream::once(async move {
        let _ = reached.send(());
        std::future::pending().await
    });
    let upload = rig.kv.set_stream("a", body(&["new"]).chain(stall)).boxed();
    let Either::Right((_, upload)) = select(upload, stalled).await else {
        panic!("the upload ended before its body did");
    };
    rig.expect_missing("a").await?;
    rig.kv.set("a", "meanwhile").await?;
    drop(upload);
    rig.expect("a", "meanwhile").await
}

async fn a_stalled_download_blocks_nothing_and_finishes(rig: Rig) -> Checked {
    let whole = upload_large(&rig.kv, "a", Expiry::Never).await?;
    let mut download = rig.kv.stream("a").await?.expect("the stream was stored");
    let first = download.next().await.expect("the stream is not empty")?;
    rig.kv.set_stream("a", body(&["new"])).await?;
    rig.expect("a", "new").await?;
    assert!(rig.kv.delete("a").await?);
    assert!([first, download.into_bytes().await?].concat() == whole);
    Ok(())
}

async fn every_value_operation_works_on_a_stream(rig: Rig) -> Checked {
    let kv = &rig.kv;
    kv.set_stream("a", body(&["one", "two"])).ttl(ticks(8)).await?;
    kv.copy("a", "copy").await?;
    kv.rename("a", "moved").await?;
    rig.expect_left("moved", 8).await?;
    assert!(!kv.expire("moved", ticks(50)).if_equals("onetwO").await?);
    assert!(kv.expire("moved", ticks(100)).if_equals("onetwo").await?);
    rig.pass(9).await;
    kv.sweep().await?;
    rig.expect_missing("copy").await?;
    kv.copy("moved", "copy").await?;
    assert_eq!(kv.take("moved").await?, Some("onetwo".into()));
    rig.expect_missing("moved").await?;
    rig.expect("copy", "onetwo").await?;
    assert!(kv.set("copy", "plain").if_equals("onetwo").await?);
    rig.expect("copy", "plain").await
}

async fn reads_renew_an_idle_stream(rig: Rig) -> Checked {
    rig.kv.set_stream("a", body(&["x"])).ttl(idle(12, None)).await?;
    for _ in 0..2 {
        rig.pass(7).await;
        assert_eq!(download(&rig.kv, "a").await?, Some("x".into()));
    }
    rig.pass(12).await;
    rig.expect_missing("a").await
}
