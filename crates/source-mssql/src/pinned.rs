//! TLS with a server that is known by its very certificate.
//!
//! A certificate made as Microsoft's guide for Linux says is self-signed and has no alternative name,
//! so no chain can be checked, and the driver has no other check. Here we do the handshake ourselves,
//! and the driver then runs inside it as if nothing were encrypted.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{CertificateError, ClientConnection, StreamOwned};
use tjnl_net::{Roots, Tls};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

pub(crate) const PRELOGIN: u8 = 0x12;
pub(crate) const REPLY: u8 = 0x04;
pub(crate) const ENCRYPT_NOT_SUPPORTED: u8 = 2;
pub(crate) const ENCRYPT_REQUIRED: u8 = 3;
const HEADER_BYTES: usize = 8;

/// An encrypted stream. Its polls block, as the connection that it serves does.
pub(crate) struct Pinned {
    tls: StreamOwned<ClientConnection, TcpStream>,
    /// What is left of our own answer to the driver's PRELOGIN, which the server must not get twice.
    greeting: Vec<u8>,
}

/// Reads a certificate in PEM or DER.
pub(crate) fn certificate(file: &str) -> io::Result<CertificateDer<'static>> {
    let bytes = std::fs::read(file)?;
    Ok(CertificateDer::from_pem_slice(&bytes).unwrap_or_else(|_| bytes.into()))
}

impl Pinned {
    /// Fails, with no login sent, unless the server has this certificate and its key.
    pub(crate) fn open(
        mut socket: TcpStream,
        certificate: CertificateDer<'static>,
    ) -> io::Result<Self> {
        let settings = Tls {
            roots: Roots::Pinned(certificate),
            revocation_lists: Vec::new(),
            checks_name: false,
            identity: None,
            // A handshake inside TDS packets goes no further than TLS 1.2.
            versions: vec![&rustls::version::TLS12],
        };
        let config = settings.load().map_err(invalid)?;
        let name = ServerName::from(socket.peer_addr()?.ip());
        let mut tls = ClientConnection::new(Arc::new(config), name).map_err(invalid)?;
        socket.write_all(&packet(PRELOGIN, &prelogin(ENCRYPT_REQUIRED)))?;
        read_packet(&mut socket)?;
        shake_hands(&mut tls, &mut socket)?;
        let greeting = packet(REPLY, &prelogin(ENCRYPT_NOT_SUPPORTED));
        Ok(Self { tls: StreamOwned::new(tls, socket), greeting })
    }
}

fn invalid(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

fn refusal(error: rustls::Error) -> io::Error {
    match error {
        rustls::Error::InvalidCertificate(CertificateError::ApplicationVerificationFailure) => {
            invalid(
                "its certificate is not the one in ca_file, nor one that is valid today and was \
                 issued for this host by the one in ca_file",
            )
        }
        error => invalid(error),
    }
}

/// Runs a TLS handshake inside PRELOGIN packets.
pub(crate) fn shake_hands<Side>(
    tls: &mut rustls::ConnectionCommon<Side>,
    socket: &mut TcpStream,
) -> io::Result<()> {
    loop {
        let mut flight = Vec::new();
        while tls.wants_write() {
            tls.write_tls(&mut flight)?;
        }
        if !flight.is_empty() {
            socket.write_all(&packet(PRELOGIN, &flight))?;
        }
        if !tls.is_handshaking() {
            return Ok(());
        }
        let received = read_packet(socket)?;
        let mut rest = received.as_slice();
        while tls.read_tls(&mut rest)? > 0 {
            tls.process_new_packets().map_err(refusal)?;
            if rest.is_empty() {
                break;
            }
        }
    }
}

/// A table of two options, then their values: a version of zeros, and the encryption.
pub(crate) fn prelogin(encryption: u8) -> [u8; 18] {
    [0, 0, 11, 0, 6, 1, 0, 17, 0, 1, 0xFF, 0, 0, 0, 0, 0, 0, encryption]
}

/// A short message, as one packet.
pub(crate) fn packet(kind: u8, body: &[u8]) -> Vec<u8> {
    const IS_LAST: u8 = 1;
    let [high, low] = ((HEADER_BYTES + body.len()) as u16).to_be_bytes();
    [&[kind, IS_LAST, high, low, 0, 0, 0, 0], body].concat()
}

/// The body of the next packet.
pub(crate) fn read_packet(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut header = [0; HEADER_BYTES];
    stream.read_exact(&mut header)?;
    let length = usize::from(u16::from_be_bytes([header[2], header[3]]));
    let mut body = vec![0; length.saturating_sub(HEADER_BYTES)];
    stream.read_exact(&mut body)?;
    Ok(body)
}

impl AsyncRead for Pinned {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.greeting.is_empty() {
            let count = self.greeting.len().min(buffer.remaining());
            buffer.put_slice(self.greeting.drain(..count).as_slice());
            return Poll::Ready(Ok(()));
        }
        loop {
            match self.tls.read(buffer.initialize_unfilled()) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                outcome => return Poll::Ready(outcome.map(|count| buffer.advance(count))),
            }
        }
    }
}

impl AsyncWrite for Pinned {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(if self.greeting.is_empty() { self.tls.write(bytes) } else { Ok(bytes.len()) })
    }

    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.tls.flush())
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}
