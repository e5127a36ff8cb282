//! A socket that never blocks, with or without TLS.

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{SendFlags, send};
use rustls::ClientConnection;
use socket2::Socket;

use crate::Error;

const CIPHERTEXT_BYTES: usize = 128 << 10;

pub(crate) struct Transport {
    socket: Socket,
    encryption: Option<Box<Encryption>>,
}

struct Encryption {
    session: ClientConnection,
    /// rustls would ask the socket for 4 KiB at a time.
    ciphertext: Vec<u8>,
    unread: Range<usize>,
}

/// Writes to a socket without the risk of SIGPIPE.
struct Sender<'a>(&'a Socket);

impl Transport {
    pub(crate) fn new(socket: Socket) -> Result<Self, Error> {
        socket.set_nonblocking(true)?;
        Ok(Self { socket, encryption: None })
    }

    pub(crate) fn socket(&self) -> &Socket {
        &self.socket
    }

    /// All that follows goes through this session. Reads and flushes drive its handshake.
    pub(crate) fn encrypt(&mut self, session: ClientConnection) {
        let ciphertext = vec![0; CIPHERTEXT_BYTES];
        self.encryption = Some(Box::new(Encryption { session, ciphertext, unread: 0..0 }));
    }

    pub(crate) fn is_encrypted(&self) -> bool {
        self.encryption.is_some()
    }

    pub(crate) fn is_handshaking(&self) -> bool {
        self.encryption.as_ref().is_some_and(|it| it.session.is_handshaking())
    }

    /// Reads what has arrived, which may be nothing.
    pub(crate) fn read(&mut self, into: &mut [u8]) -> Result<usize, Error> {
        match &mut self.encryption {
            None => receive(&self.socket, into),
            Some(encryption) => encryption.read(&self.socket, into),
        }
    }

    /// Takes what there is room for, which may be nothing.
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<usize, Error> {
        self.flush()?;
        unless_blocked(match &mut self.encryption {
            None => Sender(&self.socket).write(bytes),
            Some(encryption) => encryption.session.writer().write(bytes),
        })
    }

    /// Passes on what it can of the bytes that were taken, and says whether that was all.
    pub(crate) fn flush(&mut self) -> Result<bool, Error> {
        let Some(encryption) = &mut self.encryption else { return Ok(true) };
        while encryption.session.wants_write() {
            if unless_blocked(encryption.session.write_tls(&mut Sender(&self.socket)))? == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Returns when the socket is ready, the time is up, or a signal comes.
    pub(crate) fn wait(&self, ready: PollFlags, at_most: Duration) -> Result<(), Error> {
        let limit = Timespec::try_from(at_most).ok();
        match poll(&mut [PollFd::new(&self.socket, ready)], limit.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(()),
            Err(error) => Err(io::Error::from(error).into()),
        }
    }
}

impl Encryption {
    /// It asks the socket only while it has nothing to give, so that the server's last words are
    /// read before its closing is.
    fn read(&mut self, socket: &Socket, into: &mut [u8]) -> Result<usize, Error> {
        let mut filled = 0;
        while filled < into.len() {
            match self.session.reader().read(&mut into[filled..]) {
                Ok(0) if filled == 0 => return Err(closed()),
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(lost(&error)),
                Err(_) if !self.unread.is_empty() => {
                    let mut ciphertext = &self.ciphertext[self.unread.clone()];
                    self.unread.start += self.session.read_tls(&mut ciphertext)?;
                    self.session.process_new_packets().map_err(refused)?;
                }
                Err(_) if filled > 0 => break,
                Err(_) => {
                    self.unread = 0..receive(socket, &mut self.ciphertext)?;
                    if self.unread.is_empty() {
                        break;
                    }
                }
            }
        }
        Ok(filled)
    }
}

impl Write for Sender<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(send(self.0, bytes, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn receive(mut socket: &Socket, into: &mut [u8]) -> Result<usize, Error> {
    match socket.read(into) {
        Ok(0) => Err(closed()),
        result => unless_blocked(result),
    }
}

fn unless_blocked(result: io::Result<usize>) -> Result<usize, Error> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(0),
        result => result.map_err(|error| lost(&error)),
    }
}

fn closed() -> Error {
    Error::network("the server closed the connection")
}

fn lost(error: &io::Error) -> Error {
    Error::network(format!("the connection to the server was lost: {error}"))
}

fn refused(error: rustls::Error) -> Error {
    use rustls::CertificateError::{NotValidForName, NotValidForNameContext};
    match error {
        rustls::Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            Error::tls(
                "the server's certificate does not name this host. A certificate that a server \
                 made for itself names no host, and passes only ssl-mode=VERIFY_CA",
            )
        }
        // A new connection mends bytes that were damaged on their way.
        rustls::Error::DecryptError => Error::network(format!("TLS failed: {error}")),
        error => Error::tls(format_args!("TLS failed: {error}")),
    }
}
