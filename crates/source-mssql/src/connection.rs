//! A blocking connection. The async runtime that the driver needs goes no further than this file.

use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tiberius::error::Error as DriverError;
use tiberius::{AuthMethod, Client, ColumnData, Config, EncryptionLevel};
use tjnl_model::printable;
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use crate::error::{Error, Result};
use crate::url::{Tls, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(crate) struct Connection {
    client: Client<Compat<TcpStream>>,
    runtime: Runtime,
    address: String,
}

/// A row of a result.
pub(crate) struct Row(pub(crate) Vec<ColumnData<'static>>);

impl Connection {
    pub(crate) fn open(url: &Url) -> Result<Self> {
        let (config, address) = (config(url)?, url.address());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| classify(&address, error.into()))?;
        let connect = async {
            let socket = TcpStream::connect((url.host.as_str(), url.port)).await?;
            socket.set_nodelay(true)?;
            let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 6);
            SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
            Client::connect(config, socket.compat_write()).await
        };
        let client = runtime
            .block_on(async { tokio::time::timeout(CONNECT_TIMEOUT, connect).await })
            .map_err(|_| Error::Connection(address.clone(), "it did not answer in time".into()))?
            .map_err(|error| match error {
                // A server that offers no TLS hangs up on the handshake.
                DriverError::Io { message, .. } if message.contains("tls handshake") => {
                    Error::Connection(address.clone(), format!("{message}; does it offer TLS?"))
                }
                DriverError::Io { kind: std::io::ErrorKind::InvalidData, message } => {
                    Error::Tls(address.clone(), message)
                }
                other => classify(&address, other),
            })?;
        Ok(Self { client, runtime, address })
    }

    /// Runs a batch, and returns the rows of all its results.
    pub(crate) fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let run = async { self.client.simple_query(sql).await?.into_results().await };
        let results = self.runtime.block_on(run).map_err(|e| classify(&self.address, e))?;
        Ok(results.into_iter().flatten().map(|row| Row(row.into_iter().collect())).collect())
    }

    pub(crate) fn execute(&mut self, sql: &str) -> Result<()> {
        self.query(sql).map(drop)
    }

    /// Runs a batch that gives one row.
    pub(crate) fn row(&mut self, sql: &str) -> Result<Row> {
        self.query(sql)?.pop().ok_or_else(|| Error::Damaged("a row is missing".into()))
    }
}

fn config(url: &Url) -> Result<Config> {
    let mut config = Config::new();
    config.host(&url.host);
    config.port(url.port);
    config.database(&url.database);
    config.application_name("tjnl");
    config.authentication(AuthMethod::sql_server(&url.user, url.password()?));
    config.encryption(EncryptionLevel::Required);
    match &url.tls {
        Tls::Off => config.encryption(EncryptionLevel::NotSupported),
        Tls::AnyCertificate => config.trust_cert(),
        Tls::CaFile(file) => config.trust_cert_ca(file),
        Tls::SystemRoots => {}
    }
    Ok(config)
}

fn classify(address: &str, error: DriverError) -> Error {
    match error {
        DriverError::Server(error) => {
            Error::Server { number: error.code(), message: printable(error.message()) }
        }
        DriverError::Tls(problem) => Error::Tls(address.into(), problem),
        DriverError::Io { message, .. } => Error::Connection(address.into(), message),
        DriverError::Routing { host, port } => Error::Config(format!(
            "SQL Server at {address} redirects to {}:{port}; name that in the source",
            host.escape_debug()
        )),
        other => Error::Connection(address.into(), other.to_string()),
    }
}

impl Row {
    pub(crate) fn optional_int(&self, index: usize) -> Result<Option<i64>> {
        Ok(match self.0.get(index) {
            Some(ColumnData::Bit(value)) => value.map(i64::from),
            Some(ColumnData::U8(value)) => value.map(i64::from),
            Some(ColumnData::I16(value)) => value.map(i64::from),
            Some(ColumnData::I32(value)) => value.map(i64::from),
            Some(ColumnData::I64(value)) => *value,
            _ => return Err(unexpected(index, "an integer")),
        })
    }

    pub(crate) fn int(&self, index: usize) -> Result<i64> {
        self.optional_int(index)?.ok_or_else(|| unexpected(index, "an integer"))
    }

    /// NULL is false.
    pub(crate) fn flag(&self, index: usize) -> Result<bool> {
        Ok(self.optional_int(index)?.is_some_and(|value| value != 0))
    }

    pub(crate) fn optional_text(&self, index: usize) -> Result<Option<&str>> {
        match self.0.get(index) {
            Some(ColumnData::String(text)) => Ok(text.as_deref()),
            _ => Err(unexpected(index, "text")),
        }
    }

    pub(crate) fn text(&self, index: usize) -> Result<&str> {
        self.optional_text(index)?.ok_or_else(|| unexpected(index, "text"))
    }
}

fn unexpected(index: usize, wanted: &str) -> Error {
    Error::Damaged(format!("column {index} of a result is not {wanted}"))
}
