use std::{
    fs,
    sync::{Arc, LazyLock},
};

use rcgen::{CertificateParams, CertifiedKey, DnType, KeyPair};
use tower_ttl::{Error, store::Postgres, testing::conformance::Suite};

use crate::{
    clock::on_clock,
    rig::{Schema, session_on},
    support::{Server, fresh_name},
};

const RULES: &str = "local all all trust
hostssl all certified 127.0.0.1/32 cert
hostssl all all 127.0.0.1/32 scram-sha-256\n";

/// A cluster that takes only TLS, with a password or a client's certificate.
struct Secure {
    server: Server,
    certificate: String,
    client: CertifiedKey<KeyPair>,
}

static SECURE: LazyLock<Secure> = LazyLock::new(|| {
    let (ours, client) = (certify("db.test"), certify("certified"));
    let (certificate, key, clients) =
        (ours.cert.pem(), ours.signing_key.serialize_pem(), client.cert.pem());
    let server = Server::start_with(
        &["fsync = off", "max_connections = 400", "ssl = on", "ssl_ca_file = 'clients.crt'"],
        &[
            ("server.crt", &certificate),
            ("server.key", &key),
            ("clients.crt", &clients),
            ("pg_hba.conf", RULES),
        ],
    );
    server.query("ALTER ROLE postgres PASSWORD 'hunter2'; CREATE ROLE certified LOGIN SUPERUSER");
    Secure { server, certificate, client }
});

fn certify(name: &str) -> CertifiedKey<KeyPair> {
    let (mut params, signing_key) =
        (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, name);
    CertifiedKey { cert: params.self_signed(&signing_key).unwrap(), signing_key }
}

/// `hostaddr` saves looking `host` up.
fn url(user: &str, host: &str, parameters: &str) -> String {
    format!(
        "postgres://{user}@{host}:{}/postgres?hostaddr=127.0.0.1&{parameters}",
        SECURE.server.port()
    )
}

fn file(pem: &str) -> String {
    let path = SECURE.server.dir().join(fresh_name());
    fs::write(&path, pem).unwrap();
    path.display().to_string()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_suite_passes_over_tls() {
    let url = url("postgres:hunter2", "db.test", "");
    let admin = Arc::new(session_on(&SECURE.server).await);
    let suite = Suite::new(async |time| {
        let schema = Schema::new();
        let builder = schema.builder().root_certificate(SECURE.certificate.as_str());
        let store = builder.max_connections(1).connect(&url).await.unwrap();
        on_clock(store, &schema.name, &admin, time).await
    });
    suite.run().await;
}

#[tokio::test]
async fn each_sslmode_checks_what_it_promises() {
    let (right, wrong) = (file(&SECURE.certificate), file(&certify("db.test").cert.pem()));
    for (host, parameters, refusal) in [
        ("other.test", String::new(), None),
        ("other.test", "sslmode=require&channel_binding=require".into(), None),
        ("db.test", "sslmode=disable".into(), Some("pg_hba")),
        ("db.test", "sslmode=verify-full".into(), Some("certificate")),
        ("db.test", format!("sslmode=require&sslrootcert={wrong}"), Some("certificate")),
        ("db.test", format!("sslmode=verify-ca&sslrootcert={wrong}"), Some("certificate")),
        ("other.test", format!("sslmode=verify-ca&sslrootcert={right}"), None),
        ("other.test", format!("sslmode=verify-full&sslrootcert={right}"), Some("certificate")),
        ("other.test", format!("sslrootcert={right}"), Some("certificate")),
        ("db.test", format!("sslmode=verify-full&sslrootcert={right}"), None),
        ("db.test", format!("sslrootcert={right}.missing"), Some("root certificate")),
    ] {
        match (Postgres::connect(&url("postgres:hunter2", host, &parameters)).await, refusal) {
            (Ok(_), None) => {}
            (Err(error), Some(cause)) if error.to_string().contains(cause) => {}
            (result, _) => panic!("{host} with {parameters} gave {result:?}"),
        }
    }
}

#[tokio::test]
async fn a_client_certificate_logs_in() {
    let (certificate, key) = (SECURE.client.cert.pem(), SECURE.client.signing_key.serialize_pem());
    let identity = format!("sslcert={}&sslkey={}", file(&certificate), file(&key));
    Postgres::connect(&url("certified", "db.test", &identity)).await.unwrap();
    Postgres::connect(&url("certified", "db.test", "")).await.unwrap_err();
}

#[tokio::test]
async fn a_wrong_password_is_not_repeated() {
    let error = Postgres::connect(&url("postgres:hunter3", "db.test", "")).await.unwrap_err();
    assert!(matches!(error, Error::Unavailable(_)) && error.to_string().contains("password"));
    assert!(!format!("{error:?}").contains("hunter3"));
}
