//! Gives the files beside a database that database's group.
//!
//! SQLite gives them its mode, but the group of whoever makes them. An application that runs as
//! another user could then not write to them.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, chown, fchown};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rusqlite::Connection;
use rustix::process::{getegid, geteuid};
use tjnl_model::printable;

use crate::connection::{self, beside};
use crate::error::Result;
use crate::open_files;

const WAL_FILES: [&str; 2] = ["-wal", "-shm"];
/// The byte of a database's header that is 2 in WAL mode.
const WRITE_VERSION_AT: u64 = 18;

/// Makes the files of WAL mode for `db`, which has yet to read.
pub(crate) fn share_wal(db: &Connection, path: &Path) -> Result<()> {
    let Some(database) = of_another_group(path)? else { return Ok(()) };
    let mut version = [0];
    if open_files::open(path)?.read_at(&mut version, WRITE_VERSION_AT)? == 0 || version != [2] {
        return Ok(());
    }
    WAL_FILES.iter().for_each(|suffix| share(&beside(path, suffix), &database));
    // Until this read, the application could remove them as it closed, and SQLite make them anew.
    connection::integer(db, "PRAGMA main.schema_version")?;
    WAL_FILES.iter().for_each(|suffix| share(&beside(path, suffix), &database));
    Ok(())
}

/// Makes the rollback journal for `db`, which holds the write lock. If we die, the application has to
/// roll it back.
pub(crate) fn share_journal(db: &Connection) -> Result<()> {
    if let Some(path) = db.path().map(Path::new)
        && let Some(database) = of_another_group(path)?
        && !connection::is_wal(db)?
    {
        share(&beside(path, "-journal"), &database);
    }
    Ok(())
}

/// Gives a new file of ours the mode and group of the database at `path`, and for root its owner too.
pub(crate) fn share_file(file: &File, path: &Path) -> io::Result<()> {
    let database = path.metadata()?;
    let owner = geteuid().is_root().then_some(database.uid());
    let owned = fchown(file, owner, Some(database.gid()));
    if let Err(error) = file.set_permissions(database.permissions()).and(owned) {
        tracing::debug!("a file beside the database does not get its group and mode: {error}");
    }
    Ok(())
}

/// The database's metadata, if a file of ours could lack a right that it gives. For root, SQLite sets
/// the group itself.
fn of_another_group(path: &Path) -> io::Result<Option<Metadata>> {
    let database = path.metadata()?;
    let matters = (database.mode() >> 3) & !database.mode() & 0o6 != 0;
    let differs = database.gid() != getegid().as_raw() && !geteuid().is_root();
    Ok((matters && differs).then_some(database))
}

/// Where that is not allowed, we do not reach the database through its group.
fn share(path: &Path, database: &Metadata) {
    let result = match path.symlink_metadata() {
        Ok(found) if !found.is_file() || found.gid() == database.gid() => Ok(()),
        Ok(_) => chown(path, None, Some(database.gid())),
        Err(_) => create(path, database),
    };
    if let Err(error) = result {
        let path = path.to_string_lossy();
        tracing::debug!("{} does not get the database's group: {error}", printable(&path));
    }
}

/// The file appears with its group and mode. SQLite takes an empty one for none.
fn create(path: &Path, database: &Metadata) -> io::Result<()> {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let suffix = format!(".tjnl-{}-{}", std::process::id(), COUNT.fetch_add(1, Relaxed));
    let draft = beside(path, &suffix);
    let file = File::create_new(&draft)?;
    let prepared = fchown(&file, None, Some(database.gid()))
        .and_then(|()| file.set_permissions(database.permissions()));
    drop(file);
    let linked = prepared.and_then(|()| fs::hard_link(&draft, path));
    fs::remove_file(&draft)?;
    match linked {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}
