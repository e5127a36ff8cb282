//! Tests of connections, against MySQL and MariaDB.

mod dumps;
mod impostors;
mod logins;
mod settings;
mod silence;
mod statements;

use std::fmt::Debug;

use tjnl_mysql_connect::{Connection, Error, SecretUrl, Target};

/// No variable, option file or socket of this machine bears on it.
fn parse(url: &str) -> Result<Target, Error> {
    let nowhere = "/nonexistent".as_ref();
    Target::parse_with(&SecretUrl::new(url), nowhere, nowhere, |_| None)
}

fn connect(url: &str) -> Result<Connection, Error> {
    parse(url)?.connect()
}

#[track_caller]
fn value(connection: &mut Connection, sql: &str) -> String {
    connection.one(sql).unwrap().text(0).unwrap().to_owned()
}

#[track_caller]
fn fails_with<T: Debug>(result: Result<T, Error>, words: &str) -> Error {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(words), "{words:?} is not in: {error}");
    error
}
