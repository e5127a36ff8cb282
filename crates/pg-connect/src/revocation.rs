//! Lists of the certificates that their authorities have revoked.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateRevocationListDer;
use rustls::pki_types::pem::PemObject;

use crate::Error;
use crate::parameters::Parameters;

#[derive(Clone)]
pub(crate) struct Revocation {
    file: Option<PathBuf>,
    directory: Option<PathBuf>,
}

impl Revocation {
    /// `~/.postgresql/root.crl` counts only beside a file of roots, and only if no list is named.
    pub(crate) fn new(given: &Parameters, has_root_file: bool) -> Option<Self> {
        let directory = given.get("sslcrldir").map(PathBuf::from);
        let file = match has_root_file && directory.is_none() {
            true => given.file("sslcrl", ".postgresql/root.crl"),
            false => given.get("sslcrl").map(PathBuf::from),
        };
        (file.is_some() || directory.is_some()).then_some(Self { file, directory })
    }

    /// A verifier that, like libpq, wants a current list from each authority in the chain.
    pub(crate) fn verifier(
        &self,
        roots: &RootCertStore,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Arc<WebPkiServerVerifier>, Error> {
        let mut files = Vec::from_iter(self.file.clone());
        if let Some(directory) = &self.directory {
            let entries = fs::read_dir(directory).map_err(|error| unusable(directory, error))?;
            files
                .extend(entries.flatten().map(|entry| entry.path()).filter(|path| is_hashed(path)));
            if files.is_empty() {
                return Err(unusable(directory, "`openssl rehash` has named no list in it"));
            }
        }
        let mut lists = Vec::new();
        for file in &files {
            let found: Result<Vec<_>, _> =
                CertificateRevocationListDer::pem_file_iter(file).and_then(Iterator::collect);
            match found.map_err(|error| unusable(file, error))? {
                found if found.is_empty() => return Err(unusable(file, "it holds no list")),
                found => lists.extend(found),
            }
        }
        WebPkiServerVerifier::builder_with_provider(Arc::new(roots.clone()), provider.clone())
            .with_crls(lists)
            .enforce_revocation_expiration()
            .build()
            .map_err(|error| unusable(&files[0], error))
    }
}

/// Whether `openssl rehash` has named it as a list, such as `5ed36f99.r0`.
fn is_hashed(path: &Path) -> bool {
    let number = path.extension().and_then(|extension| extension.to_str()?.strip_prefix('r'));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::settings(format!(
        "cannot take revocation lists from {path:?}: {why}; give sslcrl or sslcrldir lists of \
         version 2, in PEM"
    ))
}
