//! Scratch databases on the TDS server that `TJNL_TEST_MSSQL_URL` names, and a runner for the tests
//! that need one.
//!
//! The URL's login must be able to create databases and logins.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use libtest_mimic::{Arguments, Completion, Trial};
pub use tjnl_source_mssql::unstable::TestClient as Client;

/// The variable that names the server, as `mssql://USER:PASSWORD@HOST/master`.
const VARIABLE: &str = "TJNL_TEST_MSSQL_URL";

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
fn server() -> Option<String> {
    std::env::var(VARIABLE).ok().filter(|url| !url.is_empty())
}

/// A test's name, its body, and what it needs that only Microsoft's server is sure to have.
pub type Case = (&'static str, fn(), &'static [Need]);

/// Something that Microsoft's server does.
pub struct Need {
    /// What, in words.
    pub what: &'static str,
    /// Tries it in an empty database, and says what happened instead.
    pub experiment: fn(&Database) -> Result<(), String>,
}

/// Declares a module's `CASES`: functions, each with `=> NEED` if it has one.
#[macro_export]
macro_rules! mssql_cases {
    ($($case:path $(=> $need:expr)?),* $(,)?) => {
        pub(crate) const CASES: &[$crate::mssql::Case] =
            &[$((stringify!($case), $case, &[$($need)?])),*];
    };
}

/// The `main` of a test binary. The standard runner cannot decide at run time to skip a test, and
/// would count it as passed.
pub fn run(cases: &[Case]) {
    let trial = |&(name, body, needs): &Case| {
        Trial::ignorable_test(name.trim_end_matches("::<Rig>"), move || {
            if server().is_none() {
                return Ok(Completion::ignored_with(format!("skipped without {VARIABLE}")));
            }
            if let Some(lack) = needs.iter().find_map(lack) {
                return Ok(Completion::ignored_with(format!("not verifiable here: {lack}")));
            }
            body();
            Ok(Completion::Completed)
        })
    };
    libtest_mimic::run(&Arguments::from_args(), cases.iter().map(trial).collect()).exit();
}

/// How the server falls short of a need. If it is Microsoft's, an assumption of ours is wrong.
fn lack(need: &Need) -> Option<String> {
    let database = Database::create();
    let lack = format!("needs: {}; {}", need.what, (need.experiment)(&database).err()?);
    let is_microsofts = "SELECT CASE WHEN @@VERSION LIKE 'Microsoft%' THEN 1 ELSE 0 END";
    assert_eq!(database.connect().run(is_microsofts).unwrap(), [0], "{lack}");
    Some(lack)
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

    /// Its URL, with the password.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Opens a session.
    pub fn connect(&self) -> Client {
        Client::connect(&self.url).unwrap()
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Some(Ok(mut client)) = server().map(|url| Client::connect(&url)) else { return };
        drop_when_left(&mut client, &format!("DROP DATABASE {}", self.name));
    }
}

/// A login with no rights, whose user in a database is `app`. It is dropped with this value.
pub struct Login {
    name: String,
    url: String,
    owner: Client,
}

impl Login {
    /// Makes one. A database can have only one at a time.
    pub fn create(database: &Database) -> Self {
        const PASSWORD: &str = "Scratch_password_1";
        let (name, mut owner) = (format!("{}_web", database.name), database.connect());
        let _turn = ONE_AT_A_TIME.lock();
        owner.run(&format!("CREATE LOGIN {name} WITH PASSWORD = '{PASSWORD}'")).unwrap();
        owner.run(&format!("CREATE USER app FOR LOGIN {name}")).unwrap();
        let url = format!("mssql://{name}:{PASSWORD}@{}", database.url.rsplit_once('@').unwrap().1);
        Self { name, url, owner }
    }

    /// Its URL for the database.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Opens a session.
    pub fn connect(&self) -> Client {
        Client::connect(&self.url).unwrap()
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        drop_when_left(&mut self.owner, &format!("DROP LOGIN {}", self.name));
    }
}

/// Sessions that have been closed take a moment to leave.
fn drop_when_left(client: &mut Client, sql: &str) {
    let _turn = ONE_AT_A_TIME.lock();
    for _ in 0..50 {
        if client.run(sql).is_ok() {
            return;
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
}
