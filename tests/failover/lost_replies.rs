//! A Cluster behind proxies that cut connections in place of replies.

use futures_util::future::join_all;
use tower_ttl::{Error, Events, store::Redis};

use crate::{
    rig::{HOUR, fill, kv, names, turn},
    support::{Cluster, Proxy},
};

/// `None` if the outcome is unknown.
fn known<T>(result: Result<T, Error>) -> Option<T> {
    match result {
        Ok(outcome) => Some(outcome),
        Err(Error::OutcomeUnknown(_)) => None,
        Err(error) => panic!("{error}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_is_taken_once_and_no_winner_is_told_that_it_lost() {
    let _turn = turn().await;
    let (_cluster, proxies) = Cluster::behind_proxies(3).await;
    let urls: Vec<_> = proxies.iter().map(Proxy::url).collect();
    let connect = async |_| kv(Redis::cluster(&urls).await.unwrap(), Events::off());
    let rivals = join_all((0..3).map(connect)).await;
    let (tokens, seats) = (names("token:", 300), names("seat:", 300));
    fill(&rivals[0], &tokens, HOUR).await;
    proxies.iter().for_each(|proxy| proxy.drop_one_reply_in(13));

    let mut unseen_takes = 0;
    for token in &tokens {
        let takes =
            join_all(rivals.iter().map(async |kv| known(kv.take(token.as_str()).await))).await;
        match takes.iter().flatten().flatten().count() {
            0 => assert!(takes.contains(&None), "{token} went to one who was told that it is gone"),
            takers => assert_eq!(takers, 1, "{token}"),
        }
        unseen_takes += usize::from(takes.iter().flatten().all(Option::is_none));
    }

    let mut claims = Vec::new();
    for seat in &seats {
        let told = rivals.iter().enumerate().map(async |(rival, kv)| {
            known(kv.set(seat.as_str(), vec![rival as u8]).if_absent().await)
        });
        claims.push(join_all(told).await);
    }
    proxies.iter().for_each(Proxy::heal);
    let mut unseen_wins = 0;
    for (seat, told) in seats.iter().zip(claims) {
        let winner = usize::from(rivals[0].require(seat.as_str()).await.unwrap()[0]);
        for (rival, won) in told.iter().enumerate() {
            assert!(won.is_none_or(|won| won == (rival == winner)), "{seat}: {told:?}");
        }
        unseen_wins += usize::from(told[winner].is_none());
    }
    assert!(unseen_takes > 0 && unseen_wins > 0, "no reply that mattered was dropped");
    assert!(proxies.iter().all(|proxy| proxy.dropped_replies() > 0));
}
