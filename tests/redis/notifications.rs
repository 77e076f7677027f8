//! The server's own keyspace notifications.

use tower::Layer;
use tower_ttl::{Error, Expirations, Expiry, Key, Kv, TtlLayer, store::Redis};

use crate::{
    events::reading::{next, poll},
    rig::calls,
    support::Server,
};

const PARAMETER: &str = "notify-keyspace-events";
const NO_CONFIG: [&str; 3] = ["--rename-command", "CONFIG", ""];

async fn connect(server: &Server) -> Redis {
    Redis::connect(&server.url()).await.unwrap()
}

fn flags(server: &Server) -> String {
    server.query::<(String, String)>(("CONFIG", "GET", PARAMETER)).1
}

async fn assert_hears(server: &Server, keys: &mut Expirations<Key>) {
    server.run(("SET", "theirs", "x", "PX", 1));
    assert_eq!(next(keys).await.unwrap().as_bytes(), b"theirs");
}

#[track_caller]
fn assert_advises(result: Result<Expirations<Key>, Error>, advice: &str) {
    let error = result.unwrap_err();
    assert!(matches!(error, Error::InvalidSetting { .. }), "{error:?}");
    assert!(error.to_string().contains(advice), "{error}");
}

#[tokio::test]
async fn an_empty_parameter_is_set() {
    let server = Server::start(&[]);
    let redis = connect(&server).await;
    assert_hears(&server, &mut redis.notifications().await.unwrap()).await;
    assert_eq!(flags(&server), "xE");
    server.run(("CONFIG", "SET", PARAMETER, ""));
    assert_hears(&server, &mut redis.notifications().flags("KEA").await.unwrap()).await;
    assert_eq!(flags(&server), "AKE");
}

#[tokio::test]
async fn the_flags_of_the_server_are_never_overwritten() {
    let server = Server::start(&["--notify-keyspace-events", "gxE"]);
    let redis = connect(&server).await;
    assert_hears(&server, &mut redis.notifications().await.unwrap()).await;
    assert_eq!(flags(&server), "gxE");
    server.run(("CONFIG", "SET", PARAMETER, "lK"));
    assert_advises(redis.notifications().await, "needs `E`, and `x` or `A`");
    assert_eq!(flags(&server), "lK");
}

#[tokio::test]
async fn flags_that_can_deliver_nothing_are_refused() {
    let server = Server::start(&[]);
    let redis = connect(&server).await;
    for useless in ["E", "x", "Kx", "Eg", "ex"] {
        assert_advises(redis.notifications().flags(useless).await, "needs `E`, and `x` or `A`");
    }
    assert_advises(redis.notifications().flags("Ex?").await, "or the flags");
    assert_eq!(flags(&server), "");
}

#[tokio::test]
async fn empty_flags_send_no_config() {
    let server = Server::start(&["--notify-keyspace-events", "Ex"]);
    // Valkey counts commands of its own at start-up.
    server.run(("CONFIG", "RESETSTAT"));
    let redis = connect(&server).await;
    assert_hears(&server, &mut redis.notifications().flags("").await.unwrap()).await;
    let saw_config = || calls(&server, "config|get") + calls(&server, "config|set") > 0;
    assert!(!saw_config());
    redis.notifications().await.unwrap();
    assert!(saw_config());
}

#[tokio::test]
async fn a_refused_config_says_what_to_do_and_that_works() {
    let server = Server::start(&[&NO_CONFIG[..], &["--notify-keyspace-events", "Ex"]].concat());
    let redis = connect(&server).await;
    assert_advises(redis.notifications().await, r#"`.flags("")`"#);
    assert_hears(&server, &mut redis.notifications().flags("").await.unwrap()).await;
}

#[tokio::test]
async fn only_its_own_database_is_heard() {
    let server = Server::start(&[]);
    let redis = Redis::connect(&format!("{}/3", server.url())).await.unwrap();
    let mut keys = redis.notifications().await.unwrap();
    for database in [0, 3] {
        let mut other = server.raw();
        redis::cmd("SELECT").arg(database).exec(&mut other).unwrap();
        redis::cmd("PSETEX").arg((format!("in {database}"), 1, "x")).exec(&mut other).unwrap();
    }
    assert_eq!(next(&mut keys).await.unwrap().as_bytes(), b"in 3");
}

#[tokio::test]
async fn after_a_reconnect_it_tells_of_the_gap_and_goes_on() {
    let mut server = Server::start(&[]);
    let redis = connect(&server).await;
    let mut keys = redis.notifications().await.unwrap();
    for restart in [false, true] {
        if restart {
            server.restart();
        } else {
            server.run(("CLIENT", "KILL", "TYPE", "pubsub"));
        }
        assert!(matches!(next(&mut keys).await, Err(Error::EventsLost { count: None })));
        assert_hears(&server, &mut keys).await;
    }
}

#[tokio::test]
async fn the_stream_ends_on_close() {
    let server = Server::start(&[]);
    let redis = connect(&server).await;
    let mut keys = redis.notifications().await.unwrap();
    Kv::new(TtlLayer::new(Expiry::Never).layer(redis.clone())).close().await.unwrap();
    assert!(poll(&mut keys).await.is_none());
}
