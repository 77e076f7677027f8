//! `web::serve`: ranges, conditions, caching and active content.

use axum::{
    Router,
    http::{Response, request::Parts},
    routing::any,
};
use bytes::Bytes;
use tower_ttl::{ByteStream, Expiry, Kv, store::Memory, web};

use crate::{
    examples::server::app,
    rig::{Checked, call, clocked, secs},
};

/// Serves the key `file`: by default, for shared caches, and with active content.
fn routes(kv: &Kv) -> Router {
    let kv = kv.clone();
    Router::new().fallback(any(async move |parts: Parts| {
        let serve = web::serve(&kv, "file", &parts);
        match parts.uri.path() {
            "/public" => serve.public().await,
            "/active" => serve.allow_active_content().await,
            _ => serve.await,
        }
    }))
}

async fn store(kv: &Kv, content: &'static str) {
    kv.set_stream("file", ByteStream::from(Bytes::from(content))).await.unwrap();
}

fn header<'a>(response: &'a Response<String>, name: &str) -> &'a str {
    response.headers().get(name).map_or("", |value| value.to_str().unwrap())
}

#[tokio::test]
async fn a_range_is_served_cut_refused_or_ignored() {
    let (kv, _) = clocked(Memory::new());
    let ignored = ["bytes=5-2", "bytes=0-1,4-5", "bytes=", "bytes=-", "bytes=x-3", "lines=1-2"];
    let cases = [
        ("bytes=2-4", 206, "bytes 2-4/10", "234"),
        ("bytes=7-", 206, "bytes 7-9/10", "789"),
        ("bytes=-2", 206, "bytes 8-9/10", "89"),
        ("bytes=-11", 206, "bytes 0-9/10", "0123456789"),
        ("bytes=9-18446744073709551615", 206, "bytes 9-9/10", "9"),
        ("bytes=10-", 416, "bytes */10", ""),
        ("bytes=11-12", 416, "bytes */10", ""),
        ("bytes=-0", 416, "bytes */10", ""),
    ];
    store(&kv, "0123456789").await;
    for (range, status, content_range, body) in
        cases.into_iter().chain(ignored.map(|range| (range, 200, "", "0123456789")))
    {
        let response = call(&routes(&kv), "GET /", &[("range", range)], "").await;
        let seen =
            (response.status().as_u16(), header(&response, "content-range"), &**response.body());
        assert_eq!(seen, (status, content_range, body), "{range}");
        assert_eq!(header(&response, "content-length"), body.len().to_string(), "{range}");
    }
    store(&kv, "").await;
    for (range, status) in [("bytes=0-", 416), ("bytes=-1", 200)] {
        assert_eq!(call(&routes(&kv), "GET /", &[("range", range)], "").await.status(), status);
    }
}

#[tokio::test]
async fn a_head_has_the_headers_of_a_whole_get() {
    let (kv, _) = clocked(Memory::new());
    store(&kv, "0123456789").await;
    let get = call(&routes(&kv), "GET /", &[], "").await;
    let head = call(&routes(&kv), "HEAD /", &[("range", "bytes=1-2")], "").await;
    assert_eq!((head.status(), head.headers(), &**head.body()), (get.status(), get.headers(), ""));
    assert_eq!((header(&head, "content-length"), header(&head, "accept-ranges")), ("10", "bytes"));
    let post = call(&routes(&kv), "POST /", &[], "").await;
    assert_eq!((post.status().as_u16(), header(&post, "allow")), (405, "GET, HEAD"));
}

