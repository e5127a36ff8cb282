//! One error for every way to reach a server, which knows whether trying again can help.

use std::error::Error as _;
use std::io;

use tjnl_net::{Silence, TlsError};

/// A connection or a statement that failed. Its text is complete, and holds no password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    class: Class,
    message: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Settings,
    Network,
    Tls,
    /// A primary was asked for.
    Standby,
    /// The server's own, with its SQLSTATE.
    Server(String),
    Other,
}

impl Error {
    /// Whether it may pass by itself, as a lost connection, a restart or a deadlock does.
    pub fn is_transient(&self) -> bool {
        match &self.class {
            Class::Network | Class::Standby => true,
            Class::Server(code) => match code.as_str() {
                // A protocol violation, and a dropped database.
                "08P01" | "57P04" => false,
                // A lock or an object in use, an idle timeout, and a primary that is demoted.
                "55P03" | "55006" | "25P03" | "25P04" | "25006" => true,
                // Connection, rollback, resources, and operator intervention.
                code => ["08", "40", "53", "57"].iter().any(|class| code.starts_with(class)),
            },
            Class::Settings | Class::Tls | Class::Other => false,
        }
    }

    /// Whether the URL, a `PG*` variable or a file that they name is at fault.
    pub fn is_config(&self) -> bool {
        self.class == Class::Settings
    }

    /// The SQLSTATE, if the server sent the error.
    pub fn code(&self) -> Option<&str> {
        match &self.class {
            Class::Server(code) => Some(code),
            _ => None,
        }
    }

    pub(crate) fn new(class: Class, message: impl Into<String>) -> Self {
        Self { class, message: message.into() }
    }

    pub(crate) fn settings(message: impl Into<String>) -> Self {
        Self::new(Class::Settings, message)
    }

    pub(crate) fn server(code: &str, text: &str, detail: Option<&str>, hint: Option<&str>) -> Self {
        let mut message = String::new();
        for part in [Some(text), detail, hint].into_iter().flatten() {
            if !message.is_empty() {
                message.push_str(if message.ends_with('.') { " " } else { ". " });
            }
            // The server quotes names and values, which must not drive a terminal.
            for c in part.chars() {
                if c.is_control() { message.extend(c.escape_default()) } else { message.push(c) }
            }
        }
        Self::new(Class::Server(code.to_owned()), message)
    }

    pub(crate) fn standby(server: &impl std::fmt::Display) -> Self {
        Self::new(Class::Standby, format!("the server at {server} is a standby, or read-only"))
    }

    pub(crate) fn is_standby(&self) -> bool {
        self.class == Class::Standby
    }

    /// Adds why another host of the list would not do.
    pub(crate) fn besides(self, other: &Self) -> Self {
        Self { message: format!("{}, and another host failed: {other}", self.message), ..self }
    }

    pub(crate) fn no_answer(limit: std::time::Duration) -> Self {
        Self::new(Class::Network, format!("no answer in {limit:?} while waiting to log in"))
    }

    /// Whether the other choice between TLS and none might be let in.
    pub(crate) fn depends_on_tls(&self) -> bool {
        self.class == Class::Tls || self.code() == Some("28000")
    }

    pub(crate) fn connecting_to(self, target: &impl std::fmt::Display) -> Self {
        let remedy = match &self.class {
            Class::Network => "; check that the server runs, and its host and port",
            Class::Standby => "; name the primary in the URL, or wait until it is back",
            Class::Tls => "; check sslmode, sslrootcert and the other settings for TLS",
            Class::Server(code) if code == "28P01" => {
                "; check the password in the URL, PGPASSWORD or ~/.pgpass"
            }
            _ => "",
        };
        let message = format!("cannot connect to {target}: {}{remedy}", self.message);
        Self { message, ..self }
    }
}

pub(crate) const NO_PASSWORD: &str =
    "the server wants a password; give it in ~/.pgpass, PGPASSWORD or the URL";

fn class_of(error: &io::Error) -> Class {
    match error.get_ref() {
        Some(inner) if inner.is::<rustls::Error>() => Class::Tls,
        _ => Class::Network,
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::new(class_of(&error), error.to_string())
    }
}

impl From<Silence> for Error {
    fn from(silence: Silence) -> Self {
        Self::new(Class::Network, silence.to_string())
    }
}

impl From<TlsError> for Error {
    fn from(error: TlsError) -> Self {
        let remedy = match error {
            TlsError::Lists(..) => "; give sslcrl or sslcrldir lists of version 2, in PEM",
            _ => "",
        };
        Self::settings(format!("{error}{remedy}"))
    }
}

impl From<postgres::Error> for Error {
    fn from(error: postgres::Error) -> Self {
        if let Some(db) = error.as_db_error() {
            return Self::server(db.code().code(), db.message(), db.detail(), db.hint());
        }
        let message = match error.source() {
            Some(cause) => format!("{error}: {cause}"),
            None => error.to_string(),
        };
        // The driver tells its kinds of error apart only by their text.
        let class = match error.source().and_then(|cause| cause.downcast_ref()) {
            Some(io) => class_of(io),
            None if error.is_closed() || message.starts_with("timeout") => Class::Network,
            None if message.contains("TLS") => Class::Tls,
            None if message.ends_with("password missing") => return Self::settings(NO_PASSWORD),
            None => Class::Other,
        };
        Self::new(class, message)
    }
}
