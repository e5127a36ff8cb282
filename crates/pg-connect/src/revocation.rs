//! Lists of the certificates that their authorities have revoked.

use std::path::PathBuf;

use tjnl_net::revocation_lists_in;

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

    /// The files that hold the lists.
    pub(crate) fn files(&self) -> Result<Vec<PathBuf>, Error> {
        let mut files = Vec::from_iter(self.file.clone());
        if let Some(directory) = &self.directory {
            files.extend(revocation_lists_in(directory)?);
        }
        Ok(files)
    }
}
