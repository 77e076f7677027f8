//! TLS, with the checks that each `sslmode` stands for.

use std::sync::Arc;

use rustls::{
    RootCertStore,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::target::{Trust, Verify};
use crate::{
    protocol::Error,
    store::tls::{self, Accept, unusable},
};

pub(super) fn connector(trust: &Trust) -> Result<MakeRustlsConnect, Error> {
    let accept = match trust.verify {
        Verify::IssuerAndName => Accept::IssuerAndName(roots(trust)?),
        Verify::Issuer => Accept::Issuer(roots(trust)?),
        Verify::Nothing => Accept::Any,
    };
    let identity = match (&trust.certificate_file, &trust.key_file) {
        (None, None) => None,
        (Some(certificate), Some(key)) => {
            let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
            let key =
                PrivateKeyDer::from_pem_file(key).map_err(|_| unusable("`sslkey`")("no key"))?;
            Some((chain.map_err(unusable("`sslcert`"))?, key))
        }
        _ => return Err(Error::invalid_setting("`sslcert` and `sslkey` go together")),
    };
    let mut config = tls::client_config(Arc::new(tls::ring_provider()), accept, identity)?;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

fn roots(trust: &Trust) -> Result<RootCertStore, Error> {
    let given = match (&trust.root_pem, &trust.root_file) {
        (Some(pem), _) => Some(CertificateDer::pem_slice_iter(pem).collect()),
        (None, Some(file)) => Some(CertificateDer::pem_file_iter(file).and_then(Iterator::collect)),
        (None, None) => None,
    };
    tls::roots(given.transpose().map_err(unusable("the root certificate"))?)
}
