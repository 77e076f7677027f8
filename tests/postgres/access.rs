//! Connecting: URLs, schemas and rights.

use futures_util::future::join_all;
use tower_ttl::{Error, store::Postgres};

use crate::{
    rig::{Schema, layered},
    support::Server,
};

#[tokio::test]
async fn the_usual_urls_reach_the_same_store() {
    let (server, schema) = (Server::shared(), Schema::new());
    schema.kv().await.set("a", "1").await.unwrap();
    let (port, dir) = (server.port(), server.dir().display().to_string());
    for url in [
        format!("postgresql://postgres:pass?word@127.0.0.1:{port}/postgres?sslmode=disable"),
        format!("postgres://postgres@127.0.0.1:{port}?application_name=shop&sslmode=allow"),
        format!("postgresql:///postgres?host={dir}&port={port}&user=postgres"),
        format!("postgres://127.0.0.1:{port}/postgres?user=postgres&password=p@127.0.0.1:1"),
        format!("postgres://postgres@{}:{port}/postgres", dir.replace('/', "%2F")),
    ] {
        let kv = layered(schema.builder().connect(&url).await.expect(&url));
        assert_eq!(kv.require("a").await.unwrap(), "1");
    }
}

#[tokio::test]
async fn a_bad_url_is_refused_without_its_password() {
    let address = format!("app:hunter2@127.0.0.1:{}", Server::shared().port());
    for (url, cause) in [
        (format!("mysql://{address}"), "postgres://"),
        (format!("postgres://{address}/db?sslmode=sure"), "sslmode"),
        (format!("postgres://{address}/db?colour=red"), "colour"),
        (format!("postgres://{address}x/db"), "port"),
        ("postgres://app:hunter2@/db".into(), "host"),
    ] {
        let error = Postgres::connect(&url).await.unwrap_err();
        assert!(matches!(error, Error::InvalidSetting { .. }), "{error}");
        assert!(error.to_string().contains(cause), "{error}");
        assert!(!format!("{error:?}").contains("hunter2"));
    }
}

#[tokio::test]
async fn a_server_with_no_tls_is_refused_if_the_url_requires_it() {
    let url = format!("{}?sslmode=require", Server::shared().url());
    let error = Schema::new().builder().connect(&url).await.unwrap_err();
    assert!(error.to_string().contains("TLS"), "{error}");
}

#[tokio::test]
async fn a_server_that_takes_no_writes_is_refused() {
    let url = format!(
        "postgres://postgres@127.0.0.1:{}?options=-c%20default_transaction_read_only%3Don",
        Server::shared().port()
    );
    let error = Schema::new().builder().connect(&url).await.unwrap_err();
    assert!(error.to_string().contains("writes"), "{error}");
}

#[tokio::test(flavor = "multi_thread")]
async fn instances_that_start_together_set_up_one_store() {
    let schema = Schema::new();
    for kv in join_all((0..8).map(|_| schema.kv())).await {
        kv.increment("starts", 1).await.unwrap();
    }
    assert_eq!(schema.kv().await.require("starts").await.unwrap(), "8");
}

#[tokio::test]
async fn a_schemas_name_stays_a_name() {
    let (url, names) = (Server::shared().url(), ["Shop", "shop", r#"a"; $$ 'b', $1 \ é"#]);
    let open = async |name: &str| Postgres::builder().schema(name).connect(&url).await.map(layered);
    for name in names {
        assert!(open(name).await.unwrap().set("a", name).tag("t").if_absent().await.unwrap());
    }
    for name in names {
        assert_eq!(open(name).await.unwrap().require("a").await.unwrap(), name);
    }
    let long = "x".repeat(64);
    for name in ["", "a\0b", "$user", "pg_temp", &long] {
        assert!(matches!(open(name).await, Err(Error::InvalidSetting { .. })), "{name}");
    }
}

#[tokio::test]
async fn a_role_is_told_which_right_it_lacks() {
    let (server, schema) = (Server::shared(), Schema::new());
    server.query("CREATE ROLE guest LOGIN");
    let connect = async |schema: &Schema| schema.builder().connect(&server.url_of("guest")).await;
    let error = connect(&schema).await.unwrap_err();
    assert!(
        matches!(&error, Error::InvalidSetting { what } if what.contains("setup_sql")),
        "{error}"
    );

    server.query(&schema.builder().setup_sql().unwrap());
    let error = connect(&schema).await.unwrap_err();
    assert!(matches!(&error, Error::InvalidSetting { what } if what.contains("denied")), "{error}");

    // The owner of an empty schema needs no right to the database.
    let owned = Schema::new();
    server.query(&format!("CREATE SCHEMA {} AUTHORIZATION guest", owned.name));
    layered(connect(&owned).await.unwrap()).set("a", "1").await.unwrap();
}
