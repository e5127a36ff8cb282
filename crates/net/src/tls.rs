//! A client's configuration for TLS, from PEM files.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, CertificateRevocationListDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion};

use crate::verifier::Verifier;

/// What a client asks of a server, and what it shows of itself.
#[derive(Clone, Debug)]
pub struct Tls {
    /// Who may vouch for the server.
    pub roots: Roots,
    /// Files of revoked certificates. With any, each authority in the chain needs a current list.
    pub revocation_lists: Vec<PathBuf>,
    /// Whether the certificate must name the host. A pinned one need not.
    pub checks_name: bool,
    /// The files of the client's certificate and of its private key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// The versions of TLS that may be used.
    pub versions: Vec<&'static SupportedProtocolVersion>,
}

/// The certificates that are trusted.
#[derive(Clone, Debug)]
pub enum Roots {
    /// Any server will do.
    Unchecked,
    /// The authorities that this machine trusts.
    System,
    /// Those in these files.
    Files(Vec<PathBuf>),
    /// Only a server that shows this very certificate, whatever its dates and its issuer. Another is
    /// refused with [`ApplicationVerificationFailure`](rustls::CertificateError::ApplicationVerificationFailure).
    Pinned(CertificateDer<'static>),
}

/// Why the settings cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    /// A file of certificates or of a key, and what is wrong with it.
    #[error("cannot use {0:?} for TLS: {1}; name a readable PEM file")]
    File(PathBuf, String),
    /// A file or directory of revocation lists, and what is wrong with it.
    #[error("cannot take revocation lists from {0:?}: {1}")]
    Lists(PathBuf, String),
    /// No version is left.
    #[error(transparent)]
    Versions(rustls::Error),
}

impl Tls {
    /// Reads the files.
    pub fn load(&self) -> Result<ClientConfig, TlsError> {
        // rustls would have us use aws-lc for its post-quantum key exchange, at the cost of a far
        // heavier build.
        #[allow(deprecated)]
        let provider = Arc::new(crypto::ring::default_provider());
        let verifier = self.verifier(&provider)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&self.versions)
            .map_err(TlsError::Versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some((certificate, key)) = &self.identity else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_file(key).map_err(|error| bad_file(key, error))?;
        let config = builder.with_client_auth_cert(certificates(certificate)?, key);
        config.map_err(|error| bad_file(certificate, error))
    }

    fn verifier(&self, provider: &Arc<CryptoProvider>) -> Result<Verifier, TlsError> {
        let trusted = match &self.roots {
            Roots::Unchecked => None,
            Roots::System => Some(rustls_native_certs::load_native_certs().certs),
            Roots::Pinned(certificate) => Some(vec![certificate.clone()]),
            Roots::Files(files) => {
                let each = files.iter().map(|file| certificates(file));
                Some(each.collect::<Result<Vec<_>, _>>()?.concat())
            }
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        let revocation = self.revocation(&roots, provider)?;
        let algorithms = provider.signature_verification_algorithms;
        let is_pinned = matches!(self.roots, Roots::Pinned(_));
        Ok(Verifier {
            trusted,
            is_pinned,
            roots,
            revocation,
            checks_name: self.checks_name,
            algorithms,
        })
    }

    fn revocation(
        &self,
        roots: &RootCertStore,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Option<Arc<WebPkiServerVerifier>>, TlsError> {
        let Some(first) = self.revocation_lists.first() else { return Ok(None) };
        let mut lists = Vec::new();
        for file in &self.revocation_lists {
            let found: Result<Vec<_>, _> =
                CertificateRevocationListDer::pem_file_iter(file).and_then(Iterator::collect);
            match found.map_err(|error| bad_lists(file, error))? {
                found if found.is_empty() => {
                    return Err(bad_lists(file, "it holds no list in PEM form"));
                }
                found => lists.extend(found),
            }
        }
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots.clone()), provider.clone())
            .with_crls(lists)
            .enforce_revocation_expiration()
            .build()
            .map(Some)
            .map_err(|error| bad_lists(first, error))
    }
}

/// The files that `openssl rehash` has named as revocation lists, such as `5ed36f99.r0`.
pub fn revocation_lists_in(directory: &Path) -> Result<Vec<PathBuf>, TlsError> {
    let is_list = |path: &PathBuf| {
        let number = path.extension().and_then(|extension| extension.to_str()?.strip_prefix('r'));
        number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let entries = fs::read_dir(directory).map_err(|error| bad_lists(directory, error))?;
    let files: Vec<_> = entries.flatten().map(|entry| entry.path()).filter(is_list).collect();
    if files.is_empty() {
        return Err(bad_lists(
            directory,
            "`openssl rehash` has named no list in it; put the lists there, and run that on the \
             directory",
        ));
    }
    Ok(files)
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsError> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    match all {
        Ok(all) if all.is_empty() => Err(bad_file(path, "it holds no certificate")),
        all => all.map_err(|error| bad_file(path, error)),
    }
}

fn bad_file(path: &Path, why: impl Display) -> TlsError {
    TlsError::File(path.to_owned(), why.to_string())
}

fn bad_lists(path: &Path, why: impl Display) -> TlsError {
    TlsError::Lists(path.to_owned(), why.to_string())
}
