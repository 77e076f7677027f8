//! The examples of tokens and of a read-through cache.

use std::collections::HashSet;

use futures_util::future::join_all;
use tower_ttl::store::Memory;

use crate::{
    examples::{read_through, tokens},
    rig::{Checked, Site, clocked, secs},
};

async fn race(site: &Site, line: &str) -> Vec<(u16, String)> {
    join_all((0..20).map(|_| site.ask(line))).await
}

#[tokio::test]
async fn a_token_is_redeemed_once_and_only_in_time() {
    let (kv, clock) = clocked(Memory::new());
    let site = Site::serve(tokens::app(kv)).await;
    let (prompt, late) = (site.text("POST /reset/ada").await, site.text("POST /reset/ada").await);
    let mut answers = race(&site, &format!("POST /redeem/{prompt}")).await;
    answers.retain(|(status, _)| *status != 404);
    assert_eq!(answers, [(200, "ada".into())]);
    clock.advance(secs(60));
    assert_eq!(site.status(&format!("POST /redeem/{late}")).await, 404);
}

#[tokio::test]
async fn an_idempotency_key_gives_the_same_order_for_a_day() {
    let (kv, clock) = clocked(Memory::new());
    let site = Site::serve(tokens::app(kv)).await;
    let mut answers = race(&site, "POST /orders/k").await;
    answers.retain(|(status, _)| ![200, 409].contains(status));
    let [(201, order)] = &answers[..] else { panic!("{answers:?}") };
    clock.advance(secs(86_399));
    assert_eq!(&site.text("POST /orders/k").await, order);
    clock.advance(secs(1));
    assert_eq!(site.status("POST /orders/k").await, 201);
}

#[tokio::test]
async fn a_report_is_compiled_once_until_it_expires_or_is_deleted() -> Checked {
    let (kv, clock) = clocked(Memory::new());
    let site = Site::serve(read_through::app(kv)).await;
    let mut editions: HashSet<_> = race(&site, "GET /reports/r").await.into_iter().collect();
    assert_eq!(editions.len(), 1);
    let cached = site.request("GET /reports/r").send().await?;
    let max_age = cached.headers()["cache-control"].to_str()?.strip_prefix("private, max-age=");
    assert!((54..=60).contains(&max_age.unwrap().parse::<u64>()?));
    clock.advance(secs(60));
    assert!(editions.insert((200, site.text("GET /reports/r").await)));
    site.text("DELETE /reports/r").await;
    assert!(editions.insert((200, site.text("GET /reports/r").await)));
    Ok(())
}
