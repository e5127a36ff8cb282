//! Proves who we are, in the way that the server asks for.

use std::fs;

use mysql_common::auth::plugins::{AuthProc, ChallengeResponsePlugin, Context, Response};
use mysql_common::crypto::der::{PubKeyFileType, pem_to_der};
use mysql_common::packets::AuthPlugin;
use tjnl_endpoint::ExposeSecret;
use tjnl_model::printable;
use x509_cert::der::Decode;
use x509_cert::der::asn1::UintRef;
use x509_cert::spki::SubjectPublicKeyInfoRef;

use crate::Error;
use crate::settings::Settings;
use crate::wire::{EOF, ERROR, OK, Wire};

const SWITCH: u8 = EOF;
const MORE_DATA: u8 = 0x01;
const NEXT_FACTOR: u8 = 0x02;
/// The longest honest exchange has a switch, a miss of the cache, a key and the verdict. MariaDB may
/// offer a few plugins in turn.
const MAX_STEPS: usize = 16;
/// What OAEP and the password's closing zero take of a block, with a byte to spare.
const RSA_OVERHEAD_BYTES: usize = 44;

/// One plugin's exchange with the server.
pub(crate) struct Authentication<'a> {
    facts: Facts<'a>,
    plugin: AuthPlugin<'static>,
    steps: AuthProc,
    awaits_key: bool,
}

struct Facts<'a> {
    settings: &'a Settings,
    is_encrypted: bool,
    nonce: Vec<u8>,
    key: Option<Vec<u8>>,
}

impl<'a> Authentication<'a> {
    /// Begins with a plugin that the server has named. It also gives our first answer.
    pub(crate) fn begin(
        settings: &'a Settings,
        is_encrypted: bool,
        name: &[u8],
        challenge: &[u8],
    ) -> Result<(Self, Vec<u8>), Error> {
        use AuthPlugin::{CachingSha2Password, Ed25519, MysqlNativePassword, Sha256Password};
        let plugin = AuthPlugin::from_bytes(name).into_owned();
        let nonce_bytes = match plugin {
            CachingSha2Password | MysqlNativePassword | Sha256Password => 20,
            Ed25519 => 32,
            _ => return Err(unsupported(&format!("`{}`", String::from_utf8_lossy(name)))),
        };
        let nonce = challenge.get(..nonce_bytes).ok_or_else(bad_challenge)?;
        let steps = plugin.init().map_err(|_| bad_challenge())?;
        let mut facts = Facts { settings, is_encrypted, nonce: nonce.to_vec(), key: None };
        if !is_encrypted && matches!(plugin, CachingSha2Password | Sha256Password) {
            facts.read_key()?;
        }
        let mut authentication = Self { facts, plugin, steps, awaits_key: false };
        let answer = authentication.answer(nonce)?.unwrap_or_default();
        Ok((authentication, answer))
    }

    pub(crate) fn plugin(&self) -> AuthPlugin<'_> {
        self.plugin.borrow()
    }

    /// Answers the server until it lets us in.
    pub(crate) fn finish(mut self, wire: &mut Wire) -> Result<(), Error> {
        for _ in 0..MAX_STEPS {
            let packet = wire.packet()?;
            let answer = match wire.bytes(packet) {
                [OK, ..] => return Ok(()),
                packet @ [ERROR, ..] => return Err(Error::from_packet(packet)),
                [SWITCH] => return Err(unsupported("`mysql_old_password`")),
                [SWITCH, request @ ..] => {
                    let mut parts = request.splitn(2, |&byte| byte == 0);
                    let [name, challenge] = [(); 2].map(|()| parts.next().unwrap_or_default());
                    let Facts { settings, is_encrypted, .. } = self.facts;
                    let (next, answer) = Self::begin(settings, is_encrypted, name, challenge)?;
                    self = next;
                    Some(answer)
                }
                [MORE_DATA, challenge @ ..] => self.answer(challenge)?,
                [NEXT_FACTOR, ..] => return Err(unsupported("a second factor")),
                _ => break,
            };
            if let Some(answer) = answer {
                wire.send(&answer)?;
            }
        }
        Err(bad_challenge())
    }

    fn answer(&mut self, challenge: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        if self.awaits_key {
            self.facts.check_key(challenge, "the server's public key")?;
        }
        match self.steps.run(&self.facts, challenge).map_err(|_| bad_challenge())? {
            Response::Last { packet } => Ok(packet),
            Response::Next { packet } => {
                // Both plugins ask for the key with a single byte.
                self.awaits_key = packet.as_ref().is_some_and(|packet| packet.len() == 1);
                if self.awaits_key && !self.facts.may_ask_for_key() {
                    return Err(Error::settings(
                        "the server wants the password itself, and the connection has no TLS; use \
                         TLS or a socket, set server-public-key-path to a copy of the server's \
                         public_key.pem, or set get-server-public-key=true to trust the key that \
                         it sends",
                    ));
                }
                Ok(packet)
            }
        }
    }
}

impl Facts<'_> {
    /// Whoever stands between us and the server could send a key of their own.
    fn may_ask_for_key(&self) -> bool {
        self.settings.asks_for_key || self.settings.place.is_socket()
    }

    fn read_key(&mut self) -> Result<(), Error> {
        let Some(path) = &self.settings.server_key else { return Ok(()) };
        let key = fs::read(path).map_err(|error| {
            Error::settings(format!("cannot read the server-public-key-path {path:?}: {error}"))
        })?;
        self.check_key(&key, &format!("the server-public-key-path {path:?}"))?;
        self.key = Some(key);
        Ok(())
    }

    /// mysql_common panics on a key that is malformed, or too short for the password.
    fn check_key(&self, pem: &[u8], origin: &str) -> Result<(), Error> {
        match modulus_bytes(pem) {
            None => Err(Error::settings(format!(
                "{origin} is no RSA public key in PEM; use the server's public_key.pem, or TLS"
            ))),
            Some(room) if room < (&self).pass().len() + RSA_OVERHEAD_BYTES => Err(Error::settings(
                format!("{origin} is too short to encrypt this password; use TLS or a socket"),
            )),
            Some(_) => Ok(()),
        }
    }
}

impl Context for &Facts<'_> {
    fn pass(&self) -> &[u8] {
        self.settings.password.expose_secret().as_bytes()
    }

    fn is_ipc_transport(&self) -> bool {
        self.settings.place.is_socket()
    }

    fn is_tls_transport(&self) -> bool {
        self.is_encrypted
    }

    fn scramble(&self) -> &[u8] {
        &self.nonce
    }

    fn server_key_pem(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }
}

/// The size of a sound RSA key.
fn modulus_bytes(pem: &[u8]) -> Option<usize> {
    let (der, form) = pem_to_der(pem).ok()?;
    let key = match form {
        PubKeyFileType::Pkcs1 => &der,
        PubKeyFileType::Pkcs8 => {
            SubjectPublicKeyInfoRef::from_der(&der).ok()?.subject_public_key.as_bytes()?
        }
    };
    let [modulus, exponent] = <[UintRef<'_>; 2]>::from_der(key).ok()?.map(|it| it.as_bytes().len());
    (modulus <= 2048 && exponent <= 8).then_some(modulus)
}

fn unsupported(what: &str) -> Error {
    Error::other(format!(
        "the server asks for a login with {}, which is not supported; use an account with \
         caching_sha2_password, mysql_native_password, ed25519 or socket authentication",
        printable(what)
    ))
}

fn bad_challenge() -> Error {
    Error::garbled("a challenge that does not fit the login")
}
