//! Makes a connection at the level of messages: the socket, TLS, and logging in.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, ToSocketAddrs};

use postgres::config::{ChannelBinding as Binding, SslMode};
use postgres_protocol::authentication::md5_hash;
use postgres_protocol::authentication::sasl::{
    ChannelBinding, SCRAM_SHA_256, SCRAM_SHA_256_PLUS, ScramSha256,
};
use postgres_protocol::message::frontend;
use rustls::ClientConnection;
use rustls::pki_types::ServerName;
use socket2::Socket;
use tjnl_endpoint::ExposeSecret;
use tjnl_net::{Watch, open_unix};

use crate::backend::{Backend, IDENTITY};
use crate::error::{Class, NO_PASSWORD};
use crate::target::Attempt;
use crate::{Error, Wire, tls};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Queries,
    Replication,
}

/// Logs in, checks that the server will do, and learns which of its processes to watch.
pub(crate) fn connect(attempt: &Attempt, kind: Kind) -> Result<Wire, Error> {
    let mut wire = log_in(attempt, kind)?;
    let unfit = attempt.target.sessions.unfit().unwrap_or("false");
    let row = wire.query(&format!("SELECT {IDENTITY}, {unfit}"))?.pop().unwrap_or_default();
    let [Some(pid), Some(seen), Some(server_start), Some(unfit)] = row.as_slice() else {
        return Err(not_postgres());
    };
    if unfit == "t" {
        return Err(Error::standby(&attempt.server));
    }
    // A name may stand for several servers, and only this one knows the process.
    let mut same = attempt.clone();
    same.server.address = wire.peer_address();
    let backend = Backend::new(same, [pid, seen, server_start]);
    wire.set_watch(Watch::new(attempt.target.patience, backend));
    Ok(wire)
}

/// Gives a connection on which every answer is due within the time for a login.
pub(crate) fn log_in(attempt: &Attempt, kind: Kind) -> Result<Wire, Error> {
    let (target, limit) = (&attempt.target, attempt.target.login_limit());
    let mut socket = open_socket(attempt)?;
    if attempt.server.is_socket() {
        target.demands.check_peer(&socket)?;
    }
    socket.set_read_timeout(Some(limit))?;
    socket.set_write_timeout(Some(limit))?;
    let session = start_tls(attempt, &mut socket)?;
    let certificate = session.as_ref().and_then(|session| session.peer_certificates()?.first());
    let end_point = certificate.and_then(|certificate| tls::end_point(certificate));
    let mut wire = Wire::new(socket, session, Watch::deadline(limit));
    let parameters = [
        ("user", target.user.as_str()),
        ("database", &target.database),
        ("application_name", &target.application_name),
        ("options", &target.options),
        ("client_encoding", "UTF8"),
    ];
    let replication = (kind == Kind::Replication).then_some(("replication", "database"));
    // A pooler refuses `options`, even an empty one.
    let parameters = parameters.into_iter().chain(replication).filter(|(_, v)| !v.is_empty());
    wire.send(|out| frontend::startup_message(parameters, out))?;
    authenticate(attempt, &mut wire, end_point)?;
    while next(attempt, &mut wire)?.0 != b'Z' {}
    Ok(wire)
}

fn open_socket(Attempt { target, server, .. }: &Attempt) -> io::Result<Socket> {
    if server.is_socket() {
        return open_unix(&server.socket(), target.login_limit());
    }
    let addresses = match server.address {
        Some(address) => vec![SocketAddr::new(address, server.port)],
        None => (server.host.as_str(), server.port).to_socket_addrs()?.collect(),
    };
    target.tcp.open(&addresses, target.login_limit())
}

fn start_tls(attempt: &Attempt, io: &mut Socket) -> Result<Option<ClientConnection>, Error> {
    if attempt.ssl == SslMode::Disable {
        return Ok(None);
    }
    let mut request = bytes::BytesMut::new();
    frontend::ssl_request(&mut request);
    io.write_all(&request)?;
    // One byte only: whatever else came before the handshake must not pass for protected data.
    let mut answer = [0];
    io.read_exact(&mut answer).map_err(|error| silence_or(attempt, error))?;
    match answer {
        [b'S'] => {}
        [b'N'] if attempt.ssl == SslMode::Prefer => return Ok(None),
        _ => return Err(Error::new(Class::Tls, "the server does not offer TLS")),
    }
    let name = ServerName::try_from(attempt.server.host.clone())
        .map_err(|error| Error::new(Class::Tls, error.to_string()))?;
    let mut session = ClientConnection::new(attempt.tls.clone(), name)
        .map_err(|error| Error::new(Class::Tls, error.to_string()))?;
    while session.is_handshaking() {
        session.complete_io(io).map_err(|error| silence_or(attempt, error))?;
    }
    Ok(Some(session))
}

