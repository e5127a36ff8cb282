//! From a socket to a session that is ready for statements.

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::Duration;

use mysql_common::constants::CapabilityFlags as Flags;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, HandshakePacket, HandshakeResponse, SslRequest};
use mysql_common::proto::MySerialize;
use socket2::Socket;
use tjnl_net::{Tcp, open_unix};

use crate::authentication::Authentication;
use crate::settings::{Place, Settings};
use crate::wire::{ERROR, Wire};
use crate::{Connection, Error};

const PROTOCOL_VERSION: u8 = 10;
const UTF8MB4: u8 = 45;
const MAX_PACKET_BYTES: u32 = 1 << 30;
/// mysql_common picks the character set by the version, and gives utf8mb4 for any that we support.
const MODERN_VERSION: (u16, u16, u16) = (8, 0, 0);
const NEEDED: Flags = Flags::CLIENT_PROTOCOL_41
    .union(Flags::CLIENT_SECURE_CONNECTION)
    .union(Flags::CLIENT_PLUGIN_AUTH)
    .union(Flags::CLIENT_MULTI_STATEMENTS)
    .union(Flags::CLIENT_MULTI_RESULTS);
/// `CLIENT_LOCAL_FILES` must never be among these.
const WANTED: Flags = Flags::CLIENT_LONG_PASSWORD
    .union(Flags::CLIENT_LONG_FLAG)
    .union(Flags::CLIENT_TRANSACTIONS)
    .union(Flags::CLIENT_PLUGIN_AUTH_LENENC_CLIENT_DATA)
    .union(Flags::CLIENT_CONNECT_ATTRS);

/// One way to one server.
#[derive(Clone)]
pub(crate) struct Attempt {
    pub(crate) settings: Settings,
    pub(crate) selects_database: bool,
    pub(crate) patience: Duration,
    /// It takes the place of the host's name, which may stand for several servers.
    pub(crate) address: Option<SocketAddr>,
}

impl Attempt {
    pub(crate) fn limit(&self) -> Duration {
        self.settings.connect_timeout.min(self.patience)
    }

    /// Gives a connection on which every answer is due within the time for a login.
    pub(crate) fn log_in(&self) -> Result<Connection, Error> {
        let settings = &self.settings;
        let tls = settings.tls.prepare(settings.place.host(), settings.place.is_socket())?;
        let mut wire = Wire::new(self.open_socket()?, self.limit())?;
        let packet = wire.packet()?;
        let packet = wire.bytes(packet).to_vec();
        let greeting = read_greeting(&packet)?;
        let mut flags = NEEDED | (WANTED & greeting.capabilities());
        flags.set(Flags::CLIENT_CONNECT_WITH_DB, self.selects_database);
        match tls {
            Some(session) if greeting.capabilities().contains(Flags::CLIENT_SSL) => {
                flags |= Flags::CLIENT_SSL;
                wire.send(&serialized(&SslRequest::new(flags, MAX_PACKET_BYTES, UTF8MB4)))?;
                wire.start_tls(session)?;
            }
            _ if settings.tls.is_required() => {
                return Err(Error::tls("the server does not offer TLS"));
            }
            _ => {}
        }
        self.authenticate(&mut wire, &greeting, flags)?;
        Ok(Connection::new(wire, self.patience))
    }

    fn open_socket(&self) -> Result<Socket, Error> {
        let addresses = match (&self.settings.place, self.address) {
            (Place::Socket(path), _) => return Ok(open_unix(path, self.limit())?),
            (_, Some(address)) => vec![address],
            (Place::Tcp { host, port }, None) => (&**host, *port).to_socket_addrs()?.collect(),
        };
        Ok(Tcp::default().open(&addresses, self.limit())?)
    }

    fn authenticate(
        &self,
        wire: &mut Wire,
        greeting: &HandshakePacket<'_>,
        flags: Flags,
    ) -> Result<(), Error> {
        // The greeting names only the server's default. It asks again if the account has another.
        let plugin = match greeting.auth_plugin_name_ref().map(AuthPlugin::from_bytes) {
            Some(AuthPlugin::MysqlNativePassword) => AuthPlugin::MysqlNativePassword,
            _ => AuthPlugin::CachingSha2Password,
        };
        let (settings, is_encrypted) = (&self.settings, wire.transport().is_encrypted());
        let (authentication, answer) =
            Authentication::begin(settings, is_encrypted, plugin.as_bytes(), &greeting.nonce())?;
        let attributes = || HashMap::from([("program_name".to_owned(), "tjnl".to_owned())]);
        wire.send(&serialized(&HandshakeResponse::new(
            Some(answer),
            MODERN_VERSION,
            Some(settings.user.as_bytes()),
            self.selects_database.then_some(settings.database.as_bytes()),
            Some(authentication.plugin()),
            flags,
            flags.contains(Flags::CLIENT_CONNECT_ATTRS).then(attributes),
            MAX_PACKET_BYTES,
        )))?;
        authentication.finish(wire)
    }
}

fn read_greeting(packet: &[u8]) -> Result<HandshakePacket<'_>, Error> {
    let greeting: Option<HandshakePacket<'_>> = match packet {
        [ERROR, ..] => return Err(Error::from_packet(packet)),
        [PROTOCOL_VERSION, rest @ ..] if has_short_nonce(rest) => ParseBuf(packet).parse(()).ok(),
        _ => None,
    };
    let greeting = greeting.filter(|greeting| greeting.capabilities().contains(NEEDED));
    greeting.ok_or_else(|| Error::garbled("no greeting of a supported server"))
}

/// mysql_common takes the nonce's length for a signed byte, and overflows on a high one.
fn has_short_nonce(greeting: &[u8]) -> bool {
    const AFTER_VERSION: usize = 21;
    let mut after_version = greeting.iter().skip_while(|&&byte| byte != 0);
    after_version.nth(AFTER_VERSION).is_some_and(|&length| length < 0x80)
}

fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}
