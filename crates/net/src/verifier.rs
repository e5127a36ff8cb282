//! Checks a server's certificate as the clients of databases do.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    WebPkiServerVerifier, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore};
use x509_cert::der::oid::db::{rfc4519, rfc5280};
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints};
use x509_cert::{Certificate, Version};

/// Follows libpq and MySQL's client where they allow more than the web does: no check without a root
/// certificate, a self-signed certificate as its own root, and a common name in place of alternative
/// names.
#[derive(Debug)]
pub(crate) struct Verifier {
    pub(crate) trusted: Option<Vec<CertificateDer<'static>>>,
    /// Whether the server must show one of the trusted certificates itself, and nothing else counts.
    pub(crate) is_pinned: bool,
    pub(crate) roots: RootCertStore,
    /// With revocation lists, the web's rules hold for the chain.
    pub(crate) revocation: Option<Arc<WebPkiServerVerifier>>,
    pub(crate) checks_name: bool,
    pub(crate) algorithms: WebPkiSupportedAlgorithms,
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
    /// rustls reads no version 1 certificate, which the recipes in the databases' manuals give before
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
        if self.is_pinned {
            return match trusted.iter().any(|pinned| pinned == certificate) {
                true => Ok(ServerCertVerified::assertion()),
                false => Err(CertificateError::ApplicationVerificationFailure.into()),
            };
        }
        let fields = parse(certificate)?;
        let parsed = || ParsedCertificate::try_from(certificate);
        let vouches = |root: &CertificateDer<'_>| {
            root == certificate || self.issued_version_1(root, certificate).is_some()
        };
        if let Some(revocation) = &self.revocation {
            // It comes to the name last, and only if the chain is good.
            match revocation.verify_server_cert(certificate, chain, name, &[], now) {
                Ok(_)
                | Err(rustls::Error::InvalidCertificate(
                    CertificateError::NotValidForName
                    | CertificateError::NotValidForNameContext { .. },
                )) => {}
                Err(error) => return Err(error),
            }
        } else if trusted.iter().any(vouches) {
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
        // rustls checks by the key alone only under the rules of TLS 1.3, which are the stricter.
        if parse(certificate).is_ok_and(|fields| fields.version == Version::V1) {
            return self.verify_tls13_signature(message, certificate, signature);
        }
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
