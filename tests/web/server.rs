//! The example server's values and blobs. It runs on the system clock.

use std::time::{SystemTime, UNIX_EPOCH};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tower_ttl::{
    Kv,
    protocol::Store,
    store::{Disk, Memory},
};

use crate::{
    eventually::eventually,
    examples::server::app,
    rig::{Checked, Site, answer, secs},
};

const ROUTES: [&str; 2] = ["/kv", "/blobs"];

pub(crate) async fn serve(store: impl Store) -> (Site, Kv) {
    let (routes, kv) = app(store);
    (Site::serve(routes).await, kv)
}

async fn on_each_store(check: impl AsyncFn(Site, &str) -> Checked) -> Checked {
    let dir = tempfile::tempdir()?;
    #[cfg(feature = "postgres")]
    let postgres = {
        use crate::postgres_servers::{Server, fresh_name};
        let builder = tower_ttl::store::Postgres::builder().schema(fresh_name());
        builder.connect(&Server::shared().url()).await?
    };
    for (site, kv) in [
        serve(Memory::new()).await,
        serve(Disk::open(dir.path()).await?).await,
        #[cfg(feature = "postgres")]
        serve(postgres).await,
    ] {
        for route in ROUTES {
            check(site.clone(), route).await?;
        }
        kv.close().await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_root_lists_routes_that_exist() -> Checked {
    let (site, _) = serve(Memory::new()).await;
    let listing = site.text("GET /").await;
    assert!(["/kv/", "/blobs/", "/events"].iter().all(|route| listing.contains(route)));
    for line in listing.lines() {
        site.put("/kv/KEY", "v").await;
        let request = line.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
        let request = request.replace("SECONDS", "60").replace("MS", "4000000000000");
        site.request(&request).send().await?.error_for_status()?;
    }
    Ok(())
}

#[tokio::test]
async fn a_file_comes_back_byte_for_byte_until_it_is_deleted() -> Checked {
    // Past axum's default body limit.
    let mut large = vec![0; 3 << 20];
    fastrand::Rng::with_seed(1).fill(&mut large);
    let envelope = include_bytes!("../fixtures/envelope-v1-fixed.bin").to_vec();
    on_each_store(async |site, route| {
        let [get, head, delete] = ["GET", "HEAD", "DELETE"].map(|verb| format!("{verb} {route}/f"));
        for file in [&large, &envelope, &Vec::new()] {
            site.put(&format!("{route}/f"), file.clone()).await;
            assert!(site.request(&get).send().await?.error_for_status()?.bytes().await? == file);
            let head = site.request(&head).send().await?.error_for_status()?;
            assert_eq!(head.headers()["content-length"], file.len().to_string());
        }
        assert_eq!(site.status(&delete).await, 204);
        for line in [get, head, delete] {
            assert_eq!(site.status(&line).await, 404);
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn an_expired_value_leaves_the_store_unread_and_gives_404() {
    let memory = Memory::new();
    let (site, _) = serve(memory.clone()).await;
    site.put("/kv/stays", "v").await;
    for route in ROUTES {
        site.put(&format!("{route}/k?ttl=0.05"), "v").await;
        eventually("the expired entries are reclaimed", async || memory.len() == 1).await;
        assert_eq!(site.status(&format!("GET {route}/k")).await, 404);
    }
}

#[tokio::test]
async fn the_query_sets_the_expiry() -> Checked {
    let (site, kv) = serve(Memory::new()).await;
    let at = (SystemTime::now() + secs(900)).duration_since(UNIX_EPOCH)?.as_millis();
    let (absolute, both) = (format!("expiresAt={at}"), format!("expiresAt={at}&ttl=300"));
    let cases =
        [("", 3600), ("ttl=600&x=y", 600), ("TTL=120.0", 120), (&absolute, 900), (&both, 300)];
    for route in ROUTES {
        for (query, seconds) in cases {
            site.put(&format!("{route}/k?{query}"), "v").await;
            let left = kv.ttl("k").await?.unwrap().left().unwrap();
            assert!((secs(seconds - 60)..=secs(seconds)).contains(&left), "{query}: {left:?}");
        }
        for query in ["ttl=0", "ttl=-1", "expiresAt=1"] {
            site.put(&format!("{route}/k?{query}"), "v").await;
            assert!(!kv.has("k").await?, "{query}");
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_bad_ttl_gives_400_with_the_reason_and_keeps_the_old_value() {
    let (site, _) = serve(Memory::new()).await;
    site.put("/kv/k", "old").await;
    for route in ROUTES {
        for query in [
            "ttl=soon",
            "ttl=",
            "ttl",
            "ttl=NaN",
            "ttl=inf",
            "ttl=1e307",
            "ttl=5s",
            "ttl=1&ttl=2",
            "expiresAt=x",
        ] {
            let (status, reason) =
                answer(site.request(&format!("PUT {route}/k?{query}")).body("new")).await;
            assert!(
                status == 400 && reason.starts_with("invalid TTL"),
                "{query}: {status} {reason}"
            );
            assert_eq!(site.text("GET /kv/k").await, "old");
        }
    }
}

#[tokio::test]
async fn odd_keys_are_only_data() -> Checked {
    on_each_store(async |site, route| {
        let keys =
            ["a/b", "a/b/", "..%2Fup", "two%0Alines", "nul%00", "%E2%9C%93", "*", "a+b", "a%20b"];
        for key in keys {
            site.put(&format!("{route}/{key}"), key).await;
        }
        for key in keys {
            assert_eq!(site.text(&format!("GET {route}/{key}")).await, key);
        }
        assert_eq!(site.status(&format!("PUT {route}/%FF")).await, 400);
        let (status, reason) = site.ask(&format!("PUT {route}/{}", "k".repeat(16_385))).await;
        assert!(status == 413 && reason.contains("16384"), "{status} {reason}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_cut_upload_keeps_the_old_value() -> Checked {
    on_each_store(async |site, route| {
        site.put("/kv/k", "old").await;
        for rest in
            ["content-length: 99\r\n\r\nnew", "transfer-encoding: chunked\r\n\r\n3\r\nnew\r\n"]
        {
            let mut socket = TcpStream::connect(&site.address).await?;
            socket
                .write_all(format!("PUT {route}/k HTTP/1.1\r\nhost: test\r\n{rest}").as_bytes())
                .await?;
            socket.shutdown().await?;
            let mut reply = String::new();
            socket.read_to_string(&mut reply).await?;
            assert!(reply.is_empty() || reply.starts_with("HTTP/1.1 400"), "{reply}");
            assert_eq!(site.text("GET /kv/k").await, "old");
        }
        Ok(())
    })
    .await
}

#[tokio::test]
async fn no_cache_may_share_a_value_or_outlive_it() -> Checked {
    on_each_store(async |site, route| {
        let control = async |ttl: &str| -> Result<String, tower::BoxError> {
            site.put(&format!("{route}/k?ttl={ttl}"), "v").await;
            let response = site.request(&format!("GET {route}/k")).send().await?;
            Ok(response.headers()["cache-control"].to_str()?.into())
        };
        let expiring = control("600").await?;
        let max_age: u64 = expiring.strip_prefix("private, max-age=").unwrap().parse()?;
        assert!((540..=600).contains(&max_age));
        assert_eq!(control("1e15").await?, "private");
        Ok(())
    })
    .await
}
