//! The example server's `/events`.

use serde_json::{Value as Json, json};
use tower_ttl::store::Memory;

use crate::{
    rig::{Checked, Site},
    server::serve,
};

struct Listener {
    response: reqwest::Response,
    unread: Vec<u8>,
}

impl Listener {
    async fn new(site: &Site, query: &str) -> Self {
        let response = site.request(&format!("GET /events{query}")).send().await.unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self { response, unread: Vec::new() }
    }

    async fn next(&mut self) -> Json {
        loop {
            while let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.unread.drain(..=end).collect();
                if let Some(data) = line.strip_prefix(b"data:") {
                    return serde_json::from_slice(data).unwrap();
                }
            }
            self.unread.extend(self.response.chunk().await.unwrap().unwrap());
        }
    }
}

#[tokio::test]
async fn every_listener_and_every_group_gets_each_event() {
    let (site, _) = serve(Memory::new()).await;
    let mut listeners = Vec::new();
    for query in ["", "", "?group=a", "?group=b"] {
        listeners.push(Listener::new(&site, query).await);
    }
    for (path, key, value) in
        [("/kv/a%0A%0Ab", "a\n\nb", json!("x\r\n\ndata: y")), ("/blobs/f", "f", Json::Null)]
    {
        site.put(&format!("{path}?ttl=0.05"), "x\r\n\ndata: y").await;
        for listener in &mut listeners {
            let event = listener.next().await;
            let at = event["expiresAt"].as_u64().unwrap();
            assert_eq!(event, json!({ "key": key, "value": value, "expiresAt": at }));
        }
    }
}

#[tokio::test]
async fn members_of_a_group_share_its_events() {
    let (site, _) = serve(Memory::new()).await;
    let (mut one, mut two) =
        (Listener::new(&site, "?group=g").await, Listener::new(&site, "?group=g").await);
    for key in ["a", "b", "c", "d"] {
        site.put(&format!("/kv/{key}?ttl=0.05"), "v").await;
        let event = tokio::select! { event = one.next() => event, event = two.next() => event };
        assert_eq!(event["key"], key);
    }
}

#[tokio::test]
async fn bytes_that_are_not_text_come_as_base64() -> Checked {
    let (site, kv) = serve(Memory::new()).await;
    let mut listener = Listener::new(&site, "").await;
    kv.set(b"\xff", &b"\xfe\0"[..]).ttl(std::time::Duration::from_millis(50)).await?;
    let event = listener.next().await;
    assert_eq!([&event["key"], &event["value"]], [&Json::Null; 2]);
    assert_eq!([&event["keyBase64"], &event["valueBase64"]], ["/w==", "/gA="]);
    Ok(())
}

#[tokio::test]
async fn a_client_that_reconnects_is_told_that_it_may_have_missed_events() -> Checked {
    let (site, _) = serve(Memory::new()).await;
    for line in ["GET /events", "GET /events?group=g"] {
        let first = site.request(line).send().await?.chunk().await?.unwrap();
        let id = str::from_utf8(&first)?.strip_prefix("id:").unwrap().trim();
        let mut again = site.request(line).header("last-event-id", id).send().await?;
        assert_eq!(again.chunk().await?.unwrap(), "event: lost\ndata: {\"count\":null}\n\n");
    }
    Ok(())
}
