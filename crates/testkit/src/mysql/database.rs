//! One test's database.

use std::path::PathBuf;

use tjnl_mysql_connect::{Error, quote_name, quote_text};

use super::{Connection, Kind, Server, expect, root_at, url};

/// A database, and a role of the same name that has only the rights that capture needs.
#[derive(Clone, Debug)]
pub struct Database {
    kind: Kind,
    name: String,
    port: u16,
    socket: PathBuf,
}

impl Database {
    pub(super) fn create(server: &Server, name: &str) -> Self {
        let (database, home) = (quote_name(name), quote_name(&format!("tjnl_{name}")));
        let role = format!("{}@'%'", quote_text(name));
        server.execute(&format!(
            "CREATE DATABASE {database};
             CREATE USER {role};
             GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO {role};
             GRANT SELECT, LOCK TABLES ON {database}.* TO {role};
             GRANT ALL ON {home}.* TO {role}"
        ));
        Self::at(server, name)
    }

    fn at(server: &Server, name: &str) -> Self {
        let (kind, port, socket) = (server.kind(), server.port(), server.socket());
        Self { kind, name: name.to_owned(), port, socket }
    }

    /// The same database on a replica or a copy of its server.
    pub fn on(&self, server: &Server) -> Self {
        Self::at(server, &self.name)
    }

    /// Which server it is on.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// Its name, and that of its role.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its server's port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The role's URL. It has a parameter already, so add others with `&`.
    pub fn url(&self) -> String {
        self.url_at(self.port)
    }

    /// The role's URL through another port, such as that of a [`Proxy`](crate::Proxy).
    pub fn url_at(&self, port: u16) -> String {
        url(&self.name, port, &self.name)
    }

    /// Root's URL.
    pub fn root_url(&self) -> String {
        url("root", self.port, &self.name)
    }

    /// Connects as root, with this as the default database.
    #[track_caller]
    pub fn connect(&self) -> Connection {
        expect(self.try_connect(), "a connection to the test server")
    }

    /// As [`connect`](Self::connect), for a server that may be down.
    pub fn try_connect(&self) -> Result<Connection, Error> {
        root_at(&self.socket, &self.name).connect()
    }

    /// Runs statements as root, in a session of their own.
    #[track_caller]
    pub fn execute(&self, sql: &str) {
        expect(self.connect().execute(sql), sql);
    }
}
