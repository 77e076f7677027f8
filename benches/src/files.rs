//! Large files: `ObjectLayer` over Redis beside bare object_store, and the cost of a file's tail.

use std::{
    hint::black_box,
    iter,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use clap::Args;
use futures_util::{Stream, TryStreamExt, stream};
use memory_stats::memory_stats;
use object_store::{ObjectStore, ObjectStoreExt, WriteMultipart, local::LocalFileSystem};
use tempfile::TempDir;
use tokio::{runtime::Runtime, time::sleep};
use tower::{BoxError, Layer};
use tower_ttl::{
    Error, Expiry, Kv, TtlLayer,
    protocol::Store,
    store::{Disk, Memory, ObjectLayer, Postgres, Redis},
};

use crate::{
    clusters,
    harness::{self, Comparison, Ratio, interleaved_medians},
    s3_client,
    servers::Server,
};

const MIB: usize = 1 << 20;
const CHUNK: usize = 256 << 10;
const OURS: &str = "ours";
const BARE: &str = "object_store";
const TAIL_READS: u32 = 200;
/// Short, so that the files of one round are gone before they fill the disk.
const GRACE: Duration = Duration::from_secs(4);

#[derive(Args)]
#[group(id = "files")]
pub struct Options {
    /// MiB in the large file.
    #[arg(long, default_value_t = 1024)]
    file_mib: usize,
    /// Use the S3 server on this loopback port, not a folder. It needs the bucket `files`, and the user
    /// `testuser` with the secret `testsecret`.
    #[arg(long)]
    s3_port: Option<u16>,
}

pub fn run(common: &harness::Options, options: &Options) {
    let (runtime, dir) = (Runtime::new().expect("no runtime"), TempDir::new().expect("no folder"));
    let (server, mib) = (Server::start(&[]), options.file_mib);
    let objects = open(options.s3_port, &dir).expect("no object store");
    let redis = || runtime.block_on(Redis::connect(&server.url())).expect("no Redis");
    let kv = layered(ObjectLayer::new(Arc::clone(&objects)).grace(GRACE).layer(redis()));
    if common.includes("transfers") {
        runtime.block_on(footprint(&kv, &server, mib));
        transfers(&runtime, common, (&kv, &*objects), mib);
    }

    let ratio = Ratio { heading: "large / small", of: "large", over: "1 MiB" };
    let mut table = Comparison::new(&["store"], &["1 MiB", "large"], &[ratio]);
    let mut row = |name: &str, open: &dyn Fn() -> Kv| {
        if common.includes(name) {
            table.row(&[&name], tails(&runtime, common, &open(), mib));
        }
    };
    row("objects", &|| kv.clone());
    row("Memory", &|| layered(Memory::new()));
    row("Disk", &|| {
        layered(runtime.block_on(Disk::open(dir.path().join("disk"))).expect("no Disk"))
    });
    row("Redis", &|| layered(redis()));
    let cluster = common.includes("Postgres").then(|| clusters::Server::start(&[]));
    if let Some(url) = cluster.as_ref().map(clusters::Server::url) {
        row("Postgres", &|| {
            layered(runtime.block_on(Postgres::connect(&url)).expect("no Postgres"))
        });
    }
    println!("Microseconds to read the last 16 bytes, of 1 MiB and of {mib} MiB\n\n{table}");
}

fn layered(store: impl Store) -> Kv {
    Kv::new(TtlLayer::new(Expiry::Never).layer(store))
}

fn open(s3_port: Option<u16>, dir: &TempDir) -> Result<Arc<dyn ObjectStore>, BoxError> {
    let Some(port) = s3_port else { return Ok(Arc::new(LocalFileSystem::new_with_prefix(dir)?)) };
    Ok(Arc::new(s3_client::builder(port).build()?))
}

/// Each chunk is allocated anew, as those of a request are.
fn chunks(mib: usize) -> impl Iterator<Item = Bytes> + use<> {
    let mut chunk = vec![0; CHUNK];
    fastrand::Rng::with_seed(0).fill(&mut chunk);
    iter::repeat_n(chunk, mib * MIB / CHUNK).map(Bytes::from)
}

async fn upload(kv: &Kv, key: &str, mib: usize) {
    kv.set_stream(key, stream::iter(chunks(mib).map(Ok::<_, Error>))).await.expect("an upload");
}

async fn drain<E: std::fmt::Debug>(body: impl Stream<Item = Result<Bytes, E>>, mib: usize) {
    let len = body.try_fold(0, async |len, chunk| Ok(len + black_box(chunk).len())).await;
    assert_eq!(len.expect("a download"), mib * MIB);
}

async fn download(kv: &Kv, mib: usize) {
    drain(kv.stream("large").await.expect("a read").expect("a file"), mib).await;
}

/// It runs first, while the process has used no memory for anything else.
async fn footprint(kv: &Kv, server: &Server, mib: usize) {
    let mut peak = 0;
    let watch = async {
        loop {
            peak = peak.max(memory_stats().expect("no memory statistics").physical_mem);
            sleep(Duration::from_millis(2)).await;
        }
    };
    let transfer = async {
        upload(kv, "large", mib).await;
        download(kv, mib).await;
    };
    tokio::select! { () = watch => {}, () = transfer => {} }
    let keys: Vec<Vec<u8>> = server.query(("KEYS", "*"));
    let sizes =
        keys.iter().filter_map(|key| server.query::<Option<usize>>(("MEMORY", "USAGE", key)));
    let (in_redis, peak) = (sizes.sum::<usize>(), peak / MIB);
    println!(
        "{mib} MiB up and down: at most {peak} MiB resident, and {in_redis} bytes left in Redis\n"
    );
}

/// The peer has the layer's own part size and number of parts in flight.
async fn upload_bare(objects: &dyn ObjectStore, mib: usize) {
    let upload = objects.put_multipart(&"bare".into()).await.expect("an upload");
    let mut upload = WriteMultipart::new_with_chunk_size(upload, 8 * MIB);
    for chunk in chunks(mib) {
        upload.wait_for_capacity(5).await.expect("a part");
        upload.put(chunk);
    }
    upload.finish().await.expect("an upload");
}

fn transfers(
    runtime: &Runtime,
    common: &harness::Options,
    (kv, objects): (&Kv, &dyn ObjectStore),
    mib: usize,
) {
    let ratio = Ratio { heading: "vs bare", of: OURS, over: BARE };
    let mut table = Comparison::new(&["transfer"], &[OURS, BARE], &[ratio]);
    for direction in ["upload", "download"] {
        let speeds = interleaved_medians(common.rounds, &mut [OURS, BARE], |&mut name| {
            runtime.block_on(async {
                // Removing the earlier file must not fall into either sample.
                match (direction, name) {
                    ("upload", OURS) => remove(kv).await,
                    ("upload", _) => drop(objects.delete(&"bare".into()).await),
                    _ => {}
                }
                let start = Instant::now();
                match (direction, name) {
                    ("upload", OURS) => upload(kv, "large", mib).await,
                    ("upload", _) => upload_bare(objects, mib).await,
                    (_, OURS) => download(kv, mib).await,
                    _ => {
                        drain(objects.get(&"bare".into()).await.expect("a read").into_stream(), mib)
                            .await
                    }
                }
                mib as f64 / start.elapsed().as_secs_f64()
            })
        });
        table.row(&[&direction], speeds);
    }
    runtime.block_on(objects.delete(&"bare".into())).expect("a delete");
    println!("MiB per second\n\n{table}");
}

async fn remove(kv: &Kv) {
    kv.delete("large").await.expect("a delete");
    for _ in 0..2 {
        sleep(GRACE + Duration::from_millis(100)).await;
        kv.sweep().await.expect("a sweep");
    }
}

fn tails(runtime: &Runtime, common: &harness::Options, kv: &Kv, mib: usize) -> Vec<f64> {
    let mut files = [("small", 1), ("large", mib)];
    files.iter().for_each(|(key, mib)| runtime.block_on(upload(kv, key, *mib)));
    let times = interleaved_medians(common.rounds, &mut files, |&mut (key, _)| {
        runtime.block_on(async {
            let start = Instant::now();
            for _ in 0..TAIL_READS {
                let tail = kv.stream(key).last(16).await.expect("a read").expect("a file");
                assert_eq!(tail.into_bytes().await.expect("a download").len(), 16);
            }
            start.elapsed().as_secs_f64() * 1e6 / f64::from(TAIL_READS)
        })
    });
    runtime.block_on(kv.clear().into_future()).expect("a clear");
    times
}
