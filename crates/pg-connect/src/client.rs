//! Makes a connection of the `postgres` crate.

use postgres::{Client, Config};
use tjnl_endpoint::ExposeSecret;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::Error;
use crate::target::Attempt;

pub(crate) fn connect(attempt: &Attempt) -> Result<Client, Error> {
    attempt.target.demands.check_none(attempt.server.is_socket())?;
    let tls = MakeRustlsConnect::new((*attempt.tls).clone());
    let mut client = configure(attempt).connect(tls)?;
    if let Some(unfit) = attempt.target.sessions.unfit()
        && client.query_typed_one(&format!("SELECT {unfit}"), &[])?.try_get(0)?
    {
        return Err(Error::standby(&attempt.server));
    }
    Ok(client)
}

fn configure(Attempt { target, server, password, ssl, .. }: &Attempt) -> Config {
    let mut config = Config::new();
    config
        .host(&server.host)
        .port(server.port)
        .user(&target.user)
        .dbname(&target.database)
        .application_name(&target.application_name)
        .ssl_mode(*ssl)
        .channel_binding(target.channel_binding)
        .connect_timeout(target.login_limit())
        .keepalives(target.tcp.keepalive.is_some())
        .tcp_user_timeout(target.tcp.unacknowledged)
        .notice_callback(|notice| tracing::debug!("PostgreSQL says {:?}", notice.message()));
    if let Some(keepalive) = target.tcp.keepalive {
        config.keepalives_idle(keepalive.idle).keepalives_interval(keepalive.interval);
        config.keepalives_retries(keepalive.count);
    }
    if let Some(address) = server.address {
        config.hostaddr(address);
    }
    if let Some(password) = password {
        config.password(password.expose_secret());
    }
    if !target.options.is_empty() {
        config.options(&target.options);
    }
    config
}
