//! What each `sslmode` demands of the server's certificate.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use postgres::config::SslMode;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore};
use sha2::{Digest, Sha256, Sha384, Sha512};
use x509_cert::der::oid::db::{rfc4519, rfc5280, rfc5912};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints};
use x509_cert::{Certificate, Version};

use crate::Error;
use crate::parameters::Parameters;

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
        if given.get("sslcrl").is_some() {
            return Err(Error::settings("revocation lists are not supported; unset sslcrl"));
        }
        let certificate = given.file("sslcert", ".postgresql/postgresql.crt");
        let key = given.file("sslkey", ".postgresql/postgresql.key");
        Ok(Self { mode, roots, certificate, key })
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

    pub(crate) fn load(&self) -> Result<Arc<ClientConfig>, Error> {
        // rustls would have us use aws-lc for its post-quantum key exchange, at the cost of a far
        // heavier build.
        #[allow(deprecated)]
        let provider = Arc::new(crypto::ring::default_provider());
        let trusted = match self.roots.as_deref().filter(|_| self.mode != Mode::Disable) {
            None => None,
            Some(path) if path == Path::new(SYSTEM_ROOTS) => {
                Some(rustls_native_certs::load_native_certs().certs)
            }
            Some(path) => Some(certificates(path)?),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        let algorithms = provider.signature_verification_algorithms;
        let checks_name = self.mode == Mode::VerifyFull;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| Error::settings(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier {
                trusted,
                roots,
                checks_name,
                algorithms,
            }));
        let Some(path) = self.certificate.as_ref().filter(|_| self.mode != Mode::Disable) else {
            return Ok(Arc::new(builder.with_no_client_auth()));
        };
        let key = self.key.as_ref().unwrap_or(path);
        let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unusable(key, error))?;
        let config = builder.with_client_auth_cert(certificates(path)?, key);
        config.map(Arc::new).map_err(|error| unusable(path, error))
    }
}

/// The hash of a certificate that binds SCRAM to the connection (RFC 5929), if it has one.
pub(crate) fn end_point(certificate: &[u8]) -> Option<Vec<u8>> {
    use rfc5912::*;
    Some(match Certificate::from_der(certificate).ok()?.signature_algorithm.oid {
        SHA_1_WITH_RSA_ENCRYPTION | SHA_256_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_256 => {
            Sha256::digest(certificate).to_vec()
        }
        SHA_384_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_384 => Sha384::digest(certificate).to_vec(),
        SHA_512_WITH_RSA_ENCRYPTION | ECDSA_WITH_SHA_512 => Sha512::digest(certificate).to_vec(),
        _ => return None,
    })
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    match all {
        Ok(all) if all.is_empty() => Err(unusable(path, "it holds no certificate")),
        all => all.map_err(|error| unusable(path, error)),
    }
}

fn unusable(path: &Path, why: impl Display) -> Error {
    Error::settings(format!("cannot use {path:?} for TLS: {why}; name a readable PEM file"))
}

/// Follows libpq where it allows more than the web does: no check without a root certificate, a
/// self-signed certificate as its own root, and a common name in place of alternative names.
#[derive(Debug)]
struct Verifier {
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

fn parse(certificate: &[u8]) -> Result<x509_cert::TbsCertificate, CertificateError> {
    let parsed = Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)?;
    Ok(parsed.tbs_certificate)
}

fn has_only_common_name(certificate: &x509_cert::TbsCertificate, host: &str) -> bool {
    let mut extensions = certificate.extensions.iter().flatten();
    let mut attributes = certificate.subject.0.iter().flat_map(|name| name.0.iter());
    let is_host = |name: &[u8]| match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, rest))) => domain.eq_ignore_ascii_case(rest.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    };
    !extensions.any(|extension| extension.extn_id == rfc5280::ID_CE_SUBJECT_ALT_NAME)
        && attributes.find(|a| a.oid == rfc4519::CN).is_some_and(|a| is_host(a.value.value()))
}

impl Verifier {
    /// rustls reads no version 1 certificate, which the PostgreSQL manual's recipe gives before
    /// OpenSSL 3.2. We take one that an unconstrained authority among the roots has signed itself.
    fn issued_version_1(&self, root: &[u8], certificate: &[u8]) -> Option<()> {
        let certificate = Certificate::from_der(certificate).ok();
        let certificate = certificate.filter(|c| c.tbs_certificate.version == Version::V1)?;
        let root = parse(root).ok().filter(|r| r.subject == certificate.tbs_certificate.issuer)?;
        root.get::<BasicConstraints>().ok()?.filter(|(_, constraints)| constraints.ca)?;
        root.get::<NameConstraints>().ok()?.is_none().then_some(())?;
        let key = &root.subject_public_key_info;
        let (key_id, signature_id) =
            (key.algorithm.to_der().ok()?, certificate.signature_algorithm.to_der().ok()?);
        // rustls names an algorithm without the two bytes of its SEQUENCE's header.
        let algorithm = self.algorithms.all.iter().find(|algorithm| {
            key_id.get(2..) == Some(algorithm.public_key_alg_id().as_ref())
                && signature_id.get(2..) == Some(algorithm.signature_alg_id().as_ref())
        })?;
        let (signed, signature) =
            (certificate.tbs_certificate.to_der().ok()?, certificate.signature.as_bytes()?);
        algorithm.verify_signature(key.subject_public_key.as_bytes()?, &signed, signature).ok()
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else {
            return Ok(ServerCertVerified::assertion());
        };
        let fields = parse(certificate)?;
        let parsed = || ParsedCertificate::try_from(certificate);
        let vouches = |root: &CertificateDer<'_>| {
            root == certificate || self.issued_version_1(root, certificate).is_some()
        };
        if trusted.iter().any(vouches) {
            let [from, to] = [fields.validity.not_before, fields.validity.not_after]
                .map(|time| time.to_unix_duration().as_secs());
            if !(from..=to).contains(&now.as_secs()) {
                return Err(CertificateError::Expired.into());
            }
        } else {
            let (roots, all) = (&self.roots, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&parsed()?, roots, chain, now, all)?;
        }
        if self.checks_name && !has_only_common_name(&fields, &name.to_str()) {
            verify_server_name(&parsed()?, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        // By its key alone, so that a version 1 certificate will do.
        let key = parse(certificate)?.subject_public_key_info.to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
