//! A folder and a clock, and what the tests need to look into them.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fmt::Debug,
    fs,
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use bytes::Bytes;
use futures_util::{Stream, stream};
use miniz_oxide::inflate::decompress_to_vec_zlib;
use tempfile::TempDir;
use tower::Layer;
use tower_ttl::{
    Clock, Error, Expiry, Kv, TtlLayer,
    protocol::Store,
    store::{Disk, Fanout},
    testing::ManualClock,
};

pub(crate) use crate::requests::{indexed, stored, tagged};

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const TTL: Duration = Duration::from_secs(10);

pub(crate) struct Rig {
    pub(crate) dir: TempDir,
    pub(crate) clock: ManualClock,
}

impl Rig {
    pub(crate) fn new() -> Self {
        Self { dir: TempDir::new().unwrap(), clock: clock() }
    }

    pub(crate) async fn disk(&self) -> Disk {
        Disk::open(&self.dir).await.unwrap()
    }

    pub(crate) fn layer(&self) -> TtlLayer {
        TtlLayer::new(TTL).clock(self.clock.clone())
    }

    pub(crate) fn over(&self, disk: &Disk) -> Kv {
        Kv::new(self.layer().layer(disk.clone()))
    }

    pub(crate) async fn open(&self) -> Kv {
        self.over(&self.disk().await)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn stream_files(&self) -> Vec<PathBuf> {
        files_in(&self.path("streams"))
    }

    /// Every file in the folder with its bytes, by its path from there.
    pub(crate) fn contents(&self) -> Contents {
        let relative = |path: &Path| path.strip_prefix(&self.dir).unwrap().to_owned();
        let read = |path: PathBuf| Some((relative(&path), fs::read(path).ok()?));
        files_under(self.dir.path()).into_iter().filter_map(read).collect()
    }

    /// A copy of a folder in `tests/fixtures`, whose files but `FORMAT` are compressed.
    pub(crate) fn of_fixture(name: &str) -> Self {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
        let read = |file: PathBuf| {
            let (name, bytes) = (file.strip_prefix(&fixture).unwrap(), fs::read(&file).unwrap());
            match name.extension() {
                Some(_) => (name.with_extension(""), decompress_to_vec_zlib(&bytes).unwrap()),
                None => (name.to_owned(), bytes),
            }
        };
        Self::with_contents(&files_under(&fixture).into_iter().map(read).collect())
    }

    /// A new folder with these files. Those of an open store are what a crash would leave.
    pub(crate) fn with_contents(contents: &Contents) -> Self {
        let rig = Self::new();
        fs::create_dir(rig.path("streams")).unwrap();
        for (path, bytes) in contents {
            let path = rig.dir.path().join(path);
            if path.ends_with("data/current") {
                fs::create_dir_all(rig.path("data/tables")).unwrap();
            }
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        rig
    }
}

pub(crate) type Contents = BTreeMap<PathBuf, Vec<u8>>;

/// Keeps the folders of stores for as long as a suite runs.
#[derive(Default)]
pub(crate) struct Folders(RefCell<Vec<TempDir>>);

impl Folders {
    pub(crate) async fn fresh(&self) -> Disk {
        let dir = TempDir::new().unwrap();
        let disk = Disk::open(&dir).await.unwrap();
        self.0.borrow_mut().push(dir);
        disk
    }
}

pub(crate) fn tiers(clock: impl Clock, memory: impl Store, disk: impl Store) -> Fanout {
    let front = TtlLayer::new(Expiry::Never).max_ttl(SECOND).clock(clock);
    Fanout::new().target("memory", front.layer(memory)).target("disk", disk).repair()
}

/// Starts at the same time in every process.
pub(crate) fn clock() -> ManualClock {
    ManualClock::new(UNIX_EPOCH + Duration::from_secs(1_800_000_000))
}

/// The layer over `dir`, with a clock that stands still.
pub(crate) async fn open_at(dir: &Path) -> Kv {
    Kv::new(TtlLayer::new(TTL).clock(clock()).layer(Disk::open(dir).await.unwrap()))
}

pub(crate) fn files_in(dir: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(dir).into_iter().flatten();
    let mut paths: Vec<_> = files.map(|file| file.unwrap().path()).collect();
    paths.sort();
    paths
}

pub(crate) fn files_under(dir: &Path) -> Vec<PathBuf> {
    let under = |path: PathBuf| if path.is_dir() { files_under(&path) } else { vec![path] };
    files_in(dir).into_iter().flat_map(under).collect()
}

/// How often a test repeats itself: `usual` times, or as the variable `name` says.
pub(crate) fn repeats(name: &str, usual: usize) -> usize {
    std::env::var(name).map_or(usual, |count| count.parse().expect(name))
}

pub(crate) fn noise(seed: u64, len: usize) -> Bytes {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes.into()
}

pub(crate) fn body(bytes: impl Into<Bytes>) -> impl Stream<Item = Result<Bytes, Error>> {
    let bytes = bytes.into();
    let chunks: Vec<_> = bytes.chunks(40_000).map(|chunk| Ok(bytes.slice_ref(chunk))).collect();
    stream::iter(chunks)
}

pub(crate) async fn left(kv: &Kv, key: &str) -> Option<Duration> {
    kv.ttl(key).await.unwrap().expect("the key is live").left()
}

#[track_caller]
pub(crate) fn assert_damaged<T: Debug>(result: Result<T, Error>) {
    assert!(matches!(result, Err(Error::Damaged { .. })), "{result:?}");
}
