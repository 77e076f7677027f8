use std::{fs, time::Duration};

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};
use tempfile::TempDir;
use tower_ttl::{
    Error, Kv,
    store::{self, Redis, RedisBuilder},
};

use crate::{conformance::Stores, rig::connect_with, support::Server};

/// A self-signed certificate and its key, in PEM.
struct Identity {
    certificate: String,
    key: String,
}

impl Identity {
    fn named(name: &str) -> Self {
        Self::with(CertificateParams::new([name.into()]).unwrap())
    }

    fn with(params: CertificateParams) -> Self {
        let key = KeyPair::generate().unwrap();
        Self { certificate: params.self_signed(&key).unwrap().pem(), key: key.serialize_pem() }
    }

    fn trusted(&self) -> RedisBuilder {
        Redis::builder().root_certificate(self.certificate.as_str())
    }

    fn shown_by(&self, builder: RedisBuilder) -> RedisBuilder {
        builder.client_certificate(self.certificate.as_str(), self.key.as_str())
    }
}

/// A server that speaks only TLS.
struct Secure {
    server: Server,
    _files: TempDir,
}

impl Secure {
    /// With a `client`, the server wants that one's certificate. `args` come last.
    fn start(identity: &Identity, client: Option<&Identity>, args: &[&str]) -> Self {
        let files = TempDir::new().unwrap();
        let write = |name: &str, pem: &str| {
            let path = files.path().join(name);
            fs::write(&path, pem).unwrap();
            path.display().to_string()
        };
        let (cert, key) =
            (write("cert.pem", &identity.certificate), write("key.pem", &identity.key));
        let issuer = write("issuer.pem", &client.unwrap_or(identity).certificate);
        let server = Server::start_with(|port| {
            let ports = ["--port", "0", "--tls-port", &port.to_string()];
            let tls =
                ["--tls-cert-file", &cert, "--tls-key-file", &key, "--tls-ca-cert-file", &issuer];
            let clients = ["--tls-auth-clients", if client.is_some() { "yes" } else { "no" }];
            [&ports[..], &tls, &clients, args].concat().into_iter().map(String::from).collect()
        });
        Self { server, _files: files }
    }

    fn url(&self) -> String {
        format!("rediss://127.0.0.1:{}", self.server.port())
    }
}

#[track_caller]
fn assert_cure(connected: Result<Redis, Error>, cure: &str) {
    let error = connected.unwrap_err();
    assert!(matches!(&error, Error::InvalidSetting { what } if what.contains(cure)), "{error}");
}

