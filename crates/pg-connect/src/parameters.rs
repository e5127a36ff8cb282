//! Gathers libpq's named parameters from a URL, the service file and the environment.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;
use std::str::FromStr;

use tjnl_endpoint::{Endpoint, ExposeSecret, Malformed, SecretString};

use crate::{Error, files};

pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Each parameter that we know, and the variable that stands in for it.
const KNOWN: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("gssencmode", "PGGSSENCMODE"),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

/// A variable of the process, as [`Target::parse`](crate::Target::parse) reads it. Without `HOME`,
/// the home directory is the account's, as it is for libpq.
pub fn environment(name: &str) -> Option<String> {
    let value = if name == "HOME" { env::home_dir().map(Into::into) } else { env::var_os(name) };
    value.map(|value| value.to_string_lossy().into_owned())
}

/// No message here quotes a value: in a mistyped URL, any part may be a piece of the password.
pub(crate) struct Parameters {
    values: HashMap<&'static str, SecretString>,
    home: Option<PathBuf>,
}

impl Parameters {
    pub(crate) fn gather(url: &str, environment: Environment<'_>) -> Result<Self, Error> {
        let home = environment("HOME").map(PathBuf::from);
        let mut all = Self { values: HashMap::new(), home };
        // The first to give a parameter wins, and in a URL the query overrides the rest.
        for (name, value) in in_url(url)?.into_iter().rev() {
            all.offer(&name, value.expose_secret().to_owned())?;
        }
        all.offer("service", environment("PGSERVICE").unwrap_or_default())?;
        if let Some(service) = all.get("service") {
            let own = environment("PGSERVICEFILE").map(PathBuf::from);
            let own = own.or_else(|| all.in_home(".pg_service.conf"));
            let shared =
                environment("PGSYSCONFDIR").map(|dir| PathBuf::from(dir).join("pg_service.conf"));
            for (name, value) in files::service(service, own.into_iter().chain(shared))? {
                all.offer(&name, value)?;
            }
        }
        for (name, variable) in KNOWN.iter().filter(|(_, variable)| !variable.is_empty()) {
            all.offer(name, environment(variable).unwrap_or_default())?;
        }
        if environment("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            all.offer("sslmode", "require".to_owned())?;
        }
        Ok(all)
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(ExposeSecret::expose_secret)
    }

    pub(crate) fn number<T: FromStr>(&self, name: &str, default: T) -> Result<T, Error> {
        self.get(name).map_or(Ok(default), |text| text.trim().parse().map_err(|_| invalid(name)))
    }

    /// The meaning of the word given for `name`. The first choice is the default.
    pub(crate) fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<T, Error> {
        let given = self.get(name).unwrap_or(choices[0].0);
        let found = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(given));
        found.map(|&(_, meaning)| meaning).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
            Error::settings(format!("PostgreSQL's {name} must be one of {}", words.join(", ")))
        })
    }

    /// Refuses the values of `name` that libpq has and we lack, rather than pass over them.
    pub(crate) fn supported(&self, name: &str, values: &[&str]) -> Result<(), Error> {
        let mut given = self.get(name).into_iter();
        if given.all(|given| values.iter().any(|value| value.eq_ignore_ascii_case(given))) {
            return Ok(());
        }
        let variable = KNOWN.iter().find(|(known, _)| *known == name).map_or("", |known| known.1);
        Err(Error::settings(format!(
            "this value of PostgreSQL's {name} ({variable}) is not supported; unset it, or use {}",
            values.join(" or ")
        )))
    }

    /// The file given for `name`, or else the usual one in the home directory if it exists.
    pub(crate) fn file(&self, name: &str, usual: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from).or_else(|| self.in_home(usual).filter(|p| p.exists()))
    }

    fn in_home(&self, path: &str) -> Option<PathBuf> {
        self.home.as_ref().map(|home| home.join(path))
    }

    fn offer(&mut self, name: &str, value: String) -> Result<(), Error> {
        let (name, value) = match (name, value.as_str()) {
            ("ssl", "true") => ("sslmode", "require".to_owned()),
            _ => (name, value),
        };
        let Some((name, _)) = KNOWN.iter().find(|(known, _)| *known == name) else {
            let known: Vec<_> = KNOWN.iter().map(|&(name, _)| name).collect();
            let plain = name.bytes().all(|b| b.is_ascii_alphabetic() || b == b'_');
            return Err(Error::settings(format!(
                "the PostgreSQL connection parameter {} is not supported; use {}",
                if plain { name } else { "after `?` or `&`" },
                known.join(", ")
            )));
        };
        if !value.is_empty() {
            self.values.entry(name).or_insert(value.into());
        }
        Ok(())
    }
}

pub(crate) fn invalid(part: &str) -> Error {
    Error::settings(format!(
        "the {part} of the PostgreSQL connection is not valid; write \
         postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE, and percent-encode any of \
         @ / ? & % inside a part"
    ))
}

/// The parts of a URL under libpq's names for them, and then its own parameters.
fn in_url(url: &str) -> Result<Vec<(String, SecretString)>, Error> {
    let Endpoint { user, password, login_lacks_escapes, servers, path, parameters, .. } =
        Endpoint::parse(url.trim(), &["postgres", "postgresql"])
            .map_err(|problem| invalid(if problem == Malformed::Port { "port" } else { "URL" }))?;
    // libpq would read another server or database from it, and we do not choose between the two.
    if login_lacks_escapes {
        return Err(invalid("URL"));
    }
    let port = |port: Option<u16>| port.map(|port| port.to_string()).unwrap_or_default();
    let (hosts, ports): (Vec<_>, Vec<_>) =
        servers.into_iter().map(|server| (server.host, port(server.port))).unzip();
    let ports = if ports.concat().is_empty() { String::new() } else { ports.join(",") };
    let fixed = [
        ("user", user.into()),
        ("password", password.unwrap_or_default()),
        ("host", hosts.join(",").into()),
        ("port", ports.into()),
        ("dbname", path.into()),
    ];
    Ok(fixed.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(parameters).collect())
}