fn authenticate(
    attempt: &Attempt,
    wire: &mut Wire,
    end_point: Option<Vec<u8>>,
) -> Result<(), Error> {
    const DONE: u32 = 0;
    const CLEAR_TEXT: u32 = 3;
    const MD5: u32 = 5;
    const SASL: u32 = 10;
    let password = attempt.password.as_ref().map(|password| password.expose_secret().as_bytes());
    let password = password.ok_or_else(|| Error::settings(NO_PASSWORD));
    let (method, data) = challenge(attempt, wire)?;
    attempt.target.demands.check_method(match method {
        DONE => "none",
        CLEAR_TEXT => "password",
        MD5 => "md5",
        SASL => "scram-sha-256",
        _ => return Err(unsupported_method()),
    })?;
    let binding = attempt.target.channel_binding;
    let offers_binding =
        method == SASL && data.split(|&b| b == 0).any(|m| m == SCRAM_SHA_256_PLUS.as_bytes());
    let (mechanism, channel) = match end_point.filter(|_| binding != Binding::Disable) {
        Some(hash) if offers_binding => {
            (SCRAM_SHA_256_PLUS, ChannelBinding::tls_server_end_point(hash))
        }
        _ if binding == Binding::Require => {
            return Err(Error::settings("channel_binding=require needs TLS and SCRAM"));
        }
        Some(_) => (SCRAM_SHA_256, ChannelBinding::unrequested()),
        None => (SCRAM_SHA_256, ChannelBinding::unsupported()),
    };
    match (method, <[u8; 4]>::try_from(data.as_slice())) {
        (DONE, _) => return Ok(()),
        (CLEAR_TEXT, _) => {
            let password = password?;
            wire.send(|out| frontend::password_message(password, out))?;
        }
        (MD5, Ok(salt)) => {
            let hash = md5_hash(attempt.target.user.as_bytes(), password?, salt);
            wire.send(|out| frontend::password_message(hash.as_bytes(), out))?;
        }
        (SASL, _) => {
            let refused = |error: io::Error| Error::new(Class::Other, format!("SCRAM: {error}"));
            let mut scram = ScramSha256::new(password?, channel);
            wire.send(|out| frontend::sasl_initial_response(mechanism, scram.message(), out))?;
            scram.update(&challenge(attempt, wire)?.1).map_err(refused)?;
            wire.send(|out| frontend::sasl_response(scram.message(), out))?;
            scram.finish(&challenge(attempt, wire)?.1).map_err(refused)?;
        }
        _ => return Err(unsupported_method()),
    }
    if challenge(attempt, wire)?.0 == DONE { Ok(()) } else { Err(unsupported_method()) }
}

fn unsupported_method() -> Error {
    let message = "the server asks for a way to log in that is not supported; in pg_hba.conf use \
                   scram-sha-256, md5, password, cert, peer or trust";
    Error::new(Class::Other, message)
}

fn challenge(attempt: &Attempt, wire: &mut Wire) -> Result<(u32, Vec<u8>), Error> {
    let (tag, body) = next(attempt, wire)?;
    match body.split_first_chunk() {
        Some((method, data)) if tag == b'R' => Ok((u32::from_be_bytes(*method), data.to_vec())),
        _ => Err(not_postgres()),
    }
}

fn next(attempt: &Attempt, wire: &mut Wire) -> Result<(u8, Vec<u8>), Error> {
    loop {
        if let Some(frame) = wire.next_frame()? {
            return Ok((frame.tag, frame.body.to_vec()));
        }
        if !wire.receive(attempt.target.login_limit())? {
            return Err(Error::no_answer(attempt.target.login_limit()));
        }
    }
}

fn not_postgres() -> Error {
    Error::new(Class::Other, "the server that answers is not PostgreSQL; check the port")
}

fn silence_or(attempt: &Attempt, error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::WouldBlock => Error::no_answer(attempt.target.login_limit()),
        _ => error.into(),
    }
}
