use tower_ttl::{Error, store::Redis};

use crate::{
    rig::{calls, connect, connect_with, listed_keys, start, stored_keys},
    support::Server,
};

#[tokio::test]
async fn keys_and_clear_stay_inside_a_prefix_with_glob_characters() {
    let server = Server::start(&[]);
    let neighbours = ["a:key", "ab:key", "key"];
    neighbours.iter().for_each(|key| server.run(("SET", key, "theirs")));
    for prefix in ["app:", "*", "a*:", "a?:", "a[b]:", r"a\b:", r"a\", "é", "#"] {
        let kv = connect_with(Redis::builder().prefix(prefix), &server.url()).await;
        for key in ["", "*", "key"] {
            kv.set(key, "ours").await.unwrap();
        }
        assert_eq!(listed_keys(&kv, "").await, ["", "*", "key"], "under {prefix}");
        assert_eq!(listed_keys(&kv, "*").await, ["*"], "under {prefix}");
        kv.clear().await.unwrap();
        assert_eq!(stored_keys(&server), neighbours, "under {prefix}");
    }
}

#[tokio::test]
async fn many_keys_are_listed_and_cleared_without_keys_flushdb_or_config() {
    let server = Server::start(&[]);
    // Valkey counts commands of its own at start-up.
    server.run(("CONFIG", "RESETSTAT"));
    let kv = connect(&server.url()).await;
    let pairs: Vec<_> = (0..3000).map(|number| (format!("ttl:{number}"), "value")).collect();
    server.run(("MSET", pairs));
    assert_eq!(listed_keys(&kv, "").await.len(), 3000);
    kv.clear().await.unwrap();

    assert_eq!(server.query::<usize>("DBSIZE"), 0);
    assert!(calls(&server, "scan") > 2);
    for command in ["keys", "flushdb", "flushall", "config|get", "config|set"] {
        assert_eq!(calls(&server, command), 0, "{command}");
    }
}

#[tokio::test]
async fn the_stores_own_keys_are_out_of_a_users_reach() {
    let (server, kv) = start().await;
    server.run(("HSET", "ttl#ttl:upload:1", 0, "chunk"));
    assert!(listed_keys(&kv, "").await.is_empty());
    for key in ["#ttl:upload:1", "ttl#ttl:upload:1", "upload:1"] {
        assert!(!kv.delete(key).await.unwrap());
    }
    kv.clear().await.unwrap();
    assert_eq!(stored_keys(&server), ["ttl#ttl:upload:1"]);
}

#[tokio::test]
async fn an_empty_prefix_is_refused() {
    let server = Server::start(&[]);
    let refused = Redis::builder().prefix("").connect(&server.url()).await;
    assert!(matches!(refused, Err(Error::InvalidSetting { .. })));
}
