//! Passwords and tokens that change while the store runs.

use std::{
    convert::Infallible,
    future::{pending, ready},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::join_all;
use tokio::time::sleep;
use tower::Layer;
use tower_ttl::{
    Error, Events, Kv, TtlLayer,
    store::{Redis, RedisBuilder, RedisCredentials},
};

use crate::{
    events::reading::next,
    rig::{HOUR, connect_with, eventually},
    support::Server,
};

const TOKEN_LIFE: Duration = Duration::from_millis(300);

/// Each token is a user of its own, since deleting a user closes its connections, as the end of a
/// token does on a hosted server.
struct Tokens {
    server: Server,
    newest: Arc<AtomicU32>,
    source_is_down: Arc<AtomicBool>,
}

impl Tokens {
    fn start() -> Self {
        let server = Server::start(&[]);
        let tokens = Self { server, newest: Arc::default(), source_is_down: Arc::default() };
        tokens.issue();
        tokens
    }

    fn issue(&self) {
        let number = self.newest.load(SeqCst) + 1;
        let login = (format!("user{number}"), "on", format!(">hunter{number}"));
        self.server.run(("ACL", "SETUSER", login, "~*", "&*", "+@all"));
        self.newest.store(number, SeqCst);
    }

    /// Issues a new token, and ends the old one once no connection uses it.
    async fn rotate(&self) {
        let old = format!("user{}", self.newest.load(SeqCst));
        self.issue();
        let is_unused = async || {
            !self.server.query::<String>(("CLIENT", "LIST")).contains(&format!("user={old} "))
        };
        eventually("every connection has logged in again", is_unused).await;
        self.server.run(("ACL", "DELUSER", &old));
    }

    fn builder(&self) -> RedisBuilder {
        let (newest, is_down) = (Arc::clone(&self.newest), Arc::clone(&self.source_is_down));
        Redis::builder().credentials(move || {
            let number = newest.load(SeqCst);
            let token = RedisCredentials::new(format!("user{number}"), format!("hunter{number}"));
            ready(if is_down.load(SeqCst) { Err("down") } else { Ok(token.valid_for(TOKEN_LIFE)) })
        })
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn tokens_are_rotated_under_load_with_no_failed_call() {
    let tokens = Tokens::start();
    let redis = tokens.builder().connect(&tokens.server.url()).await.unwrap();
    let mut notifications = redis.notifications().await.unwrap();
    let kv = Kv::new(TtlLayer::new(HOUR).events(Events::on_startup()).layer(redis));
    let is_done = AtomicBool::new(false);
    let count = async |_| {
        let mut calls = 0;
        while !is_done.load(SeqCst) {
            calls += kv.increment("count", 1).await.map(|_| 1).unwrap();
        }
        calls
    };
    let rotate = async {
        for _ in 0..5 {
            tokens.rotate().await;
        }
        is_done.store(true, SeqCst);
    };
    let calls: i64 = tokio::join!(join_all((0..16).map(count)), rotate).0.iter().sum();
    println!("{calls} calls during 5 rotations");
    assert_eq!(kv.increment("count", 0).await.unwrap().value(), calls);

    // A subscription that had lost its connection would report a gap first.
    tokens.server.run(("SET", "other", "x", "PX", 1));
    assert_eq!(next(&mut notifications).await.unwrap(), "other");
}

#[tokio::test]
async fn a_new_connection_asks_again_and_the_url_s_password_is_ignored() {
    let server = Server::start(&[]);
    let (password, url) = (Arc::new(AtomicU32::new(0)), server.url().replace("//", "//:wrong@"));
    let current = Arc::clone(&password);
    let fetch = move || {
        ready(Ok::<_, Infallible>(RedisCredentials::new("app", current.load(SeqCst).to_string())))
    };
    server.run(("ACL", "SETUSER", "app", "on", ">0", "~*", "+@all"));
    let kv = connect_with(Redis::builder().credentials(fetch), &url).await;

    server.run(("ACL", "SETUSER", "app", "resetpass", ">1"));
    server.run(("CLIENT", "KILL", "USER", "app"));
    assert!(matches!(kv.ping().await, Err(Error::InvalidSetting { .. })));
    password.store(1, SeqCst);
    kv.set("key", "value").await.unwrap();
}

#[tokio::test]
async fn an_open_connection_outlasts_a_source_that_is_down() {
    let tokens = Tokens::start();
    let kv = connect_with(tokens.builder(), &tokens.server.url()).await;
    tokens.source_is_down.store(true, SeqCst);
    sleep(TOKEN_LIFE).await;
    kv.set("key", "value").await.unwrap();
    tokens.source_is_down.store(false, SeqCst);
    tokens.rotate().await;
    kv.set("key", "value").await.unwrap();
}

#[tokio::test]
async fn a_source_that_fails_hangs_or_panics_is_named() {
    type Fetched = Result<RedisCredentials, &'static str>;
    let (server, builder) = (Server::start(&[]), Redis::builder().timeout(TOKEN_LIFE));
    for (builder, cause) in [
        (builder.clone().credentials(|| ready::<Fetched>(Err("no role"))), "failed: no role"),
        (builder.clone().credentials(pending::<Fetched>), "in time"),
        (builder.credentials(async || -> Fetched { panic!("a fault of the app") }), "panicked"),
    ] {
        let error = builder.connect(&server.url()).await.unwrap_err();
        assert!(matches!(error, Error::Unavailable(_)), "{error}");
        assert!(["credentials", cause].iter().all(|it| error.to_string().contains(it)), "{error}");
    }
    assert!(!format!("{:?}", RedisCredentials::new("app", "hunter2")).contains("hunter2"));
}
