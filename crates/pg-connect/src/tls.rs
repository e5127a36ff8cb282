//! libpq's settings for TLS, and the files that they name.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use postgres::config::SslMode;
use ring::digest::{SHA256, SHA384, SHA512, digest};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use tjnl_net::{Roots, TlsError};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5912;

use crate::Error;
use crate::parameters::Parameters;
use crate::revocation::Revocation;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone)]
pub(crate) struct Tls {
    mode: Mode,
    roots: Option<PathBuf>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
    revocation: Option<Revocation>,
    versions: Vec<&'static SupportedProtocolVersion>,
    sends_name: bool,
}

const SYSTEM_ROOTS: &str = "system";

impl Tls {
    pub(crate) fn new(given: &Parameters) -> Result<Self, Error> {
        let modes = [
            ("prefer", Mode::Prefer),
            ("disable", Mode::Disable),
            ("allow", Mode::Allow),
            ("require", Mode::Require),
            ("verify-ca", Mode::VerifyCa),
            ("verify-full", Mode::VerifyFull),
        ];
        // Anyone can get a certificate from a public authority, so with those the name must count.
        let is_public = given.get("sslrootcert") == Some(SYSTEM_ROOTS);
        let mode = given.choice("sslmode", if is_public { &modes[5..] } else { &modes })?;
        let roots = given.file("sslrootcert", ".postgresql/root.crt");
        if mode >= Mode::VerifyCa && roots.is_none() {
            return Err(Error::settings(
                "this sslmode needs a root certificate; set sslrootcert to its file, or to \
                 `system` for the authorities that this machine trusts",
            ));
        }
        let revocation = Revocation::new(given, roots.is_some() && !is_public);
        if revocation.is_some() && roots.is_none() && mode != Mode::Disable {
            return Err(Error::settings(
                "a revocation list needs a root certificate; set sslrootcert, or unset sslcrl and \
                 sslcrldir",
            ));
        }
        given.supported("sslnegotiation", &["postgres"])?;
        given.supported("sslcertmode", &["allow", "disable"])?;
        let sends_certificate =
            given.choice("sslcertmode", &[("allow", true), ("disable", false)])?;
        let certificate = given.file("sslcert", ".postgresql/postgresql.crt");
        Ok(Self {
            mode,
            roots,
            certificate: certificate.filter(|_| sends_certificate),
            key: given.file("sslkey", ".postgresql/postgresql.key"),
            revocation,
            versions: versions(given)?,
            sends_name: given.choice("sslsni", &[("1", true), ("0", false)])?,
        })
    }

    /// What to ask of a server over TCP, in the order to try.
    pub(crate) fn modes(&self) -> &'static [SslMode] {
        match self.mode {
            Mode::Disable => &[SslMode::Disable],
            Mode::Allow => &[SslMode::Disable, SslMode::Require],
            Mode::Prefer => &[SslMode::Prefer, SslMode::Disable],
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => &[SslMode::Require],
        }
    }

    /// No file is read unless TLS may be used, which it is only `over_tcp`.
    pub(crate) fn load(&self, over_tcp: bool) -> Result<Arc<ClientConfig>, Error> {
        let is_used = over_tcp && self.mode != Mode::Disable;
        let roots = match self.roots.as_deref().filter(|_| is_used) {
            None => Roots::Unchecked,
            Some(path) if path == Path::new(SYSTEM_ROOTS) => Roots::System,
            Some(path) => Roots::Files(vec![path.to_owned()]),
        };
        let revocation = self.revocation.as_ref().filter(|_| is_used);
        let identity = self.certificate.clone().filter(|_| is_used).map(|certificate| {
            let key = self.key.clone().unwrap_or_else(|| certificate.clone());
            check_private(&key).map(|()| (certificate, key))
        });
        let tls = tjnl_net::Tls {
            roots,
            revocation_lists: revocation.map(Revocation::files).transpose()?.unwrap_or_default(),
            checks_name: self.mode == Mode::VerifyFull,
            identity: identity.transpose()?,
            versions: self.versions.clone(),
        };
        let mut config = tls.load()?;
        config.enable_sni = self.sends_name;
        Ok(Arc::new(config))
    }
}

fn versions(given: &Parameters) -> Result<Vec<&'static SupportedProtocolVersion>, Error> {
    let mut minors = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
    let least = given.choice("ssl_min_protocol_version", &minors)?;
    minors.reverse();
    let allowed = least..=given.choice("ssl_max_protocol_version", &minors)?;
    let ours = [(3, &TLS13), (2, &TLS12)].into_iter().filter(|(minor, _)| allowed.contains(minor));
    let versions: Vec<_> = ours.map(|(_, version)| version).collect();
    if versions.is_empty() {
        return Err(Error::settings(
            "ssl_min_protocol_version and ssl_max_protocol_version must allow TLSv1.2 or TLSv1.3",
        ));
    }
    Ok(versions)
}

/// Like libpq, it refuses a key that others may use. A group may read one that root owns.
fn check_private(path: &Path) -> Result<(), Error> {
    let file =
        path.metadata().map_err(|error| TlsError::File(path.to_owned(), error.to_string()))?;
    if file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0 {
        return Err(Error::settings(format!(
            "others have access to the private key {path:?}; run `chmod 600` on it"
        )));
    }
    Ok(())
}

/// The hash of a certificate that binds SCRAM to the connection (RFC 5929), if it has one.
pub(crate) fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    use rfc5912::*;
    let algorithm = match Certificate::from_der(certificate).ok()?.signature_algorithm.oid {
        SHA_1_WITH_RSA_ENCRYPTION | SHA_256_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_256 => &SHA256,
        SHA_384_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_384 => &SHA384,
        SHA_512_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_512 => &SHA512,
        _ => return None,
    };
    Some(digest(algorithm, certificate).as_ref().to_vec())
}
