//! Passwords, ACL users and databases.

use tower_ttl::{Error, store::Redis};

use crate::{
    conformance::Stores,
    rig::{connect, stored_keys},
    support::Server,
};

const SECRET: &str = "hunter2";

fn url(server: &Server, credentials: &str) -> String {
    format!("redis://{credentials}@127.0.0.1:{}", server.port())
}

/// Adds the user `app` by the command in the manual.
fn add_documented_user(server: &Server, adapt: impl Fn(&str) -> String) {
    let manual = include_str!("../../docs/redis.md");
    let command = manual.lines().find(|line| line.starts_with("ACL SETUSER")).unwrap();
    server.run(adapt(&command.replace("PASSWORD", SECRET)).split(' ').collect::<Vec<_>>());
}

#[track_caller]
fn assert_discreet(error: &Error) {
    let shown = format!("{error} {error:?}");
    assert!(!shown.contains(SECRET), "{shown}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_suite_passes_with_the_rights_that_the_manual_names() {
    let server = Server::start(&[]);
    // The suite's prefixes are `case0:`, `case1:` and so on.
    add_documented_user(&server, |command| command.replace("~ttl", "~case*"));
    Stores::new(Redis::builder(), url(&server, &format!("app:{SECRET}"))).conform().await;

    let refusals: Vec<redis::Value> = server.query(("ACL", "LOG"));
    assert_eq!(refusals, []);
}

#[tokio::test]
async fn the_documented_user_is_confined_to_the_prefix() {
    let server = Server::start(&[]);
    add_documented_user(&server, str::to_owned);
    let url = url(&server, &format!("app:{SECRET}"));
    assert!(connect(&url).await.set("key", "value").if_absent().await.unwrap());

    let error = Redis::builder().prefix("other:").connect(&url).await.unwrap_err();
    assert!(error.to_string().contains("NOPERM"), "{error}");
}

#[tokio::test]
async fn a_user_who_cannot_run_the_scripts_is_told_the_rights_at_once() {
    for right in ["+@scripting", "+time", "~ttl:*", "~ttl#ttl:*"] {
        let server = Server::start(&[]);
        add_documented_user(&server, |command| command.replace(&format!(" {right}"), ""));
        let error = Redis::connect(&url(&server, &format!("app:{SECRET}"))).await.unwrap_err();
        assert!(
            matches!(&error, Error::InvalidSetting { what } if what.contains(right)),
            "{error}"
        );
    }
}

#[tokio::test]
async fn a_refusal_does_not_name_the_key() {
    let server = Server::start(&[]);
    add_documented_user(&server, str::to_owned);
    let kv = connect(&url(&server, &format!("app:{SECRET}"))).await;
    server.run(("ACL", "SETUSER", "app", "resetkeys", "~ttl#ttl:*"));
    assert_discreet(&kv.get(SECRET).await.unwrap_err());
    assert_discreet(&kv.take(SECRET).await.unwrap_err());
}

#[tokio::test]
async fn a_percent_encoded_password_is_accepted_and_never_shown() {
    let server = Server::start(&["--requirepass", &format!("{SECRET}@/")]);
    let url = url(&server, &format!(":{SECRET}%40%2F"));
    let (store, kv) = (Redis::connect(&url).await.unwrap(), connect(&url).await);
    kv.set("key", "value").await.unwrap();
    assert!(!format!("{store:?} {kv:?}").contains(SECRET));

    drop(server);
    assert_discreet(&kv.get("key").await.unwrap_err());
    assert_discreet(&Redis::connect(&url).await.unwrap_err());
}

#[tokio::test]
async fn wrong_or_missing_credentials_are_an_invalid_setting() {
    let server = Server::start(&["--requirepass", "right"]);
    let wrong = [format!(":{SECRET}"), format!("nobody:{SECRET}")].map(|each| url(&server, &each));
    for url in wrong.into_iter().chain([server.url()]) {
        let error = Redis::connect(&url).await.unwrap_err();
        assert!(
            matches!(&error, Error::InvalidSetting { what } if what.contains("password")),
            "{error}"
        );
        assert_discreet(&error);
    }
}

#[tokio::test]
async fn a_server_that_echoes_the_greeting_does_not_leak_the_password() {
    let server = Server::start(&["--rename-command", "HELLO", ""]);
    assert_discreet(&Redis::connect(&url(&server, &format!(":{SECRET}"))).await.unwrap_err());
}

#[tokio::test]
async fn a_bad_url_is_not_quoted() {
    for url in
        ["redis://:SECRET@", "http://:SECRET@127.0.0.1", "redis://:a/SECRET@127.0.0.1", "SECRET"]
    {
        let error = Redis::connect(&url.replace("SECRET", SECRET)).await.unwrap_err();
        assert!(matches!(error, Error::InvalidSetting { .. }), "{error}");
        assert_discreet(&error);
    }
}

#[tokio::test]
async fn the_database_in_the_url_is_used_also_after_a_reconnect() {
    let server = Server::start(&[]);
    let kv = connect(&format!("{}/3", server.url())).await;
    kv.set("key", "value").await.unwrap();
    assert!(stored_keys(&server).is_empty());

    server.run(("CLIENT", "KILL", "TYPE", "normal"));
    assert_eq!(kv.require("key").await.unwrap(), "value");
}

#[tokio::test]
async fn a_database_that_the_server_lacks_is_an_invalid_setting() {
    let server = Server::start(&[]);
    let error = Redis::connect(&format!("{}/99", server.url())).await.unwrap_err();
    assert!(
        matches!(&error, Error::InvalidSetting { what } if what.contains("database")),
        "{error}"
    );
}

#[tokio::test]
async fn a_server_without_the_commands_of_redis_7_is_refused() {
    for missing in ["HELLO", "PEXPIRETIME"] {
        let server = Server::start(&["--rename-command", missing, ""]);
        let error = Redis::connect(&server.url()).await.unwrap_err();
        assert!(
            matches!(&error, Error::InvalidSetting { what } if what.contains("7.0")),
            "{error}"
        );
    }
}
