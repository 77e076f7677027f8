//! Three instances race for each of many keys.

use futures_util::{StreamExt, future::join_all, stream};
use tower_ttl::{Error, Kv};

use crate::{
    rig::{connect, stored_keys},
    support::{Proxy, Server},
};

const KEYS: usize = 1000;

/// What the instances were told about one key.
#[derive(Debug, Default)]
struct Told {
    won: Vec<usize>,
    unknown: Vec<usize>,
}

async fn race(
    url: &str,
    attempt: impl AsyncFn(&Kv, String, usize) -> Result<bool, Error>,
) -> Vec<Told> {
    let instances = join_all([url; 3].map(connect)).await;
    let race_for = async |key: usize| {
        // Each instance gets to be the first.
        let order = [key % 3, (key + 1) % 3, (key + 2) % 3];
        let answers =
            join_all(order.map(|who| attempt(&instances[who], key.to_string(), who))).await;
        let mut told = Told::default();
        for (who, answer) in order.into_iter().zip(answers) {
            match answer {
                Ok(true) => told.won.push(who),
                Ok(false) => {}
                Err(Error::OutcomeUnknown(_)) => told.unknown.push(who),
                Err(error) => panic!("{error}"),
            }
        }
        told
    };
    stream::iter(0..KEYS).map(race_for).buffered(4).collect().await
}

async fn race_for_claims(server: &Server, url: &str) -> Vec<Told> {
    let claim = async |kv: &Kv, key, who: usize| kv.set(key, who.to_string()).if_absent().await;
    let results = race(url, claim).await;
    let keys: Vec<_> = (0..KEYS).map(|key| format!("ttl:{key}")).collect();
    for (told, holder) in results.iter().zip(server.query::<Vec<Option<usize>>>(("MGET", keys))) {
        let true_to_the_server = match (holder, &told.won[..]) {
            (Some(holder), []) => told.unknown.contains(&holder),
            (Some(holder), won) => won == [holder],
            // A request can be lost with the connection that it shares.
            (None, _) => told.unknown.len() == 3,
        };
        assert!(true_to_the_server, "{holder:?} holds the claim, and {told:?}");
    }
    results
}

async fn race_for_tokens(server: &Server, url: &str) -> Vec<Told> {
    server.run(("MSET", (0..KEYS).map(|key| (format!("ttl:{key}"), key)).collect::<Vec<_>>()));
    let take = async |kv: &Kv, key: String, _| {
        Ok(kv.take(&key).await?.inspect(|token| assert_eq!(*token, key)).is_some())
    };
    let results = race(url, take).await;
    let untaken = stored_keys(server);
    for (key, told) in results.iter().enumerate() {
        let true_to_the_server = match untaken.contains(&format!("ttl:{key}")) {
            true => told.unknown.len() == 3,
            false => told.won.len() == 1 || (told.won.is_empty() && !told.unknown.is_empty()),
        };
        assert!(true_to_the_server, "{told:?}");
    }
    results
}

fn assert_one_winner_each(results: &[Told]) {
    assert_eq!(results.iter().filter(|told| told.won.len() == 1).count(), KEYS);
    assert!(results.iter().all(|told| told.unknown.is_empty()));
}

async fn lossy_proxy(server: &Server) -> Proxy {
    let proxy = Proxy::start(server).await;
    proxy.drop_one_reply_in(23);
    proxy
}

fn assert_some_winners_were_not_told(results: &[Told]) {
    let untold = results.iter().filter(|told| told.won.is_empty()).count();
    assert!((1..KEYS / 2).contains(&untold), "{untold}");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_claim_has_one_winner() {
    let server = Server::start(&[]);
    assert_one_winner_each(&race_for_claims(&server, &server.url()).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn each_token_has_one_taker() {
    let server = Server::start(&[]);
    assert_one_winner_each(&race_for_tokens(&server, &server.url()).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_claimant_is_misled_when_replies_are_lost() {
    let server = Server::start(&[]);
    let proxy = lossy_proxy(&server).await;
    assert_some_winners_were_not_told(&race_for_claims(&server, &proxy.url()).await);
}

#[tokio::test(flavor = "multi_thread")]
async fn no_taker_is_misled_when_replies_are_lost() {
    let server = Server::start(&[]);
    let proxy = lossy_proxy(&server).await;
    assert_some_winners_were_not_told(&race_for_tokens(&server, &proxy.url()).await);
}
