//! From format 1 to format 2. `DISK_MIGRATION_KILLS=50` and `DISK_FLIPS=5000` make the runs longer.

use std::{
    fs,
    future::pending,
    path::Path,
    thread,
    time::{Instant, UNIX_EPOCH},
};

use redb::{TableDefinition, WriteTransaction};
use tower::BoxError;
use tower_ttl::{Error, Events, store::Disk};

use crate::{
    child::{self, Child},
    events::{
        log::Watched,
        reading::{expect, next},
    },
    requests::{close, log_status},
    rig::{Rig, SECOND, assert_damaged, repeats},
    version_1::{add_entries, assert_entries, edit, version_1, with_entries},
};

/// The group `g` needs the events from 5 on, but has acknowledged 6. Event 7 is damaged. The group
/// `g` of the keyspace `a` needs them from 4 on, and has acknowledged 6 too.
fn add_log(transaction: &WriteTransaction) -> Result<(), BoxError> {
    const TIMES: &[u8] = b"\0\0\x01\xa3\x18\x5c\x50\x00\0\0\x01\xa3\x18\x5c\x4c\x18";
    let rows: [(u64, &[u8]); 5] = [
        (4, b"\0\0\0\x06\0a:done"),
        (5, b"\0\0\0\x04\x01seatada"),
        (6, b"\0\0\0\x07\0a:acked"),
        (7, b"\0\0\0\x07\0damaged"),
        (8, b"\0\0\0\x06\0stream"),
    ];
    for (number, rest) in rows {
        let checksum = crc32fast::hash(&[TIMES, rest].concat()) ^ u32::from(number == 7);
        let mut events = transaction.open_table(TableDefinition::<u64, &[u8]>::new("events"))?;
        events.insert(number, &*[&checksum.to_be_bytes(), TIMES, rest].concat())?;
    }
    for (name, value) in
        [("id", 0xabc), ("next", 9), ("shadow_copies", 1), ("retention", 9000), ("capacity", 99)]
    {
        transaction.open_table(TableDefinition::<&str, u64>::new("log"))?.insert(name, value)?;
    }
    for (group, floor) in [(&b"0:g"[..], 5), (b"2:a:g", 4)] {
        transaction
            .open_table(TableDefinition::<&[u8], u64>::new("groups"))?
            .insert(group, floor)?;
        let ack = [&(group.len() as u32).to_be_bytes(), group, &6_u64.to_be_bytes()].concat();
        transaction.open_table(TableDefinition::<&[u8], ()>::new("acks"))?.insert(&*ack, ())?;
    }
    Ok(())
}

#[tokio::test]
async fn a_log_of_version_1_is_read_and_continued() {
    let old = version_1();
    edit(&old, add_log);
    let rig = Watched::new(old.disk().await, Events::on_startup());
    let mut member = rig.kv.expirations().group("g").lease(5 * SECOND).await.unwrap();
    let seat = next(&mut member).await.unwrap();
    assert_eq!(seat.id(), "0000000000000abc-5");
    assert_eq!(seat.expires_at(), UNIX_EPOCH + 1_799_999_999 * SECOND);
    rig.lapse(&["new"]).await;
    expect(&mut member, &["lost 1", "stream", "new=x"]).await;
    rig.clock.advance(5 * SECOND);
    expect(&mut member, &["seat=ada"]).await;
}

#[tokio::test]
async fn the_settings_survive_and_a_group_gets_no_lease_on_another_keyspace() {
    let old = version_1();
    edit(&old, add_log);
    let status = log_status(&old.disk().await).await;
    let settings = status.settings.unwrap();
    assert_eq!((settings.retention_millis, settings.capacity), (9000, 99));
    assert_eq!((status.id, status.first, status.next), (0xabc, 4, 9));
    let groups: Vec<_> = status.groups.iter().map(|group| (group.position, group.leases)).collect();
    assert_eq!(groups, [(7, 1), (7, 1)]);
}

#[tokio::test]
async fn a_folder_that_crashed_in_version_1_is_migrated_whole() {
    let live = version_1();
    let _open = edit(&live, |transaction| add_entries(transaction, 100));
    assert_entries(&Rig::with_contents(&live.contents()), 100).await;
}

#[tokio::test]
async fn a_lost_or_truncated_database_and_a_lost_entry_are_refused() {
    let damages: [fn(&Rig); 4] = [
        |rig| fs::remove_file(rig.path("data.redb")).unwrap(),
        |rig| fs::write(rig.path("data.redb"), "").unwrap(),
        |rig| {
            fs::File::options()
                .write(true)
                .open(rig.path("data.redb"))
                .unwrap()
                .set_len(8192)
                .unwrap()
        },
        |rig| {
            let entries = TableDefinition::<&[u8], &[u8]>::new("entries");
            edit(rig, |old| Ok(old.open_table(entries)?.remove(&b"plain"[..]).map(drop)?));
        },
    ];
    for damage in damages {
        let rig = version_1();
        damage(&rig);
        let before = rig.contents();
        assert_damaged(Disk::open(&rig.dir).await);
        assert!(rig.contents() == before);
    }
}

/// Aims at the start of each page in use, where redb keeps lengths, pointers and keys.
#[tokio::test]
async fn a_flipped_bit_in_version_1_is_refused_untouched_or_changes_nothing() {
    let live = version_1();
    let open = edit(&live, |transaction| add_entries(transaction, 40));
    let crashed = live.contents();
    drop(open);
    let (mut rng, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for whole in [live.contents(), crashed] {
        let database = &whole[Path::new("data.redb")];
        let pages: Vec<_> =
            (0..database.len()).step_by(4096).filter(|&at| database[at] != 0).collect();
        for &page in pages.iter().cycle().take(repeats("DISK_FLIPS", 80) / 2) {
            let reach = [16, 256][rng.usize(..2)];
            let (mut contents, at) = (whole.clone(), page + rng.usize(..reach));
            contents.get_mut(Path::new("data.redb")).unwrap()[at] ^= 1 << rng.u8(..8);
            let rig = Rig::with_contents(&contents);
            match Disk::open(&rig.dir).await {
                Ok(disk) => {
                    close(disk).await;
                    assert_entries(&rig, 40).await;
                }
                Err(error) => {
                    assert!(matches!(error, Error::Damaged { .. }), "byte {at}: {error:?}");
                    assert!(rig.contents() == contents, "byte {at}");
                    refused += 1;
                }
            }
        }
    }
    println!("{refused} flips were refused");
    assert!(refused > 0);
}

#[tokio::test]
async fn a_kill_during_a_migration_loses_nothing() {
    const ENTRIES: u64 = 2000;
    if let Some(dir) = child::folder() {
        child::say("started");
        let _disk = Disk::open(dir).await.unwrap();
        child::say("opened");
        return pending().await;
    }
    let old = with_entries(ENTRIES).contents();
    let (mut rng, mut takes, mut interrupted) = (fastrand::Rng::with_seed(1), None, 0);
    while interrupted < repeats("DISK_MIGRATION_KILLS", 2) {
        let rig = Rig::with_contents(&old);
        let (child, mut lines) = Child::start(rig.dir.path());
        assert_eq!(lines.next().unwrap(), "started");
        // The first child runs to the end, to see how long that takes.
        let Some(time) = takes else {
            let started = Instant::now();
            assert_eq!(lines.next().unwrap(), "opened");
            takes = Some(started.elapsed());
            continue;
        };
        thread::sleep(time.mul_f64(rng.f64()));
        child.kill();
        interrupted += usize::from(lines.next().is_none());
        assert_entries(&rig, ENTRIES).await;
    }
}
