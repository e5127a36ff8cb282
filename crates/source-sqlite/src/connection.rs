//! Connections to the user's database.
//!
//! POSIX drops all of a process's locks on a file when it closes any descriptor of it. SQLite locks
//! the database and its `-shm` file, so this crate opens those two only through SQLite or
//! [`crate::open_files`].

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};

use crate::error::{Error, Result};
use crate::file_group;

/// How long a command waits for the application to let go of a lock.
pub(crate) const PATIENT: Duration = Duration::from_secs(10);
/// How long work that can be put off waits, and so the longest that it keeps others waiting.
pub(crate) const BRIEF: Duration = Duration::from_millis(100);
/// SQLite's own handler backs off to 100 ms, and so rarely finds a gap between busy writers.
pub(crate) const RETRY: Duration = Duration::from_micros(250);

/// The file's real path, beside which SQLite keeps its `-wal` file.
pub(crate) fn resolve(path: &Path) -> Result<PathBuf> {
    match path.canonicalize() {
        Ok(real) if real.is_file() => Ok(real),
        Ok(_) => Err(Error::Config("it is not a file; give the path of a SQLite database".into())),
        Err(error) if error.kind() == ErrorKind::NotFound => Err(Error::Config(
            "there is no such file, and tjnl never creates a database; check the path".into(),
        )),
        Err(error) => Err(Error::Config(format!("{error}; check the path"))),
    }
}

/// The path of a file that SQLite names after the database.
pub(crate) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut path = database.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Opens an existing database.
pub(crate) fn open(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let path = resolve(path)?;
    let mut db = Connection::open_with_flags(&path, flags)?;
    wait_up_to(&mut db, PATIENT)?;
    file_group::share_wal(&db, &path)?;
    // The bundled library turns these on, where a stock one has them off.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_FKEY, false)?;
    db.execute_batch("PRAGMA temp_store = FILE")?;
    Ok(db)
}

/// Frees the parsed schema, until a statement next needs it. Each connection has a copy of its own,
/// in which the triggers of one table take some 33 KiB.
pub(crate) fn forget_schema(db: &Connection) -> Result<()> {
    db.flush_prepared_statement_cache();
    Ok(db.execute_batch("PRAGMA writable_schema = RESET")?)
}

/// Does `work` on a new thread. The allocator passes a thread's freed memory on to another only once it
/// has ended. So this lets `work` parse the schema in the same room as a capture before or after it.
pub(crate) fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let work = || tracing::dispatcher::with_default(&subscriber, work);
    let ended = std::thread::scope(|scope| scope.spawn(work).join());
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Sets how long `db` waits for a lock.
pub(crate) fn wait_up_to(db: &mut Connection, limit: Duration) -> Result<()> {
    let mut since = Instant::now();
    Ok(db.busy_handler(Some(move |attempt| {
        if attempt == 0 {
            since = Instant::now();
        }
        let goes_on = since.elapsed() < limit;
        if goes_on {
            std::thread::sleep(RETRY);
        }
        goes_on
    }))?)
}

/// Takes the write lock. Dropping the result rolls back.
pub(crate) fn write(db: &Connection) -> Result<Transaction<'_>> {
    begin(db, TransactionBehavior::Immediate)
}

/// As [`write`], but with a rollback journal it also keeps readers out from the start. So none can
/// begin a transaction that would fail once it wrote.
pub(crate) fn write_alone(db: &Connection) -> Result<Transaction<'_>> {
    begin(db, TransactionBehavior::Exclusive)
}

fn begin(db: &Connection, behavior: TransactionBehavior) -> Result<Transaction<'_>> {
    let write = Transaction::new_unchecked(db, behavior)?;
    file_group::share_journal(db)?;
    Ok(write)
}

/// Whether the database was in WAL mode when `db` last read it.
pub(crate) fn is_wal(db: &Connection) -> Result<bool> {
    Ok(db.query_row("PRAGMA main.journal_mode", [], |row| row.get::<_, String>(0))? == "wal")
}

/// The value of a pragma, or of any other query for one integer.
pub(crate) fn integer(db: &Connection, query: &str) -> Result<i64> {
    Ok(db.prepare_cached(query)?.query_row([], |row| row.get(0))?)
}
