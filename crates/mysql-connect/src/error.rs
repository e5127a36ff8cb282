//! One error for all that can go wrong with a server, which knows whether trying again can help.

use std::fmt::Display;
use std::io;

use tjnl_model::{Fault, FaultKind, printable};
use tjnl_net::{Silence, TlsError};

const ACCESS_DENIED: u16 = 1045;
const OPTION_PREVENTS_STATEMENT: u16 = 1290;
const INSECURE_TRANSPORT: u16 = 3159;

/// The server's errors that may pass by themselves.
const TRANSIENT: &[&[u16]] = &[
    // It lacks disk space, memory, threads or connections.
    &[1021, 1037, 1041, 1114, 1135, 1040, 1203, 1226],
    // It is starting or stopping, offline, or read-only as a demoted primary is.
    &[1047, 1053, 1079, 1080, 3032, 1836],
    // The network failed, as the server or a proxy saw it.
    &[1152, 1154, 1156, 1158, 1159, 1160, 1161, 2002, 2003, 2006, 2013],
    // The statement or the session was killed, or the session was idle for too long.
    &[1317, 1927, 3169, 4031],
    // Another transaction was in the way, or changed a table under a read view.
    &[1020, 1205, 1213, 1412, 3058, 3101, 3572],
];

/// A connection or a statement that failed. Its text is complete, and holds no password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    class: Class,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Settings,
    Network,
    Tls,
    /// The server's own, with its number.
    Server(u16),
    Other,
}

impl Error {
    /// The error's number, if the server sent it.
    pub fn code(&self) -> Option<u16> {
        match self.class {
            Class::Server(code) => Some(code),
            _ => None,
        }
    }

    /// Whether it may pass by itself, as a lost connection, a restart or a deadlock does.
    pub fn is_transient(&self) -> bool {
        match self.class {
            Class::Network => true,
            // The message names the option, in every language.
            Class::Server(OPTION_PREVENTS_STATEMENT) => self.message.contains("read-only"),
            Class::Server(code) => TRANSIENT.iter().any(|codes| codes.contains(&code)),
            Class::Settings | Class::Tls | Class::Other => false,
        }
    }

    /// Whether the URL, an option file, a variable or a file that they name is at fault.
    pub fn is_config(&self) -> bool {
        self.class == Class::Settings
    }

    pub(crate) fn settings(message: impl Into<String>) -> Self {
        Self { class: Class::Settings, message: message.into() }
    }

    pub(crate) fn network(message: impl Into<String>) -> Self {
        Self { class: Class::Network, message: message.into() }
    }

    pub(crate) fn tls(message: impl Display) -> Self {
        Self { class: Class::Tls, message: printable(&message.to_string()) }
    }

    pub(crate) fn other(message: impl Into<String>) -> Self {
        Self { class: Class::Other, message: message.into() }
    }

    /// Bytes that break the protocol.
    pub(crate) fn garbled(what: &str) -> Self {
        Self::other(format!(
            "the server that answers does not speak MySQL's protocol, as it sent {what}; check \
             the port, and any proxy between"
        ))
    }

    /// Reads an error packet. One that is sent in place of the greeting has no SQLSTATE.
    pub(crate) fn from_packet(packet: &[u8]) -> Self {
        let [_, low, high, rest @ ..] = packet else {
            return Self::garbled("an incomplete error packet");
        };
        let code = u16::from_le_bytes([*low, *high]);
        let text = match rest {
            [b'#', _, _, _, _, _, text @ ..] => text,
            text => text,
        };
        // The server quotes names and values, which must not drive a terminal.
        let message = format!("{} (error {code})", printable(&String::from_utf8_lossy(text)));
        Self { class: Class::Server(code), message }
    }

    pub(crate) fn connecting_to(self, target: &impl Display) -> Self {
        let remedy = match self.class {
            Class::Network => "; check that the server runs, and its host and port or its socket",
            Class::Tls => "; check ssl-mode, ssl-ca and the other settings for TLS",
            Class::Server(ACCESS_DENIED) => {
                "; check the user, the password in the URL, ~/.my.cnf or MYSQL_PWD, and whether the \
                 account requires TLS"
            }
            Class::Server(INSECURE_TRANSPORT) => "; set ssl-mode to REQUIRED or higher",
            _ => "",
        };
        let message = format!("cannot connect to {target}: {}{remedy}", self.message);
        Self { message, ..self }
    }
}

impl From<io::Error> for Error {
    /// An error that a [`Dump`](crate::Dump) has wrapped comes back as it was.
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::network(error.to_string()))
    }
}

impl From<Silence> for Error {
    fn from(silence: Silence) -> Self {
        Self::network(silence.to_string())
    }
}

impl From<TlsError> for Error {
    fn from(error: TlsError) -> Self {
        Self::settings(error.to_string())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = match &error {
            error if error.is_transient() => FaultKind::Transient,
            error if error.is_config() => FaultKind::Config,
            _ => FaultKind::Failed,
        };
        Self::new(kind, error)
    }
}
