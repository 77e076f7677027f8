//! Folders of format 1, as version 0.1 left them.

use futures_util::{StreamExt, TryStreamExt, stream};
use redb::{Database, TableDefinition, WriteTransaction};
use tower::BoxError;

use crate::rig::{Rig, SECOND, files_in, indexed, left, noise, stored};

/// How many entries the fixture has, and how many of them have a deadline.
const IN_FIXTURE: (usize, usize) = (7, 5);

/// A copy of a folder that was written at the time at which the rig's clock starts.
pub(crate) fn version_1() -> Rig {
    Rig::of_fixture("disk-1")
}

/// Commits as version 0.1 did. The database is open until the result is dropped.
pub(crate) fn edit(
    rig: &Rig,
    write: impl FnOnce(&WriteTransaction) -> Result<(), BoxError>,
) -> Database {
    let database = Database::open(rig.path("data.redb")).unwrap();
    let mut transaction = database.begin_write().unwrap();
    transaction.set_quick_repair(true);
    write(&transaction).unwrap();
    transaction.commit().unwrap();
    database
}

/// Adds entries with keys from 0 up, each with 20 seconds to live.
pub(crate) fn add_entries(transaction: &WriteTransaction, count: u64) -> Result<(), BoxError> {
    let lifespan = [1_800_000_020_000_u64, 0, 1_800_000_020_000].map(u64::to_be_bytes).concat();
    let mut entries = transaction.open_table(TableDefinition::<&[u8], &[u8]>::new("entries"))?;
    let mut keys = transaction.open_table(TableDefinition::<&[u8], ()>::new("keys"))?;
    for n in 0..count {
        let (key, rest) = (n.to_string(), [&[1], &lifespan[..], &noise(n, 300)].concat());
        let checksum = crc32fast::hash(&[key.as_bytes(), &rest].concat());
        entries.insert(key.as_bytes(), &*[&checksum.to_be_bytes(), &rest[..]].concat())?;
        keys.insert(key.as_bytes(), ())?;
    }
    Ok(())
}

pub(crate) fn with_entries(count: u64) -> Rig {
    let rig = version_1();
    edit(&rig, |transaction| add_entries(transaction, count));
    rig
}

/// Opens the folder, and expects the fixture's entries and those of [`add_entries`].
pub(crate) async fn assert_entries(rig: &Rig, count: u64) {
    let disk = rig.disk().await;
    let kv = &rig.over(&disk);
    let check = |n: u64| async move {
        assert!(kv.require(n.to_string()).await.unwrap() == noise(n, 300));
        assert_eq!(left(kv, &n.to_string()).await, Some(20 * SECOND));
    };
    stream::iter(0..count).for_each_concurrent(64, check).await;
    let download = kv.stream("copy").await.unwrap().unwrap();
    assert_eq!(download.try_collect::<Vec<_>>().await.unwrap(), ["a stream"]);
    let expected = (IN_FIXTURE.0 + count as usize, IN_FIXTURE.1 + count as usize);
    assert_eq!((stored(&disk).await, indexed(&disk).await), expected);
    kv.close().await.unwrap();
    assert_eq!(
        files_in(rig.dir.path()),
        ["FORMAT", "data", "reserve", "streams"].map(|name| rig.path(name))
    );
}
