//! tjnl as another user of the application's group.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;

use rusqlite::Connection;
use rustix::process::{getegid, geteuid, getgroups};
use tjnl_model::admin::{Admin, Install};

use crate::support::{WAL, admin};

#[test]
fn the_files_of_wal_mode_and_of_a_migration_get_the_group_of_the_database() {
    if geteuid().is_root() {
        // For root, SQLite sets the group itself.
        let output = Command::new("setpriv")
            .args(["--reuid=65534", "--regid=65534", "--groups=4242"])
            .arg(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .output()
            .unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        return assert!(printed.contains("1 passed"), "{output:?}");
    }
    let Some(group) = getgroups().unwrap().into_iter().find(|&group| group != getegid()) else {
        return eprintln!("skipped: this user is in one group only");
    };
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("shop.db");
    Connection::open(&path).unwrap().execute_batch("CREATE TABLE t (v)").unwrap();
    chown(&path, None, Some(group.as_raw())).unwrap();
    fs::set_permissions(&path, Permissions::from_mode(0o660)).unwrap();
    let files = || fs::read_dir(dir.path()).unwrap().map(|file| file.unwrap().metadata().unwrap());

    let mut admin = admin(&path, "TRM001", 1);
    let position = admin.install(&Install::default()).unwrap().position;
    assert_eq!(files().count(), 1);
    let lock = admin.begin_migration().unwrap();
    let made = lock.metadata().unwrap();
    assert_eq!((made.gid(), made.mode() & 0o777), (group.as_raw(), 0o660));
    admin.end_migration(lock).unwrap();
    Connection::open(&path).unwrap().execute_batch(WAL).unwrap();
    let source = admin.open(&position).unwrap();
    let rights: Vec<_> = files().map(|file| (file.gid(), file.mode() & 0o777)).collect();
    assert_eq!(rights, [(group.as_raw(), 0o660); 3]);
    drop(source);
    assert_eq!(files().count(), 1);
}
