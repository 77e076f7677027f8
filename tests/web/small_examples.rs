//! The examples of tokens and of a read-through cache.

use std::collections::HashSet;

use futures_util::future::join_all;
use tower::Layer;
use tower_ttl::{Kv, TtlLayer, protocol::Op, store::Memory, testing::Faulty};

use crate::{
    examples::{read_through, tokens},
    rig::{Checked, Site, answer, clocked, secs},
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

#[tokio::test]
async fn an_idempotency_key_is_not_replayed_for_another_body() {
    let site = Site::serve(tokens::app(clocked(Memory::new()).0)).await;
    for (body, status) in [("tea", 201), ("jam", 422), ("tea", 200)] {
        assert_eq!(answer(site.request("POST /orders/k").body(body)).await.0, status);
    }
}

#[tokio::test]
async fn a_slow_order_is_not_placed_twice_and_never_overwrites_a_later_claim() -> Checked {
    let clock = clocked(Memory::new()).1;
    let way = Faulty::new(TtlLayer::new(secs(60)).clock(clock.clone()).layer(Memory::new()));
    let site = Site::serve(tokens::app(Kv::new(way.clone()))).await;
    let mut sets = 0;
    let slow_answer = way.hold(move |op| {
        let is_set = matches!(op, Op::Set { .. });
        sets += usize::from(is_set);
        is_set && sets == 2
    });
    let slow = tokio::spawn(answer(site.request("POST /orders/k")));
    slow_answer.reached().await;
    clock.advance(secs(3600));
    assert_eq!(site.status("POST /orders/k").await, 409);
    clock.advance(secs(86_400));
    let (status, later) = site.ask("POST /orders/k").await;
    drop(slow_answer);
    assert_eq!((status, slow.await?.0), (201, 201));
    assert_eq!(site.text("POST /orders/k").await, later);
    Ok(())
}
