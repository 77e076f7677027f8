//! One flipped bit, in each kind of file. `DISK_FLIPS=5000` sets how many are tried.

use std::{collections::BTreeMap, path::Path};

use bytes::Bytes;
use futures_util::{StreamExt, future::try_join_all};
use tower::Layer;
use tower_ttl::{
    Error, Events, Key, Kv,
    protocol::{LogOp, LogReply, LogSize},
    store::Disk,
};

use crate::{
    requests::log,
    rig::{Contents, Rig, SECOND, body, noise, repeats},
};

/// Enough for several blocks.
const KEYS: usize = 40;

fn key(n: usize) -> String {
    format!("session:{n:03}")
}

/// Every fourth key is written again later, so that a lost row would bring an old value back.
fn value(n: usize, round: usize) -> Bytes {
    format!("{} {}", key(n), round * usize::from(n.is_multiple_of(4))).repeat(20).into()
}

fn large() -> Bytes {
    noise(1, (512 << 10) + 1)
}

/// The files of one store after a crash, with commits in the journal, and after a close.
async fn crashed_and_closed() -> [Contents; 2] {
    let rig = Rig::new();
    let kv = Kv::new(rig.layer().events(Events::on_startup()).layer(rig.disk().await));
    drop(kv.expirations().group("workers").await.unwrap());
    try_join_all((0..KEYS).map(|n| kv.set(key(n), value(n, 0)).into_future())).await.unwrap();
    kv.set("deleted", "value").await.unwrap();
    kv.set("expired", "value").ttl(SECOND).await.unwrap();
    kv.set_stream("stream", body("unharmed")).await.unwrap();
    kv.set("large", large()).await.unwrap();
    rig.clock.advance(SECOND);
    kv.sweep().await.unwrap();
    kv.close().await.unwrap();

    let kv = rig.open().await;
    for n in (0..KEYS).step_by(4) {
        kv.set(key(n), value(n, 1)).await.unwrap();
    }
    assert!(kv.delete("deleted").await.unwrap());
    // After a crash, damage to the last commit cannot be told from a torn write.
    kv.set("last", "").await.unwrap();
    let crashed = rig.contents();
    kv.close().await.unwrap();
    [crashed, rig.contents()]
}

/// Only the right answer or an error will do. Says whether there was an error.
async fn check(disk: &Disk, kv: &Kv) -> Result<bool, String> {
    let mut noticed = false;
    let others = [("stream", Some("unharmed".into())), ("large", Some(large())), ("deleted", None)];
    let others = others.map(|(key, value)| (key.to_owned(), value));
    for (key, expected) in (0..KEYS).map(|n| (key(n), Some(value(n, 1)))).chain(others) {
        match kv.get(&key).await {
            Ok(found) if found == expected => {}
            Err(Error::Damaged { .. }) => noticed = true,
            other => return Err(format!("{key} gave {:?}", other.map(|found| found.is_some()))),
        }
    }
    let listed: Vec<Result<Key, Error>> = kv.keys("session:").await.unwrap().collect().await;
    let is_whole = listed.iter().flatten().cloned().eq((0..KEYS).map(|n| Key::from(key(n))));
    if !is_whole && listed.iter().all(Result::is_ok) {
        return Err("the listing is wrong".into());
    }
    let limit = LogSize { events: 9, bytes: u64::MAX };
    match log(disk, LogOp::Read { from: 0, prefix: "".into(), limit }).await {
        Ok(LogReply::Page(page)) if page.events.is_empty() && page.lost == 1 => Ok(true),
        Ok(LogReply::Page(page))
            if page.events.iter().map(|event| event.value.clone()).eq([Some("value".into())]) =>
        {
            Ok(noticed)
        }
        other => Err(format!("the log gave {other:?}")),
    }
}

fn kind(path: &Path) -> String {
    let name = path.to_str().unwrap();
    if name.starts_with("streams") { "streams".into() } else { name.replace(char::is_numeric, "") }
}

#[tokio::test]
async fn a_flipped_bit_gives_no_miss_and_no_wrong_bytes_and_loses_no_stream_file() {
    let states = crashed_and_closed().await;
    let files = states.iter().flat_map(|state| state.iter().map(move |file| (state, file)));
    let files: Vec<_> = files.filter(|(_, (_, bytes))| !bytes.is_empty()).collect();
    let (mut rng, mut tally) = (fastrand::Rng::with_seed(1), BTreeMap::new());
    for &(state, (path, bytes)) in files.iter().cycle().take(repeats("DISK_FLIPS", 150)) {
        // The journal ends in zeros, and a table with what describes it.
        let used = bytes.iter().rposition(|&byte| byte != 0).unwrap() + 1;
        let reach =
            [0..bytes.len(), 0..used, used.saturating_sub(256)..used][rng.usize(..3)].clone();
        let at = rng.usize(reach);
        let mut contents = state.clone();
        contents.get_mut(path).unwrap()[at] ^= 1 << rng.u8(..8);
        let rig = Rig::with_contents(&contents);
        let streams = rig.stream_files();
        let outcome = match Disk::open(&rig.dir).await {
            Ok(disk) => {
                let kv = rig.over(&disk);
                let noticed = check(&disk, &kv).await;
                kv.close().await.unwrap();
                let noticed =
                    noticed.unwrap_or_else(|wrong| panic!("{path:?}, byte {at}: {wrong}"));
                if noticed { "a read failed" } else { "no effect" }
            }
            Err(error) => {
                let is_unknown = matches!(error, Error::UnknownFormat { .. }) && path == "FORMAT";
                assert!(
                    is_unknown || matches!(error, Error::Damaged { .. }),
                    "{path:?}, byte {at}: {error:?}"
                );
                assert!(rig.contents() == contents, "{path:?}, byte {at}: the folder was changed");
                "refused"
            }
        };
        assert_eq!(rig.stream_files(), streams, "{path:?}, byte {at}");
        *tally.entry((kind(path), outcome)).or_insert(0) += 1;
    }
    println!("{tally:?}");
}