#[tokio::test]
async fn conditions_compare_the_content() {
    let (kv, _) = clocked(Memory::new());
    let etag = async || header(&call(&routes(&kv), "HEAD /", &[], "").await, "etag").to_owned();
    store(&kv, "old").await;
    let old = etag().await;
    store(&kv, "new").await;
    let new = etag().await;
    let (weak, list) = (format!("W/{new}"), format!("{old}, {new}"));
    for (name, value, status) in [
        ("if-none-match", &*new, 304),
        ("if-none-match", &weak, 304),
        ("if-none-match", &list, 304),
        ("if-none-match", "*", 304),
        ("if-none-match", &old, 206),
        ("if-none-match", "\"a b\"", 206),
        ("if-range", &new, 206),
        ("if-range", &old, 200),
        ("if-range", &weak, 200),
        ("if-range", "Fri, 31 Dec 9999 23:59:59 GMT", 200),
        ("if-range", "junk", 200),
        ("if-match", &list, 206),
        ("if-match", &old, 412),
    ] {
        let response =
            call(&routes(&kv), "GET /", &[(name, value), ("range", "bytes=1-")], "").await;
        assert_eq!(response.status(), status, "{name}: {value}");
        let body = [(200, "new"), (206, "ew")].into_iter().find(|(with, _)| *with == status);
        assert_eq!(response.body(), body.map_or("", |(_, body)| body));
        assert_eq!(header(&response, "etag"), if status == 412 { "" } else { &new });
    }
}

#[tokio::test]
async fn no_cache_outlives_the_value() -> Checked {
    let (kv, clock) = clocked(Memory::new());
    let control = async |line, headers| {
        let response = call(&routes(&kv), line, headers, "").await;
        (response.status().as_u16(), header(&response, "cache-control").to_owned())
    };
    store(&kv, "v").await;
    clock.advance(secs(20));
    assert_eq!(control("GET /", &[]).await, (200, "private, max-age=40".into()));
    assert_eq!(
        control("GET /", &[("if-none-match", "*")]).await,
        (304, "private, max-age=40".into())
    );
    assert_eq!(control("GET /public", &[]).await, (200, "public, max-age=40".into()));
    clock.advance(secs(40));
    assert_eq!(control("GET /", &[("if-none-match", "*")]).await, (404, "no-store".into()));
    kv.set("file", "v").ttl(Expiry::Never).await?;
    assert_eq!(control("GET /", &[]).await, (200, "private".into()));
    Ok(())
}

#[tokio::test]
async fn a_tag_that_spans_two_header_lines_matches_nothing() -> Checked {
    let (kv, _) = clocked(Memory::new());
    kv.set("file", "v").await?;
    let lines = [("if-none-match", "\"a"), ("if-none-match", "b\"")];
    assert_eq!(call(&routes(&kv), "GET /", &lines, "").await.status(), 200);
    Ok(())
}

#[tokio::test]
async fn active_content_runs_only_on_request() -> Checked {
    let (kv, _) = clocked(Memory::new());
    let opaque = "application/octet-stream";
    for (stored, served, is_inline) in [
        ("image/png", "image/png", true),
        ("Text/Plain ; charset=utf-8", "Text/Plain ; charset=utf-8", true),
        ("video/mp4", "video/mp4", true),
        ("TEXT/HTML", "TEXT/HTML", false),
        ("image/svg+xml", "image/svg+xml", false),
        ("audio/x+xml", "audio/x+xml", false),
        ("image/png;a, text/html", "image/png;a, text/html", false),
        ("text/JavaScript", opaque, false),
        ("text/css", opaque, false),
    ] {
        kv.set("file", "<script>").content_type(stored).await?;
        let response = call(&routes(&kv), "GET /", &[], "").await;
        assert_eq!(header(&response, "content-type"), served);
        assert_eq!(header(&response, "x-content-type-options"), "nosniff");
        let is_contained = header(&response, "content-disposition") == "attachment"
            && header(&response, "content-security-policy").contains("sandbox");
        assert_eq!(is_contained, !is_inline, "{stored}");

        let response = call(&routes(&kv), "GET /active", &[], "").await;
        assert_eq!(header(&response, "content-type"), stored);
        assert_eq!(header(&response, "content-disposition"), "");
    }
    Ok(())
}

#[tokio::test]
async fn the_example_server_keeps_a_blobs_type_and_serves_ranges() {
    let (app, _) = app(Memory::new());
    let put = async |kind| call(&app, "PUT /blobs/a", &[("content-type", kind)], "picture").await;
    assert_eq!(put("image/png").await.status(), 204);
    let refused = put("png").await;
    assert!(refused.status() == 400 && refused.body().contains("type/subtype"));
    let part = call(&app, "GET /blobs/a", &[("range", "bytes=0-2")], "").await;
    assert_eq!((header(&part, "content-type"), &**part.body()), ("image/png", "pic"));
}
