//! TLS to a Redis server, and what to do about each way in which it can be set up wrongly.

use std::{io, sync::Arc};

use rustls::{
    AlertDescription, CertificateError,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::{
    protocol::Error,
    store::tls::{self, Accept, Certificates, unusable},
};

/// What the builder was given. Certificates and keys are in PEM.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct TlsSettings {
    pub(crate) root_certificate: Option<Vec<u8>>,
    pub(crate) pinned_certificate: Option<Vec<u8>>,
    /// The chain, and its key.
    pub(crate) client_certificate: Option<(Vec<u8>, Vec<u8>)>,
    pub(crate) server_name: Option<String>,
}

#[derive(Clone)]
pub(super) struct Tls {
    connector: TlsConnector,
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    /// `insecure` is for a URL that ends in `#insecure`.
    pub(super) fn new(settings: &TlsSettings, insecure: bool) -> Result<Self, Error> {
        let accept = match (&settings.root_certificate, &settings.pinned_certificate, insecure) {
            (None, None, true) => Accept::Any,
            (None, None, false) => Accept::IssuerAndName(tls::roots(None)?),
            (Some(pem), None, false) => {
                Accept::IssuerAndName(tls::roots(Some(certificates(pem, "root_certificate")?))?)
            }
            (None, Some(pem), false) => Accept::OneOf(certificates(pem, "pinned_certificate")?),
            _ => {
                return Err(Error::invalid_setting(
                    "choose one of `root_certificate`, `pinned_certificate` and `#insecure`",
                ));
            }
        };
        let identity = settings.client_certificate.as_ref().map(|(chain, key)| {
            // The parser's message is kept out, as it may quote the key.
            let key =
                PrivateKeyDer::from_pem_slice(key).map_err(|_| "it has no unencrypted PEM key");
            let chain = certificates(chain, "client_certificate")?;
            Ok::<_, Error>((chain, key.map_err(unusable("the key of `client_certificate`"))?))
        });
        let server_name = settings.server_name.clone().map(ServerName::try_from).transpose();
        let provider = CryptoProvider::get_default().cloned().unwrap_or_else(|| {
            let _ = tls::ring_provider().install_default();
            Arc::new(tls::ring_provider())
        });
        Ok(Self {
            connector: Arc::new(tls::client_config(provider, accept, identity.transpose()?)?)
                .into(),
            server_name: server_name.map_err(unusable("`tls_server_name`"))?,
        })
    }

    pub(super) async fn handshake(
        &self,
        host: &str,
        socket: TcpStream,
    ) -> io::Result<TlsStream<TcpStream>> {
        let name = self.server_name.clone().map_or_else(|| host.to_owned().try_into(), Ok);
        self.connector.connect(name.map_err(io::Error::other)?, socket).await
    }
}

fn certificates(pem: &[u8], setting: &str) -> Result<Certificates, Error> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Certificates, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or_else(|| {
        Error::invalid_setting(format!(
            "`{setting}` holds no PEM certificate: give it the contents of the file, not its path"
        ))
    })
}

/// What went wrong and what to do, if `error` is a failure of TLS that waiting will not end.
pub(super) fn wrong_setting(error: &io::Error) -> Option<String> {
    use {AlertDescription as Alert, CertificateError as Certificate, rustls::Error as Tls};
    let error: &Tls = error.get_ref()?.downcast_ref()?;
    let cure = match error {
        Tls::InvalidCertificate(
            Certificate::NotValidForName | Certificate::NotValidForNameContext { .. },
        ) => {
            "connect by a name that the certificate has, or give that name to \
             `RedisBuilder::tls_server_name`. Trust a self-signed one with `pinned_certificate`"
        }
        Tls::InvalidCertificate(Certificate::ApplicationVerificationFailure) => {
            "the server's certificate is not the one given to `RedisBuilder::pinned_certificate`"
        }
        Tls::InvalidCertificate(
            Certificate::Expired
            | Certificate::ExpiredContext { .. }
            | Certificate::NotValidYet
            | Certificate::NotValidYetContext { .. },
        ) => "renew the server's certificate, or correct this machine's clock",
        Tls::InvalidCertificate(_) => {
            "give the certificate of the server's issuer to `RedisBuilder::root_certificate`, or a \
             self-signed server's own to `pinned_certificate`"
        }
        Tls::AlertReceived(
            Alert::CertificateRequired
            | Alert::BadCertificate
            | Alert::UnsupportedCertificate
            | Alert::CertificateRevoked
            | Alert::CertificateExpired
            | Alert::CertificateUnknown
            | Alert::UnknownCA
            | Alert::DecryptError
            // TLS 1.2 has no alert of its own for a missing certificate.
            | Alert::HandshakeFailure,
        ) => {
            "the server wants a client certificate that it trusts: give one to \
             `RedisBuilder::client_certificate`"
        }
        Tls::AlertReceived(Alert::ProtocolVersion) | Tls::PeerIncompatible(_) => {
            "let the server speak TLS 1.2 or 1.3, with a modern cipher"
        }
        _ => return None,
    };
    Some(format!("TLS to Redis failed ({error}): {cure}"))
}