async fn assert_works(builder: RedisBuilder, url: &str) {
    connect_with(builder, url).await.set("key", "value").await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn the_suite_passes_over_tls() {
    let identity = Identity::named("127.0.0.1");
    let secure = Secure::start(&identity, None, &[]);
    Stores::new(identity.trusted(), secure.url()).conform().await;
}

#[tokio::test]
async fn an_unknown_or_expired_certificate_is_refused() {
    let secure = Secure::start(&Identity::named("127.0.0.1"), None, &[]);
    for builder in [Identity::named("127.0.0.1").trusted(), Redis::builder()] {
        assert_cure(builder.connect(&secure.url()).await, "certificate");
    }
    let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    params.not_after = date_time_ymd(2001, 1, 1);
    let expired = Identity::with(params);
    assert_cure(
        expired.trusted().connect(&Secure::start(&expired, None, &[]).url()).await,
        "renew",
    );
}

#[tokio::test]
async fn a_certificate_for_another_name_needs_that_name() {
    let identity = Identity::named("other.test");
    let secure = Secure::start(&identity, None, &[]);
    for builder in [identity.trusted(), identity.trusted().tls_server_name("third.test")] {
        assert_cure(builder.connect(&secure.url()).await, "tls_server_name");
    }
    assert_works(identity.trusted().tls_server_name("other.test"), &secure.url()).await;
}

#[cfg(feature = "redis-cluster")]
#[tokio::test]
async fn a_cluster_that_announces_addresses_needs_the_name_of_its_certificate() {
    let identity = Identity::named("localhost");
    let cluster = ["--cluster-enabled", "yes", "--tls-cluster", "yes"];
    let secure = Secure::start(
        &identity,
        None,
        &[&cluster[..], &["--cluster-announce-ip", "127.0.0.1"]].concat(),
    );
    secure.server.run(("CLUSTER", "ADDSLOTSRANGE", 0, 16_383));
    let is_up = async || secure.server.query::<String>(("CLUSTER", "INFO")).contains("state:ok");
    crate::rig::eventually("the Cluster is up", is_up).await;

    let seeds = [secure.url().replace("127.0.0.1", "localhost")];
    assert_cure(identity.trusted().cluster(&seeds).await, "tls_server_name");
    let redis = identity.trusted().tls_server_name("localhost").cluster(&seeds).await.unwrap();
    Kv::new(redis).set("key", "value").await.unwrap();
}

#[tokio::test]
async fn a_server_that_wants_a_client_certificate_gets_one() {
    let [identity, client, stranger] = ["127.0.0.1", "app", "stranger"].map(Identity::named);
    for version in ["TLSv1.2", "TLSv1.3"] {
        let secure = Secure::start(&identity, Some(&client), &["--tls-protocols", version]);
        for builder in [identity.trusted(), stranger.shown_by(identity.trusted())] {
            assert_cure(builder.connect(&secure.url()).await, "client_certificate");
        }
        assert_works(client.shown_by(identity.trusted()), &secure.url()).await;
    }
}

#[tokio::test]
async fn a_self_signed_server_is_trusted_by_its_own_certificate_or_blindly() {
    // `openssl req -x509` makes such a certificate: an issuer's, with no name.
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let (identity, other) = (Identity::with(params.clone()), Identity::with(params));
    let secure = Secure::start(&identity, None, &[]);
    let pinned = |it: &Identity| Redis::builder().pinned_certificate(it.certificate.as_str());
    for builder in [identity.trusted(), pinned(&other)] {
        assert_cure(builder.connect(&secure.url()).await, "pinned_certificate");
    }
    assert_works(pinned(&identity), &secure.url()).await;
    let insecure = format!("{}#insecure", secure.url());
    Kv::new(store::open(&insecure).await.unwrap()).ping().await.unwrap();
    assert_cure(pinned(&identity).connect(&insecure).await, "choose one");
}

#[tokio::test]
async fn a_url_with_the_wrong_scheme_is_told_the_right_one() {
    let (identity, plain) = (Identity::named("127.0.0.1"), Server::start(&[]));
    let secure = Secure::start(&identity, Some(&identity), &[]);
    assert_cure(Redis::connect(&secure.server.url()).await, "use `rediss://`");
    let impatient = identity.trusted().timeout(Duration::from_secs(1));
    assert_cure(impatient.connect(&plain.url().replace("redis", "rediss")).await, "use `redis://`");
    assert_cure(identity.trusted().connect(&plain.url()).await, "`rediss://`");
}

#[tokio::test]
async fn settings_that_cannot_be_read_are_named() {
    let [identity, other] = ["127.0.0.1", "other.test"].map(Identity::named);
    let secure = Secure::start(&identity, None, &[]);
    let with_key = |key: &str| identity.trusted().client_certificate(&*identity.certificate, key);
    for (builder, cure) in [
        (Redis::builder().root_certificate("ca.pem"), "not its path"),
        (Redis::builder().pinned_certificate(""), "pinned_certificate"),
        (with_key("key.pem"), "PEM key"),
        (with_key(&other.key), "client certificate with its key"),
        (identity.trusted().tls_server_name("not a name"), "tls_server_name"),
    ] {
        assert_cure(builder.connect(&secure.url()).await, cure);
    }
}
