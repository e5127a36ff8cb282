//! Throwaway MySQL and MariaDB servers.
//!
//! MySQL is the installation in `TJNL_TEST_MYSQL`, or else the one that `cargo xtask test` puts in
//! `target/mysql`. MariaDB is the one in `TJNL_TEST_MARIADB`, or else the system's.

mod database;
mod installation;
mod replication;
mod server;

pub use database::Database;
pub use installation::Kind;
pub use server::{Backup, Server};
pub use tjnl_mysql_connect::Connection;

use std::path::Path;
use std::process::Command;

use tjnl_mysql_connect::{Error, SecretUrl, Target};

/// A URL on loopback that keeps this machine's option files out of a test.
fn url(user: &str, port: u16, database: &str) -> String {
    format!("mysql://{user}@127.0.0.1:{port}/{database}?no-defaults=true")
}

/// Root's way in through a socket, which spares the handshake of TLS. No variable bears on it.
fn root_at(socket: &Path, database: &str) -> Target {
    let url = format!("mysql://root@/{database}?no-defaults=true&socket=socket");
    let directory = socket.parent().unwrap();
    Target::parse_with(&SecretUrl::new(url), directory, directory, |_| None).unwrap()
}

#[track_caller]
fn expect<T>(result: Result<T, Error>, what: &str) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{what:.2000}: {error}"),
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let [out, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {out}{errors}");
}

/// Most of a data directory is zeros.
fn copy_directory(from: &Path, to: &Path) {
    run(Command::new("cp").args(["-a", "--sparse=always"]).arg(from).arg(to));
}
