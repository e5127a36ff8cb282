//! Scratch databases on the TDS server that `TJNL_TEST_MSSQL_URL` names.
//!
//! Its login must be able to create databases and logins.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

pub use tjnl_source_mssql::TestClient as Client;

/// The variable that names the server, as `mssql://USER:PASSWORD@HOST/master`.
pub const VARIABLE: &str = "TJNL_TEST_MSSQL_URL";

/// What a server that only speaks Microsoft's dialect may lack, written in what it has instead.
const STAND_INS: [(&str, &str); 2] = [
    (
        "SELECT CURRENT_TRANSACTION_ID()",
        "CREATE FUNCTION dbo.current_transaction_id() RETURNS bigint AS \
         BEGIN RETURN pg_catalog.txid_current() END",
    ),
    (
        "IF OBJECT_ID('sys.sp_settriggerorder') IS NULL THROW 50000, 'missing', 1",
        "CREATE PROCEDURE dbo.sp_settriggerorder @name nvarchar(517), @order varchar(10), \
         @action varchar(50) AS RETURN 0",
    ),
];

/// Not every server can create or drop two databases at once.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// The server's URL, if there is one.
pub fn server() -> Option<String> {
    std::env::var(VARIABLE).ok().filter(|url| !url.is_empty())
}

/// A database that is dropped with this value.
pub struct Database {
    name: String,
    url: String,
}

impl Database {
    /// Makes an empty one.
    pub fn create() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let server = server().expect(VARIABLE);
        let name =
            format!("scratch_{}_{}", std::process::id(), MADE.fetch_add(1, Ordering::Relaxed));
        let turn = ONE_AT_A_TIME.lock();
        Client::connect(&server).unwrap().run(&format!("CREATE DATABASE {name}")).unwrap();
        drop(turn);
        let (place, options) = server.split_once('?').unwrap_or((&server, ""));
        let (host, _) = place.rsplit_once('/').expect("the URL names a database");
        let url = format!("{host}/{name}?{options}").trim_end_matches('?').to_owned();
        let database = Self { name, url };
        let mut client = database.connect();
        for (probe, stand_in) in STAND_INS {
            if client.run(probe).is_err() {
                client.run(stand_in).unwrap();
            }
        }
        database
    }

    /// Its name, which no other has.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its URL, with the password.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Its URL for another login.
    pub fn url_for(&self, login: &str, password: &str) -> String {
        format!("mssql://{login}:{password}@{}", self.url.rsplit_once('@').unwrap().1)
    }

    /// Opens a session.
    pub fn connect(&self) -> Client {
        Client::connect(&self.url).unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Some(Ok(mut client)) = server().map(|url| Client::connect(&url)) else { return };
        let _turn = ONE_AT_A_TIME.lock();
        // Sessions that have been closed take a moment to leave it.
        for _ in 0..50 {
            if client.run(&format!("DROP DATABASE {}", self.name)).is_ok() {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
    }
}
