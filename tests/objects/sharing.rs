//! The file share as two instances on one Redis and one bucket, with curl as its client.

use std::{fs, net::SocketAddr, path::Path};

use tempfile::TempDir;
use tokio::{net::TcpListener, process::Command};
use tower::Layer;
use tower_ttl::{
    Expiry, Kv, TtlLayer,
    store::{ObjectLayer, Redis},
};

use crate::{
    file_share::app,
    redis::Server,
    rig::{Checked, body, noise},
    s3::S3,
};

async fn instance(server: &Server, s3: &S3) -> SocketAddr {
    let app = app(s3.objects(), Redis::connect(&server.url()).await.unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());
    address
}

/// Gives curl's exit code, and what it printed.
async fn curl(dir: &Path, args: &[&str]) -> (i32, String) {
    let mut command = Command::new("curl");
    let output =
        command.args(["-q", "-s", "--noproxy", "*"]).args(args).current_dir(dir).output().await;
    let output = output.expect("the tests need curl");
    (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_download_resumes_on_another_instance_unless_the_file_was_replaced() -> Checked {
    let (server, s3, dir) = (Server::start(&[]), S3::start(), TempDir::new()?);
    let (one, two, dir) = (instance(&server, &s3).await, instance(&server, &s3).await, dir.path());
    let (old, new) = (noise(1, 300_000), noise(2, 300_000));
    fs::write(dir.join("old"), &old)?;
    let (_, link) = curl(
        dir,
        &["--data-binary", "@old", "-H", "content-type: video/mp4", &format!("{one}/new?ttl=600")],
    )
    .await;
    let (one, two) = (format!("{one}{}", link.trim()), format!("{two}{}", link.trim()));

    let start = ["-r", "0-99999", "-o", "part", "-w", "%{content_type} %header{etag}", &one];
    let (_, seen) = curl(dir, &start).await;
    let if_range = format!("If-Range: {}", seen.strip_prefix("video/mp4 ").unwrap());
    let resume =
        ["-C", "-", "-o", "part", "-H", &if_range, "-w", "%{http_code} %{size_download}", &two];
    assert_eq!(curl(dir, &resume).await, (0, "206 200000".into()));
    assert!(fs::read(dir.join("part"))? == old);

    let stored: Vec<Vec<u8>> = server.query(("KEYS", "*"));
    let used: usize =
        stored.iter().map(|key| server.query::<usize>(("MEMORY", "USAGE", key))).sum();
    assert!(used < 4096, "{used} bytes in Redis");

    // The whole new file comes, which curl refuses to append to its part of the old one.
    curl(dir, &start).await;
    let store = ObjectLayer::new(s3.objects()).layer(Redis::connect(&server.url()).await?);
    let kv = Kv::new(TtlLayer::new(Expiry::Never).layer(store));
    assert!(
        kv.set_stream(link.trim().trim_start_matches('/'), body(new.clone())).if_present().await?
    );
    let (code, seen) = curl(dir, &resume).await;
    assert!(code == 33 && seen.starts_with("200"), "{code} {seen}");
    assert!(fs::read(dir.join("part"))? == old[..100_000]);
    curl(dir, &["-o", "part", "-r", "100000-", "-H", &if_range, &two]).await;
    assert!(fs::read(dir.join("part"))? == new);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_link_lasts_a_day_at_most_and_a_bad_upload_gets_none() -> Checked {
    let (server, s3, dir) = (Server::start(&[]), S3::start(), TempDir::new()?);
    let (site, dir) = (instance(&server, &s3).await, dir.path());
    let (_, link) = curl(dir, &["-d", "text", &format!("{site}/new?ttl=1e9")]).await;
    let control = ["-o", "body", "-w", "%header{cache-control}", &format!("{site}{}", link.trim())];
    let max_age: u32 =
        curl(dir, &control).await.1.strip_prefix("private, max-age=").unwrap().parse()?;
    assert!((86_000..=86_400).contains(&max_age));

    let status = async |args: &[&str]| {
        curl(dir, &[args, &["-o", "body", "-w", "%{http_code}"]].concat()).await.1
    };
    assert_eq!(
        status(&["-d", "text", "-H", "content-type: junk", &format!("{site}/new")]).await,
        "400"
    );
    assert_eq!(status(&[&format!("{site}/unknown")]).await, "404");
    Ok(())
}
