//! The programs that the tests need, beyond Rust. To add one, add a row.

use anyhow::{Result, bail};

use crate::shell::{command, root, run, succeeds};

pub(crate) const FOR_TESTS: &[Program] = &[
    Program { probe: "sqlite3 -version", debian: "sqlite3" },
    Program { probe: "PATH=$PATH:/usr/sbin nats-server --version", debian: "nats-server" },
    Program { probe: "openssl version", debian: "openssl" },
    Program {
        probe: r#"{ ls "$TJNL_TEST_PG_BIN/initdb" /usr/lib/postgresql/*/bin/initdb \
                  /usr/pgsql-*/bin/initdb; command -v initdb; } | grep -q initdb"#,
        debian: "postgresql",
    },
    Program {
        probe: r#"test -x "${TJNL_TEST_MARIADB:-/usr}/bin/mariadb-install-db""#,
        debian: "mariadb-server",
    },
    Program { probe: "jq --version", debian: "jq" },
    Program {
        probe: "unshare --version && prlimit --version && mount --version",
        debian: "util-linux mount",
    },
    Program { probe: "cc --version", debian: "gcc libc6-dev" },
    Program { probe: "cobc --version", debian: "gnucobol" },
    Program { probe: "python3 -c 'import ensurepip'", debian: "python3-venv" },
];

pub(crate) const MYPY: Program = Program { probe: "mypy --version", debian: "mypy" };

/// libFuzzer is built from C++.
pub(crate) const CXX: Program = Program { probe: "c++ --version", debian: "g++" };

pub(crate) struct Program {
    /// A shell command that succeeds if the program is there.
    probe: &'static str,
    /// The Debian packages that bring it.
    debian: &'static str,
}

impl Program {
    fn is_missing(&self) -> bool {
        !succeeds(command("sh", "-c").arg(self.probe))
    }
}

/// Installs those that are missing, if that needs no `sudo` or this is CI. Otherwise says what to
/// install: a developer's machine is not ours to change.
pub(crate) fn provide(programs: &[Program]) -> Result<()> {
    let missing: Vec<_> = programs.iter().filter(|program| program.is_missing()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let packages = missing.iter().map(|program| program.debian).collect::<Vec<_>>().join(" ");
    let Some((runner, prefix)) = installer() else {
        bail!("programs are missing; on Debian or Ubuntu: sudo apt-get install {packages}");
    };
    let apt = |words: &str| {
        let options = "DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300";
        run(&mut command(runner, &format!("{prefix} {options} {words}")))
    };
    apt("update")?;
    apt(&format!("install --yes --no-install-recommends {packages}"))?;
    if let Some(program) = missing.iter().find(|program| program.is_missing()) {
        bail!("`{}` still fails after installing {}", program.probe, program.debian);
    }
    Ok(())
}

/// Makes the virtual environment whose DuckDB and pyarrow read our Parquet files in the tests.
pub(crate) fn provide_parquet_readers() -> Result<()> {
    let python = root().join("target/readers/bin/python");
    if succeeds(command(&python, "-c").arg("import duckdb, pyarrow")) {
        return Ok(());
    }
    run(&mut command("python3", "-m venv --clear target/readers"))?;
    run(&mut command(&python, "-m pip install --quiet --only-binary :all: duckdb pyarrow"))
}

/// Makes the virtual environment whose SQLFluff parses the T-SQL that we generate.
pub(crate) fn provide_sql_parser() -> Result<()> {
    const VERSION: &str = "4.5.0";
    let python = root().join("target/sqlfluff/bin/python");
    let probe = format!("import sqlfluff; assert sqlfluff.__version__ == '{VERSION}'");
    if succeeds(command(&python, "-c").arg(probe)) {
        return Ok(());
    }
    run(&mut command("python3", "-m venv --clear target/sqlfluff"))?;
    run(&mut command(&python, &format!("-m pip install --quiet sqlfluff=={VERSION}")))
}

/// Makes the environment that has MinIO, rclone, and a DuckDB with its extension for S3. Debian has
/// neither the first nor the last.
pub(crate) fn provide_object_stores() -> Result<()> {
    // An extension loads only in its own version of DuckDB.
    let packages = "minio-server rclone python-duckdb=1.5.1 duckdb-extension-httpfs=1.5.1";
    let needed = ["bin/minio", "bin/rclone", "bin/python", "duckdb/extensions"];
    let need = "the tests of object storage need MinIO, rclone and DuckDB";
    provide_from_conda("target/s3-tools", packages, &needed, need)
}

/// Makes the environment that has MySQL, unless another installation is named. Debian has only MariaDB.
pub(crate) fn provide_mysql() -> Result<()> {
    if std::env::var_os("TJNL_TEST_MYSQL").is_some() {
        return Ok(());
    }
    let (packages, needed) =
        ("mysql-server=8.4 mysql-client=8.4", ["bin/mysqld", "bin/mysqlbinlog"]);
    let need = "the tests need MySQL, and TJNL_TEST_MYSQL names no installation";
    provide_from_conda("target/mysql", packages, &needed, need)
}

/// Installs packages of conda-forge under `prefix`, unless it has all the `needed` paths.
fn provide_from_conda(prefix: &str, packages: &str, needed: &[&str], need: &str) -> Result<()> {
    if needed.iter().all(|path| root().join(prefix).join(path).exists()) {
        return Ok(());
    }
    let words = format!("create --yes --quiet --override-channels -c conda-forge {packages} -p");
    if !succeeds(&mut command("micromamba", "--version")) {
        bail!("{need}; install micromamba, or run `conda {words} ./{prefix}`");
    }
    run(command("micromamba", &words).arg(root().join(prefix)))
}

/// The command that runs `apt-get` with variables set, if we may.
fn installer() -> Option<(&'static str, &'static str)> {
    if !succeeds(&mut command("apt-get", "--version")) {
        None
    } else if succeeds(command("sh", "-c").arg(r#"test "$(id -u)" = 0"#)) {
        Some(("env", ""))
    } else {
        let may_sudo =
            std::env::var_os("CI").is_some() && succeeds(&mut command("sudo", "-n true"));
        may_sudo.then_some(("sudo", "-n env"))
    }
}
