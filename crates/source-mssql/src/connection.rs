//! A blocking connection. The async runtime that the driver needs stays inside it.

use std::io;
use std::time::Duration;

use futures_util::TryStreamExt;
use socket2::{SockRef, TcpKeepalive};
use tiberius::error::Error as DriverError;
use tiberius::{AuthMethod, Client, ColumnData, Config, EncryptionLevel};
use tjnl_endpoint::ExposeSecret;
use tjnl_model::{Fault, printable};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use crate::error::{Error, Result};
use crate::pinned::{self, Pinned};
use crate::url::{Tls, Url};

#[cfg(test)]
mod tests;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const KEEPALIVE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 3;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

type Session = Client<Compat<Box<dyn Stream>>>;

pub(crate) struct Connection {
    client: Session,
    runtime: Runtime,
    address: String,
}

/// A row of a result.
pub(crate) struct Row(pub(crate) Vec<ColumnData<'static>>);

impl Connection {
    /// Follows a redirect, as Azure's gateways give, under the same rules for TLS.
    pub(crate) fn open(url: &Url) -> Result<Self> {
        let mut url = url.clone();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| classify(&url.address(), error.into()))?;
        for _ in 0..=MAX_REDIRECTS {
            let (config, address) = (config(&url)?, url.address());
            match runtime.block_on(log_in(&url, config)) {
                Ok(client) => return Ok(Self { client, runtime, address }),
                Err(DriverError::Routing { host, port }) => {
                    // The port says which instance.
                    url.host = host.split('\\').next().unwrap_or_default().to_owned();
                    url.port = port;
                }
                // A server that offers no TLS hangs up on the handshake.
                Err(DriverError::Io { message, .. }) if message.contains("tls handshake") => {
                    return Err(Error::Connection(
                        address,
                        format!("{message}; does it offer TLS?"),
                    ));
                }
                Err(DriverError::Io { kind: io::ErrorKind::InvalidData, message }) => {
                    return Err(Error::Tls(address, message));
                }
                Err(other) => return Err(classify(&address, other)),
            }
        }
        Err(Error::Connection(url.address(), "it was redirected too often".into()))
    }

    /// Runs a batch, and returns the rows of all its results.
    pub(crate) fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        let run = async { self.client.simple_query(sql).await?.into_results().await };
        let results = self.runtime.block_on(run).map_err(|e| classify(&self.address, e))?;
        Ok(results.into_iter().flatten().map(|row| Row(row.into_iter().collect())).collect())
    }

    /// Runs a query, and hands each row over as it arrives.
    pub(crate) fn stream(
        &mut self,
        sql: &str,
        mut visit: impl FnMut(Row) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let failed = |error| classify(&self.address, error);
        self.runtime.block_on(async {
            let mut rows = self.client.simple_query(sql).await.map_err(failed)?.into_row_stream();
            while let Some(row) = rows.try_next().await.map_err(failed)? {
                visit(Row(row.into_iter().collect()))?;
            }
            Ok(())
        })
    }

    pub(crate) fn execute(&mut self, sql: &str) -> Result<()> {
        self.query(sql).map(drop)
    }

    /// Runs a batch that gives one row.
    pub(crate) fn row(&mut self, sql: &str) -> Result<Row> {
        self.query(sql)?.pop().ok_or_else(|| Error::Damaged("a row is missing".into()))
    }
}

async fn log_in(url: &Url, mut config: Config) -> Result<Session, DriverError> {
    let by_driver = in_time(async {
        let socket: Box<dyn Stream> = Box::new(socket(url).await?);
        Client::connect(config.clone(), socket.compat_write()).await
    });
    let file = match (by_driver.await, &url.tls) {
        // The driver takes the file for an issuer's. It may be the server's own certificate.
        (Err(DriverError::Io { kind: io::ErrorKind::InvalidData, message }), Tls::CaFile(file))
            if message.contains("invalid peer certificate") =>
        {
            file
        }
        (outcome, _) => return outcome,
    };
    let socket = in_time(socket(url)).await?.into_std()?;
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    let timer = socket.try_clone()?;
    let stream: Box<dyn Stream> = Box::new(Pinned::open(socket, pinned::certificate(file)?)?);
    config.encryption(EncryptionLevel::NotSupported);
    let client = Client::connect(config, stream.compat_write()).await?;
    timer.set_read_timeout(None)?;
    Ok(client)
}

async fn in_time<T>(work: impl Future<Output = Result<T, DriverError>>) -> Result<T, DriverError> {
    let late = |_| DriverError::Io {
        kind: io::ErrorKind::TimedOut,
        message: "it did not answer in time".into(),
    };
    tokio::time::timeout(CONNECT_TIMEOUT, work).await.map_err(late)?
}

async fn socket(url: &Url) -> Result<TcpStream, DriverError> {
    let socket = TcpStream::connect((url.host.as_str(), url.port)).await?;
    socket.set_nodelay(true)?;
    let keepalive = TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE / 6);
    SockRef::from(&socket).set_tcp_keepalive(&keepalive)?;
    Ok(socket)
}

fn config(url: &Url) -> Result<Config> {
    let mut config = Config::new();
    config.host(&url.host);
    config.port(url.port);
    config.database(&url.database);
    config.application_name("tjnl");
    config.authentication(AuthMethod::sql_server(&url.user, url.password()?.expose_secret()));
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
