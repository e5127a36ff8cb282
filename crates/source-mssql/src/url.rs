//! `mssql://USER[:PASSWORD]@HOST[:PORT]/DATABASE[?OPTION=VALUE&…]`.

use tjnl_endpoint::{Endpoint, ExposeSecret, SecretString};

use crate::error::{Error, Result};

const DEFAULT_PORT: u16 = 1433;
/// The variable that Microsoft's own command-line client reads.
const PASSWORD_VARIABLE: &str = "SQLCMDPASSWORD";

/// Where to connect. Any part may be a misplaced password, so it has no `Debug`.
#[derive(Clone)]
pub(crate) struct Url {
    pub(crate) user: String,
    password: Option<SecretString>,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) database: String,
    pub(crate) tls: Tls,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Tls {
    Off,
    AnyCertificate,
    SystemRoots,
    CaFile(String),
}

impl Url {
    /// An error repeats nothing of `text`, any part of which may be a misplaced password.
    pub(crate) fn parse(text: &str) -> Result<Self> {
        // Without the `@`, a password would be reported as a bad port.
        if text.contains("://") && !text.contains('@') {
            return Err(bad("names no user"));
        }
        let Endpoint { user, password, servers, path: database, parameters, .. } =
            Endpoint::parse(text, &["mssql"]).map_err(|problem| bad(&problem.to_string()))?;
        let (host, port) = match &servers[..] {
            [only] if !only.host.contains('\\') => (only.host.clone(), only.port),
            _ => return Err(bad("must give an instance by its port, after a colon")),
        };
        for (part, name) in [(&user, "user"), (&host, "host"), (&database, "database")] {
            if part.is_empty() {
                return Err(bad(&format!("names no {name}")));
            }
        }
        let port = port.unwrap_or(DEFAULT_PORT);
        Ok(Self { user, password, host, port, database, tls: tls(&parameters)? })
    }

    pub(crate) fn password(&self) -> Result<SecretString> {
        let in_environment = || std::env::var(PASSWORD_VARIABLE).ok().map(SecretString::from);
        self.password.clone().or_else(in_environment).ok_or_else(|| {
            Error::Config(format!(
                "there is no password for SQL Server; set {PASSWORD_VARIABLE}, or write the source \
                 as mssql://USER:${{VARIABLE}}@HOST/DATABASE"
            ))
        })
    }

    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.host.escape_debug(), self.port)
    }
}

fn tls(options: &[(String, SecretString)]) -> Result<Tls> {
    let mut chosen = Vec::new();
    for (key, value) in options {
        let value = value.expose_secret();
        match (key.to_ascii_lowercase().as_str(), value.to_ascii_lowercase().as_str()) {
            ("encrypt", "true") | ("trust_server_certificate", "false") => {}
            ("encrypt", "false") => chosen.push(Tls::Off),
            ("trust_server_certificate", "true") => chosen.push(Tls::AnyCertificate),
            ("ca_file", file) if !file.is_empty() => chosen.push(Tls::CaFile(value.to_owned())),
            _ => {
                return Err(bad("has an option other than encrypt=true|false, \
                     trust_server_certificate=true|false and ca_file=FILE"));
            }
        }
    }
    if chosen.len() > 1 {
        return Err(bad(
            "may have only one of encrypt=false, trust_server_certificate and ca_file",
        ));
    }
    Ok(chosen.pop().unwrap_or(Tls::SystemRoots))
}

fn bad(problem: &str) -> Error {
    Error::Config(format!("the source {problem}; write it as mssql://USER@HOST:PORT/DATABASE"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_is_read() {
        let url = Url::parse("MSSQL://a%20b:p@:/?%25@[::1]:1444/my%2Fdb?Ca_File=/CA.pem").unwrap();
        assert_eq!((url.user.as_str(), url.password().unwrap().expose_secret()), ("a b", "p@:/?%"));
        assert_eq!((url.host.as_str(), url.port, url.database.as_str()), ("::1", 1444, "my/db"));
        assert_eq!(url.tls, Tls::CaFile("/CA.pem".into()));
    }

    #[test]
    fn certificates_are_checked_by_default() {
        let url = Url::parse("mssql://app@db/shop").unwrap();
        assert_eq!((url.port, url.tls), (1433, Tls::SystemRoots));
    }

    #[test]
    fn errors_name_the_problem_and_not_the_password() {
        for (text, problem) in [
            ("mssql://app:secret/shop", "no user"),
            ("mssql://app:secret@db", "no database"),
            ("mssql://app@db:secret/shop", "bad port"),
            ("mssql://app@db/shop?password=secret", "option other than"),
            ("mssql://app:secret@db\\SQLEXPRESS/shop", "by its port"),
            ("mssql://app:secret%ff@db/shop", "not UTF-8"),
            ("mssql://app:secret@db/shop?encrypt=false&ca_file=x", "only one of"),
        ] {
            let message = Url::parse(text).err().unwrap().to_string();
            assert!(message.contains(problem) && !message.contains("secret"), "{message}");
        }
    }
}
