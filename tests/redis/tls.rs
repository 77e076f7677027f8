use std::fs;

use tempfile::TempDir;
use tower_ttl::{Error, store::Redis};

use crate::{conformance::Stores, support::Server};

/// A server that speaks only TLS, with a certificate made for the test.
struct Secure {
    server: Server,
    certificate: String,
    _files: TempDir,
}

impl Secure {
    fn start(name: &str) -> Self {
        let (made, files) = (certify(name), TempDir::new().unwrap());
        let write = |name: &str, pem: String| {
            let path = files.path().join(name);
            fs::write(&path, pem).unwrap();
            path.display().to_string()
        };
        let cert = write("cert.pem", made.cert.pem());
        let key = write("key.pem", made.signing_key.serialize_pem());
        let server = Server::start_with(|port| {
            let ports = ["--port", "0", "--tls-port", &port.to_string()];
            let tls =
                ["--tls-cert-file", &cert, "--tls-key-file", &key, "--tls-auth-clients", "no"];
            ports.into_iter().chain(tls).map(String::from).collect()
        });
        Self { server, certificate: made.cert.pem(), _files: files }
    }

    fn url(&self) -> String {
        format!("rediss://127.0.0.1:{}", self.server.port())
    }

    async fn assert_refused_by_one_who_trusts(&self, certificate: &str) {
        let error = Redis::builder().root_certificate(certificate).connect(&self.url()).await;
        let error = error.unwrap_err().to_string();
        assert!(error.contains("certificate"), "{error}");
    }
}

fn certify(name: &str) -> rcgen::CertifiedKey<rcgen::KeyPair> {
    rcgen::generate_simple_self_signed([name.to_owned()]).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_suite_passes_over_tls() {
    let secure = Secure::start("127.0.0.1");
    let builder = Redis::builder().root_certificate(secure.certificate.as_str());
    Stores::new(builder, secure.url()).conform().await;
}

#[tokio::test]
async fn an_unknown_certificate_is_refused() {
    let other = certify("127.0.0.1").cert.pem();
    Secure::start("127.0.0.1").assert_refused_by_one_who_trusts(&other).await;
}

#[tokio::test]
async fn a_certificate_for_another_name_is_refused() {
    let secure = Secure::start("other.test");
    secure.assert_refused_by_one_who_trusts(&secure.certificate).await;
}

#[tokio::test]
async fn a_root_certificate_does_not_go_with_a_plain_url() {
    let server = Server::start(&[]);
    let builder = Redis::builder().root_certificate(certify("127.0.0.1").cert.pem());
    assert!(matches!(builder.connect(&server.url()).await, Err(Error::InvalidSetting { .. })));
}
