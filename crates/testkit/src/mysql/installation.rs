//! The servers' programs, their options, and the data directory that each server starts from.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{copy_directory, run};

/// A commit is written and never flushed. So it outlives a killed server, and costs little.
const SMALL: &str = "--character-set-server=utf8mb4 --performance-schema=OFF
    --innodb-buffer-pool-size=32M --innodb-log-buffer-size=2M --innodb-use-native-aio=OFF
    --innodb-flush-log-at-trx-commit=2 --sync-binlog=0 --loose-innodb-flush-method=nosync
    --innodb-doublewrite=0 --innodb-purge-threads=1 --innodb-stats-persistent=OFF
    --innodb-buffer-pool-load-at-startup=OFF --innodb-buffer-pool-dump-at-shutdown=OFF";
const SMALL_MYSQL: &str = "--mysqlx=OFF --innodb-redo-log-capacity=16M --innodb-rollback-segments=4
    --innodb-read-io-threads=1 --innodb-write-io-threads=1 --innodb-validate-tablespace-paths=OFF";
const SMALL_MARIADB: &str = "--innodb-log-file-size=16M --debug-no-sync --key-buffer-size=1M
    --aria-pagecache-buffer-size=4M";

const LOGGING: &str = "--log-bin=binlog --relay-log=relay --binlog-row-image=FULL
    --binlog-row-metadata=FULL --max-connections=500 --max-allowed-packet=64M";
const LOGGING_MYSQL: &str = "--gtid-mode=ON --enforce-gtid-consistency=ON";
const LOGGING_MARIADB: &str = "--binlog-format=ROW --log-slave-updates";

/// The two servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// MySQL.
    MySql,
    /// MariaDB.
    MariaDb,
}

impl Kind {
    /// Both.
    pub const ALL: [Self; 2] = [Self::MySql, Self::MariaDb];

    /// The first of two things for MySQL, and the second for MariaDB.
    pub fn pick<T>(self, mysql: T, mariadb: T) -> T {
        match self {
            Self::MySql => mysql,
            Self::MariaDb => mariadb,
        }
    }

    /// One of its programs, such as `mysqlbinlog` or `mariadb-binlog`.
    pub fn program(self, name: &str) -> PathBuf {
        let chosen = std::env::var_os(self.pick("TJNL_TEST_MYSQL", "TJNL_TEST_MARIADB"));
        let prefix =
            chosen.map_or_else(|| self.pick(target().join("mysql"), "/usr".into()), Into::into);
        let mut places = ["bin", "sbin", "libexec"].iter().map(|dir| prefix.join(dir).join(name));
        places.find(|path| path.exists()).unwrap_or_else(|| {
            let remedy = self.pick(
                "run `cargo xtask test`, or set TJNL_TEST_MYSQL to an installation of MySQL",
                "run `apt-get install mariadb-server`, or set TJNL_TEST_MARIADB to an installation",
            );
            panic!("these tests need {name}, which is not in {prefix:?}: {remedy}")
        })
    }

    /// The server, with the options that every test has.
    pub(super) fn server(self, directory: &Path) -> Command {
        let mut command = self.command(self.server_program(), directory);
        command.args(LOGGING.split_whitespace());
        command.args(self.pick(LOGGING_MYSQL, LOGGING_MARIADB).split_whitespace());
        command
    }

    /// Making a data directory takes several seconds, so it is kept with the build, for later runs.
    pub(super) fn template(self) -> PathBuf {
        let program = self.server_program();
        let file = program.metadata().unwrap();
        let mut hasher = DefaultHasher::new();
        (&program, file.len(), file.mtime(), user_id(), self.small()).hash(&mut hasher);
        let templates = target().join("mysql-templates");
        fs::create_dir_all(&templates).unwrap();
        let template = templates.join(format!("{self:?}-{:x}", hasher.finish()));
        let turn = File::create(template.with_extension("lock")).unwrap();
        turn.lock().unwrap();
        if !template.exists() {
            self.make_template(&template);
        }
        template
    }

    fn make_template(self, template: &Path) {
        let scratch = template.with_extension("new");
        // A run that was killed may have left it.
        let _ = fs::remove_dir_all(&scratch);
        fs::create_dir(&scratch).unwrap();
        match self {
            Self::MySql => {
                let mut server = self.command(self.server_program(), &scratch);
                run(server.args(["--initialize-insecure", "--skip-log-bin"]));
                // Each server then makes up a UUID of its own.
                fs::remove_file(scratch.join("data/auto.cnf")).unwrap();
            }
            Self::MariaDb => {
                let options = "--auth-root-authentication-method=normal --skip-test-db \
                               --skip-name-resolve";
                let mut install = self.command(self.program("mariadb-install-db"), &scratch);
                run(install.args(options.split(' ')));
            }
        }
        copy_directory(&scratch.join("data"), &scratch.join("sparse"));
        fs::rename(scratch.join("sparse"), template).unwrap();
        fs::remove_dir_all(scratch).unwrap();
    }

    fn server_program(self) -> PathBuf {
        self.program(self.pick("mysqld", "mariadbd"))
    }

    fn small(self) -> [&'static str; 2] {
        [SMALL, self.pick(SMALL_MYSQL, SMALL_MARIADB)]
    }

    /// A server that starts deletes the temporary tables that it finds, so each has its own `tmpdir`.
    fn command(self, program: PathBuf, directory: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(directory).env_clear().env("PATH", "/usr/bin:/bin");
        command.stdin(Stdio::null()).arg("--no-defaults");
        command.arg(format!("--datadir={}", directory.join("data").display()));
        command.arg(format!("--tmpdir={}", directory.display()));
        command.args((user_id() == 0).then_some("--user=root"));
        command.args(self.small().into_iter().flat_map(str::split_whitespace));
        command
    }
}

fn target() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().join("target")
}

fn user_id() -> u32 {
    fs::metadata("/proc/self").unwrap().uid()
}
