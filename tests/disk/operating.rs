//! Opening by a URL, health, and paused time.

use tower::BoxError;
use tower_ttl::{Error, Kv, store};

#[tokio::test]
async fn a_folder_opens_by_its_url_and_tells_its_size() -> Result<(), BoxError> {
    let dir = tempfile::tempdir()?;
    for (written, scheme) in [(0, "disk:"), (100_000, "disk://")] {
        let kv = Kv::new(store::open(format!("{scheme}{}", dir.path().display())).await?);
        kv.ping().await?;
        assert!(kv.stats().await?.bytes >= Some(written));
        kv.set(scheme, vec![1; 100_000]).await?;
        let stats = kv.stats().await?;
        assert!(stats.bytes > Some(written + 100_000) && stats.free_bytes > Some(0), "{stats:?}");
        kv.close().await?;
        assert!(matches!(kv.ping().await, Err(Error::Closed)));
    }
    Ok(())
}

#[tokio::test(start_paused = true)]
async fn events_follow_tokios_time() -> Result<(), BoxError> {
    let dir = tempfile::tempdir()?;
    Ok(crate::paused_time::events_follow_the_time(store::Disk::open(&dir).await?).await?)
}
