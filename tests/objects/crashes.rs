//! Instances that are killed during uploads, copies and deletes.

use std::{
    env,
    process::{Child, Command},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use object_store::ObjectStore;
use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{
    Error, Expiry, Kv, TtlLayer,
    store::{ObjectLayer, Redis},
};

use crate::{
    eventually::eventually,
    redis::Server,
    rig::{ALONE, Checked, body, noise, paths},
    s3::{self, S3},
};

const TEST: &str = "crashes::each_live_file_is_whole_and_the_bucket_ends_up_empty";
/// Tells a process to play an instance: the URL of Redis, and the place in S3.
const CHILD: &str = "OBJECTS_TEST_CHILD";
const KEYS: u8 = 12;
const GRACE: Duration = Duration::from_secs(3);

async fn instance(redis: &str, objects: Arc<dyn ObjectStore>) -> Kv {
    let objects = ObjectLayer::new(objects).grace(GRACE).object_size(4096);
    Kv::new(TtlLayer::new(Expiry::Never).layer(objects.layer(Redis::connect(redis).await.unwrap())))
}

/// It starts with the seed of its length and of the rest.
fn file(seed: u64) -> Vec<u8> {
    [&seed.to_be_bytes()[..], &noise(seed, seed as usize % 20_000)].concat()
}

async fn churn(kv: &Kv) {
    loop {
        let [key, other] = [(); 2].map(|()| [fastrand::u8(..KEYS)]);
        let _: Result<(), Error> = match fastrand::u8(..8) {
            0..4 => kv.set_stream(key, body(file(fastrand::u64(..)))).await,
            4 | 5 => kv.copy(key, other).await,
            6 => kv.rename(key, other).await,
            _ => kv.delete(key).await.map(drop),
        };
    }
}

/// It is killed when this is dropped.
struct Instance(Child);

impl Drop for Instance {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Gives how many there are.
async fn check_live_files(kv: &Kv) -> Result<usize, Error> {
    let mut live = 0;
    for key in 0..KEYS {
        if let Some(stored) = kv.get([key]).await? {
            assert!(stored == file(u64::from_be_bytes(*stored.first_chunk().unwrap())));
            live += 1;
        }
    }
    Ok(live)
}

#[tokio::test(flavor = "multi_thread")]
async fn each_live_file_is_whole_and_the_bucket_ends_up_empty() -> Checked {
    if let Ok(places) = env::var(CHILD) {
        let (redis, place) = places.split_once(' ').unwrap();
        let kv = instance(redis, s3::connect(place)).await;
        join_all([churn(&kv), churn(&kv)]).await;
    }
    let _alone = ALONE.lock().await;
    let (server, s3) = (Server::start(&[]), S3::start());
    let start = || {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args([TEST, "--exact"]).env(CHILD, format!("{} {}", server.url(), s3.place));
        Instance(command.stdout(std::process::Stdio::null()).spawn().unwrap())
    };
    let kills = env::var("OBJECT_KILLS").map_or(16, |kills| kills.parse().unwrap());
    let (kv, mut instances) = (instance(&server.url(), s3.objects()).await, [start(), start()]);
    let mut rng = fastrand::Rng::with_seed(0);
    for _ in 0..kills {
        sleep(Duration::from_millis(rng.u64(100..400))).await;
        let victim = &mut instances[rng.usize(..2)];
        assert_eq!(victim.0.try_wait()?, None, "an instance ended by itself");
        *victim = start();
        check_live_files(&kv).await?;
    }
    drop(instances);

    // Only the objects of live files stay, and those are whole.
    let objects = s3.objects();
    let streams = async || {
        let mut paths = paths(&*objects).await;
        paths.retain(|path| path.as_ref().ends_with("-0"));
        paths.len()
    };
    let live = check_live_files(&kv).await?;
    assert!(live > 0 && streams().await > live, "the instances did too little");
    eventually("the debris has gone", async || kv.sweep().await.is_ok() && streams().await <= live)
        .await;
    assert_eq!(check_live_files(&kv).await?, live);

    for key in 0..KEYS {
        kv.expire([key], Duration::from_millis(100)).await?;
    }
    kv.close().await?;
    let next = instance(&server.url(), s3.objects()).await;
    let is_empty = async || next.sweep().await.is_ok() && paths(&*objects).await.is_empty();
    eventually("the bucket is empty", is_empty).await;
    Ok(())
}
