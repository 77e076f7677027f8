//! Storing a stream, beside writing and syncing a plain file.

use std::{
    fs::{self, File},
    io::{self, Write},
    iter,
    path::Path,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::stream;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tower_ttl::Kv;

use super::contenders::{DEFAULT_CACHE, OURS, open};
use crate::harness::{Comparison, Options, Ratio, interleaved_medians};

const FILE: &str = "file";

type Chunks = iter::RepeatN<Bytes>;

pub fn run(runtime: &Runtime, options: &Options, mib: usize) {
    let dir = TempDir::new().expect("a folder");
    let kv = runtime.block_on(open(&dir.path().join("store"), DEFAULT_CACHE));
    let mut names: Vec<_> =
        [OURS, FILE].into_iter().filter(|name| options.includes(name)).collect();
    let ratio = Ratio { heading: "vs file", of: OURS, over: FILE };
    let mut table = Comparison::new(&["MiB", "chunk, KiB"], &names, &[ratio]);
    for kib in [16, 1024] {
        let mut chunk = vec![0; kib << 10];
        fastrand::Rng::with_seed(0).fill(&mut chunk);
        let chunks = iter::repeat_n(Bytes::from(chunk), (mib << 10) / kib);
        let speeds = interleaved_medians(options.rounds, &mut names, |&mut name| {
            let time = match name {
                OURS => runtime.block_on(upload(&kv, chunks.clone())),
                _ => write_file(&dir.path().join(FILE), chunks.clone()).expect("a plain file"),
            };
            mib as f64 / time.as_secs_f64()
        });
        table.row(&[&mib, &kib], speeds);
    }
    runtime.block_on(kv.close().into_future()).expect("Disk closes");
    println!("Storing a stream, MiB per second\n\n{table}");
}

async fn upload(kv: &Kv, chunks: Chunks) -> Duration {
    let start = Instant::now();
    kv.set_stream("key", stream::iter(chunks.map(io::Result::Ok))).await.expect("an upload");
    let time = start.elapsed();
    assert!(kv.delete("key").await.expect("a delete"));
    // The write waits for the file to be closed, which must not fall into the next sample.
    kv.set("other", "").await.expect("a write");
    time
}

fn write_file(path: &Path, mut chunks: Chunks) -> io::Result<Duration> {
    let start = Instant::now();
    let mut file = File::create(path)?;
    chunks.try_for_each(|chunk| file.write_all(&chunk))?;
    file.sync_data()?;
    let time = start.elapsed();
    fs::remove_file(path)?;
    Ok(time)
}
