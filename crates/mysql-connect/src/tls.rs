//! The settings for TLS of MySQL's client, and those of MariaDB's.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::pki_types::ServerName;
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConnection, SupportedProtocolVersion};
use tjnl_net::{Roots, revocation_lists_in};

use crate::Error;
use crate::options::{Options, Rank, UNSUPPORTED};

const MODES: [(&str, Mode); 5] = [
    ("DISABLED", Mode::Disabled),
    ("PREFERRED", Mode::Preferred),
    ("REQUIRED", Mode::Required),
    ("VERIFY_CA", Mode::VerifyCa),
    ("VERIFY_IDENTITY", Mode::VerifyIdentity),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mode {
    Disabled,
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

#[derive(Clone)]
pub(crate) struct Tls {
    mode: Mode,
    authority: Option<PathBuf>,
    authority_directory: Option<PathBuf>,
    revoked: Option<PathBuf>,
    revoked_directory: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
    versions: Vec<&'static SupportedProtocolVersion>,
}

impl Tls {
    pub(crate) fn new(given: &Options, home: Option<&Path>) -> Result<Self, Error> {
        let path = |name| given.path(name, home);
        let first_of = |names: &[&'static str]| names.iter().copied().find(|it| path(it).is_some());
        let mode = mode(given)?;
        let key = path("ssl-key").or_else(|| path("ssl-cert"));
        let versions = given.read("tls-version", "a list with TLSv1.2 or TLSv1.3", versions)?;
        let tls = Self {
            mode,
            authority: path("ssl-ca"),
            authority_directory: path("ssl-capath"),
            revoked: path("ssl-crl"),
            revoked_directory: path("ssl-crlpath"),
            identity: path("ssl-cert").zip(key),
            versions: versions.unwrap_or_else(|| vec![&TLS13, &TLS12]),
        };
        if mode == Mode::Disabled {
            return Ok(tls);
        }
        if let Some(name) = first_of(UNSUPPORTED) {
            let complaint = "is not supported; remove it, or give it an empty value in the URL";
            return Err(given.refusal(name, complaint));
        }
        // Anyone can get a certificate from a public authority, so with those the name must count.
        if mode == Mode::VerifyCa && first_of(&["ssl-ca", "ssl-capath"]).is_none() {
            let complaint = "needs ssl-ca; set that to the authority's file, such as the ca.pem in \
                             the server's data directory";
            return Err(given.refusal("ssl-mode", complaint));
        }
        if let Some(name) = first_of(&["ssl-crl", "ssl-crlpath"]).filter(|_| mode < Mode::VerifyCa)
        {
            return Err(given.refusal(name, "needs ssl-mode=VERIFY_CA or VERIFY_IDENTITY"));
        }
        if tls.identity.is_none() && path("ssl-key").is_some() {
            return Err(given.refusal("ssl-key", "needs ssl-cert"));
        }
        Ok(tls)
    }

    pub(crate) fn is_required(&self) -> bool {
        self.mode >= Mode::Required
    }

    /// Reads the files, if TLS is to be tried. Over a socket that is only where it is required.
    pub(crate) fn prepare(
        &self,
        host: &str,
        is_socket: bool,
    ) -> Result<Option<ClientConnection>, Error> {
        if self.mode == Mode::Disabled || (is_socket && !self.is_required()) {
            return Ok(None);
        }
        let mut revocation_lists = Vec::from_iter(self.revoked.clone());
        if let Some(directory) = &self.revoked_directory {
            revocation_lists.extend(revocation_lists_in(directory)?);
        }
        let tls = tjnl_net::Tls {
            roots: self.roots()?,
            revocation_lists,
            checks_name: self.mode == Mode::VerifyIdentity,
            identity: self.identity.clone(),
            versions: self.versions.clone(),
        };
        let name = ServerName::try_from(host.to_owned()).map_err(|_| {
            Error::settings(
                "the host is neither a name nor an address that TLS can use; check the URL",
            )
        })?;
        ClientConnection::new(Arc::new(tls.load()?), name).map(Some).map_err(Error::tls)
    }

    fn roots(&self) -> Result<Roots, Error> {
        if self.mode < Mode::VerifyCa {
            return Ok(Roots::Unchecked);
        }
        let mut files = Vec::from_iter(self.authority.clone());
        if let Some(directory) = &self.authority_directory {
            files.extend(authorities_in(directory)?);
        }
        Ok(if files.is_empty() { Roots::System } else { Roots::Files(files) })
    }
}

/// Several options bear on the mode. The latest counts, and of those in the URL the strictest. An
/// authority asks for its use, unless a mode comes from the same kind of source or a higher one.
fn mode(given: &Options) -> Result<Mode, Error> {
    let ssl = given.switch("ssl")?;
    let verifies = given.switch("ssl-verify-server-cert")?;
    let stated = [
        ("ssl-mode", given.choice("ssl-mode", &MODES)?),
        ("ssl", (ssl == Some(false)).then_some(Mode::Disabled)),
        ("ssl-verify-server-cert", (verifies == Some(true)).then_some(Mode::VerifyIdentity)),
    ];
    let stated = stated.into_iter().filter_map(|(name, mode)| given.rank(name).zip(mode)).max();
    let implied = [
        (given.rank("ssl").filter(|_| ssl == Some(true)), Mode::Required),
        (given.rank("ssl-ca").max(given.rank("ssl-capath")), Mode::VerifyCa),
    ];
    let counts = |rank: Rank| stated.is_none_or(|(it, _)| rank.outranks(it));
    let implied = implied.into_iter().filter(|(rank, _)| rank.is_some_and(counts));
    let mode = stated.map_or(Mode::Preferred, |(_, mode)| mode);
    Ok(implied.fold(mode, |mode, (_, least)| mode.max(least)))
}

fn versions(list: &str) -> Option<Vec<&'static SupportedProtocolVersion>> {
    let is_listed = |name: &str| list.split(',').any(|it| it.trim().eq_ignore_ascii_case(name));
    let ours = [("TLSv1.3", &TLS13), ("TLSv1.2", &TLS12)].into_iter();
    let versions: Vec<_> = ours.filter(|(name, _)| is_listed(name)).map(|it| it.1).collect();
    (!versions.is_empty()).then_some(versions)
}

/// The files that `openssl rehash` has named as certificates, such as `5ed36f99.0`.
fn authorities_in(directory: &Path) -> Result<Vec<PathBuf>, Error> {
    let refusal = |why: &dyn std::fmt::Display| {
        Error::settings(format!("cannot use the ssl-capath {directory:?}: {why}"))
    };
    let entries = fs::read_dir(directory).map_err(|error| refusal(&error))?;
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().and_then(|it| it.to_str()?.parse::<u32>().ok()).is_some());
    if files.is_empty() {
        return Err(refusal(&"`openssl rehash` has named no certificate in it"));
    }
    Ok(files)
}
