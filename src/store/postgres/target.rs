//! Where the server is and how to reach it, from a URL as libpq reads it.

use std::{path::PathBuf, time::Duration};

use percent_encoding::percent_decode_str;
use tokio_postgres::{
    Config,
    config::{SslMode, TargetSessionAttrs},
};

use crate::protocol::Error;

/// Under the time after which load balancers commonly drop a silent connection.
const KEEPALIVE: Duration = Duration::from_secs(50);

pub(super) struct Target {
    pub(super) config: Config,
    pub(super) trust: Trust,
}

/// The TLS parameters, which the driver does not read.
#[derive(Default)]
pub(super) struct Trust {
    #[cfg_attr(not(feature = "postgres-tls"), allow(dead_code))]
    pub(super) verify: Verify,
    /// `None` stands for the system's roots.
    pub(super) root_file: Option<PathBuf>,
    pub(super) root_pem: Option<Vec<u8>>,
    pub(super) certificate_file: Option<PathBuf>,
    pub(super) key_file: Option<PathBuf>,
}

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Verify {
    #[default]
    Nothing,
    Issuer,
    IssuerAndName,
}

impl Target {
    /// No error quotes the URL, which may hold a password.
    pub(super) fn parse(url: &str, root_pem: Option<Vec<u8>>) -> Result<Self, Error> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(Error::invalid_setting(
                "the URL must start with `postgres://` or `postgresql://`",
            ));
        }
        let (address, query) = url.split_at(query_start(url).unwrap_or(url.len()));
        let mut trust = Trust { root_pem, ..Trust::default() };
        let (mut mode, mut has_roots, mut others) = (None, trust.root_pem.is_some(), Vec::new());
        for parameter in query.trim_start_matches('?').split('&').filter(|text| !text.is_empty()) {
            let path = |text| Some(PathBuf::from(&*percent_decode_str(text).decode_utf8_lossy()));
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", value)) => {
                    (has_roots, trust.root_file) =
                        (true, path(value).filter(|_| value != "system"));
                }
                Some(("sslcert", value)) => trust.certificate_file = path(value),
                Some(("sslkey", value)) => trust.key_file = path(value),
                _ => others.push(parameter),
            }
        }
        // The driver takes all before the first `@` for the user, also in the query.
        let others = others.join("&").replace('@', "%40");
        let mut config: Config = format!("{address}?{others}").parse().map_err(invalid_url)?;
        let ssl_mode;
        (ssl_mode, trust.verify) = read_mode(mode, has_roots, &trust)?;
        // A standby would serve values that were deleted on the primary.
        config.ssl_mode(ssl_mode).target_session_attrs(TargetSessionAttrs::ReadWrite);
        config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));
        if config.get_application_name().is_none() {
            config.application_name("tower-ttl");
        }
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(Error::invalid_setting(
                "the URL names no host; for a socket, add `?host=/var/run/postgresql`",
            ));
        }
        Ok(Self { config, trust })
    }
}

/// A password may hold a question mark, and a parameter after the path an `@`.
fn query_start(url: &str) -> Option<usize> {
    let after = |start: usize, wanted| Some(start + url[start..].find(wanted)?);
    let authority = url.find("://")? + 3;
    let after_path = after(authority, '/').and_then(|path| after(path, '?'));
    after_path.or_else(|| after(after(authority, '@').unwrap_or(authority), '?'))
}

fn read_mode(
    mode: Option<&str>,
    has_roots: bool,
    trust: &Trust,
) -> Result<(SslMode, Verify), Error> {
    // Any issuer among the system's would sign for some name, so those need the name checked too.
    let has_own_roots = trust.root_file.is_some() || trust.root_pem.is_some();
    let issuer = if has_own_roots { Verify::Issuer } else { Verify::IssuerAndName };
    Ok(match (mode, has_roots) {
        (Some("disable"), _) if trust.root_pem.is_some() => {
            return Err(Error::invalid_setting("a root certificate is set, but `sslmode=disable`"));
        }
        (Some("disable"), _) => (SslMode::Disable, Verify::Nothing),
        (None | Some("allow" | "prefer"), false) => (SslMode::Prefer, Verify::Nothing),
        (Some("require"), false) => (SslMode::Require, Verify::Nothing),
        (Some("allow" | "prefer" | "require" | "verify-ca"), _) => (SslMode::Require, issuer),
        (None | Some("verify-full"), _) => (SslMode::Require, Verify::IssuerAndName),
        (Some(_), _) => {
            return Err(Error::invalid_setting(
                "`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full",
            ));
        }
    })
}

fn invalid_url(error: tokio_postgres::Error) -> Error {
    // The driver names a parameter at most, and never a value.
    let why = error.into_source().map(|why| why.to_string()).unwrap_or_default();
    Error::invalid_setting(format!("the Postgres URL cannot be read: {why}"))
}

/// Any text is a target or an error, and no error shows the password.
#[cfg(any(test, fuzzing))]
pub(crate) fn fuzz(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    let _ = Target::parse(&text, None);
    let rest = text.rsplit('@').next().unwrap_or_default();
    if let Err(error) = Target::parse(&format!("postgres://ada:\u{2603}@{rest}"), None) {
        assert!(!error.to_string().contains('\u{2603}') || rest.contains(['\u{2603}', '%']));
    }
}
