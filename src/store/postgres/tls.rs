//! TLS, with the checks that each `sslmode` stands for.

use std::{fmt::Display, sync::Arc};

use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::target::{Trust, Verify};
use crate::protocol::Error;

pub(super) fn connector(trust: &Trust) -> Result<MakeRustlsConnect, Error> {
    #[allow(deprecated, reason = "the other provider needs a far heavier C build")]
    let provider = ring::default_provider();
    let algorithms = provider.signature_verification_algorithms;
    let builder = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .map_err(Error::store)?;
    let any_name = |roots| Arc::new(AnyName { roots, algorithms });
    let builder = match trust.verify {
        Verify::IssuerAndName => builder.with_root_certificates(roots(trust)?),
        Verify::Issuer => {
            builder.dangerous().with_custom_certificate_verifier(any_name(Some(roots(trust)?)))
        }
        Verify::Nothing => builder.dangerous().with_custom_certificate_verifier(any_name(None)),
    };
    let mut config = match (&trust.certificate_file, &trust.key_file) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
            let key =
                PrivateKeyDer::from_pem_file(key).map_err(|_| unusable("`sslkey`")("no key"))?;
            builder
                .with_client_auth_cert(chain.map_err(unusable("`sslcert`"))?, key)
                .map_err(unusable("`sslkey`"))?
        }
        _ => return Err(Error::invalid_setting("`sslcert` and `sslkey` go together")),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn roots(trust: &Trust) -> Result<RootCertStore, Error> {
    let certificates = match (&trust.root_pem, &trust.root_file) {
        (Some(pem), _) => CertificateDer::pem_slice_iter(pem).collect(),
        (None, Some(file)) => CertificateDer::pem_file_iter(file).and_then(Iterator::collect),
        (None, None) => Ok(rustls_native_certs::load_native_certs().certs),
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates.map_err(unusable("the root certificate"))?);
    if roots.is_empty() {
        return Err(unusable("the root certificate")("none was found"));
    }
    Ok(roots)
}

fn unusable<E: Display>(what: &str) -> impl Fn(E) -> Error {
    move |why| Error::invalid_setting(format!("{what} cannot be used: {why}"))
}

/// Accepts a certificate for any name, and with no roots from any issuer.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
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
        if let Some(roots) = &self.roots {
            let (parsed, algorithms) =
                (ParsedCertificate::try_from(certificate)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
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
