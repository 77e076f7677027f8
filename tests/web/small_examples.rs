//! The examples of tokens and of a read-through cache.

use std::collections::HashSet;

use futures_util::future::join_all;
use tower_ttl::{store::Memory, testing::Faulty};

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

#[tokio::test]
async fn the_missing_reports_of_a_page_are_compiled_together() {
    let site = Site::serve(read_through::app(clocked(Memory::new()).0)).await;
    let cached = site.text("GET /reports/a").await;
    let page = site.text("GET /reports?names=a,b,c").await;
    let editions = Vec::from_iter(page.lines().map(|line| line.rsplit(' ').next()));
    assert!(page.starts_with(&cached) && editions[0] != editions[1] && editions[1] == editions[2]);
}

#[tokio::test]
async fn a_report_is_served_while_the_store_is_down() -> Checked {
    let store = Faulty::new(Memory::new());
    let _outage = store.fail(|_| true);
    let site = Site::serve(read_through::app(clocked(store).0)).await;
    let response = site.request("GET /reports/r").send().await?.error_for_status()?;
    assert_eq!(response.headers()["cache-control"], "no-store");
    Ok(())
}
