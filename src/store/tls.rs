//! The TLS settings of a connection to a server.

use std::{fmt::Display, sync::Arc};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::{
        CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime},
    server::ParsedCertificate,
};

use crate::protocol::Error;

pub(super) type Certificates = Vec<CertificateDer<'static>>;

/// Which certificates a server may show. It must always hold the certificate's key.
#[derive(Debug)]
pub(super) enum Accept {
    /// One from these issuers, for the server's name.
    IssuerAndName(RootCertStore),
    /// One from these issuers, for any name.
    #[cfg_attr(not(feature = "postgres-tls"), expect(dead_code))]
    Issuer(RootCertStore),
    /// One of these, whatever its name, its issuer and its dates.
    #[cfg_attr(not(feature = "redis-tls"), expect(dead_code))]
    OneOf(Certificates),
    Any,
}

pub(super) fn ring_provider() -> CryptoProvider {
    #[allow(deprecated, reason = "the other provider needs a far heavier C build")]
    rustls::crypto::ring::default_provider()
}

/// `identity` is the client's certificate chain and its key.
pub(super) fn client_config(
    provider: Arc<CryptoProvider>,
    accept: Accept,
    identity: Option<(Certificates, PrivateKeyDer<'static>)>,
) -> Result<ClientConfig, Error> {
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::store)?;
    let builder = match accept {
        Accept::IssuerAndName(roots) => builder.with_root_certificates(roots),
        Accept::Issuer(_) | Accept::OneOf(_) | Accept::Any => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AnyName { accept, algorithms })),
    };
    match identity {
        None => Ok(builder.with_no_client_auth()),
        Some((chain, key)) => builder
            .with_client_auth_cert(chain, key)
            .map_err(unusable("the client certificate with its key")),
    }
}

/// The issuers in `certificates`, or with `None` the system's.
pub(super) fn roots(certificates: Option<Certificates>) -> Result<RootCertStore, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        certificates.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
    );
    if roots.is_empty() {
        return Err(unusable("the root certificate")("none was found"));
    }
    Ok(roots)
}

pub(super) fn unusable<E: Display>(what: &str) -> impl Fn(E) -> Error {
    move |why| Error::invalid_setting(format!("{what} cannot be used: {why}"))
}

/// Checks a certificate without its name.
#[derive(Debug)]
struct AnyName {
    accept: Accept,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match &self.accept {
            Accept::IssuerAndName(roots) | Accept::Issuer(roots) => {
                verify_server_cert_signed_by_trust_anchor(
                    &ParsedCertificate::try_from(certificate)?,
                    roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            Accept::OneOf(pinned) if !pinned.contains(certificate) => {
                return Err(CertificateError::ApplicationVerificationFailure.into());
            }
            Accept::OneOf(_) | Accept::Any => {}
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
