//! Makes a connection for SQL.

use std::sync::mpsc;
use std::thread;

use postgres::config::TargetSessionAttrs;
use postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;
use crate::error::Class;
use crate::target::Attempt;

pub(crate) fn connect(attempt: &Attempt<'_>) -> Result<Client, Error> {
    let config = configure(attempt);
    let tls = MakeRustlsConnect::new((*attempt.tls).clone());
    // The driver's timeout ends once the socket is open, so on its own it would wait for ever for
    // a server that accepts and never answers.
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || drop(sender.send(config.connect(tls))))?;
    match receiver.recv_timeout(attempt.target.timeouts.connect) {
        Ok(result) => Ok(result?),
        Err(_) => Err(Error::new(Class::Network, "no answer within connect_timeout")),
    }
}

fn configure(&Attempt { target, server, password, ssl, .. }: &Attempt<'_>) -> Config {
    let mut config = Config::new();
    config
        .host(&server.host)
        .port(server.port)
        .user(&target.user)
        .dbname(&target.database)
        .application_name(&target.application_name)
        .ssl_mode(ssl)
        .channel_binding(target.channel_binding)
        .connect_timeout(target.timeouts.connect)
        .keepalives(target.timeouts.keepalives)
        .keepalives_idle(target.timeouts.keepalive_idle)
        .keepalives_interval(target.timeouts.keepalive_interval)
        .keepalives_retries(target.timeouts.keepalive_count)
        .tcp_user_timeout(target.timeouts.unacknowledged)
        .notice_callback(|notice| tracing::debug!("PostgreSQL says {:?}", notice.message()));
    if let Some(address) = server.address {
        config.hostaddr(address);
    }
    if let Some(password) = password {
        config.password(password);
    }
    if !target.options.is_empty() {
        config.options(&target.options);
    }
    if target.needs_primary {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    config
}
