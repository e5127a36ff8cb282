//! `init`, `status` and `detach`, as a user meets them.

use std::io::Write;
use std::process::{Command, Stdio};

use tjnl_testkit::mysql::{Kind, Server};

use super::{System, column, on_both};
use crate::harness::Site;

const FAMILY: &str = "
    CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1);
    CREATE TABLE c (id int PRIMARY KEY, p int, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE)";

fn has_home(system: &mut System) -> bool {
    let query = format!("SHOW DATABASES LIKE '{}'", system.home());
    !column(&mut system.session, &query).is_empty()
}

#[test]
fn init_asks_about_cascades_and_detach_leaves_nothing() {
    on_both(|kind| {
        let mut system = System::empty(Server::shared(kind));
        system.sql(FAMILY);
        let name = system.db.name().to_owned();
        system.sql(&format!("ALTER USER {name} IDENTIFIED BY 'hunter2'"));
        let scheme = kind.pick("mysql", "mariadb");
        let url = system.db.url().replacen("mysql", scheme, 1).replacen('@', ":hunter2@", 1);
        let init = format!("tjnl init {url} --snapshot --dir out");
        if column(&mut system.session, "SHOW VARIABLES LIKE 'innodb_native_foreign_keys'")
            .is_empty()
        {
            system.site.run(&init).exits(1).says("cascade does to c").says("--cascades");
            assert!(system.site.files("", "").is_empty() && !has_home(&mut system));
        }

        let ran = system.site.ok(&format!("{init} --cascades Resend")).says("MYSQL_PWD");
        assert!(ran.stdout.contains("captures 2 tables of mysql://"), "{}", ran.stdout);
        let config = system.site.read("tjnl.toml");
        assert!(config.contains("[mysql]\ncascades = \"resend\"\n"), "{config}");
        assert!(!format!("{config}{}{}", ran.stdout, ran.stderr).contains("hunter2"));
        system.sql(&format!("ALTER USER {name} IDENTIFIED BY ''"));
        system.site.run(&format!("{init} --cascades ignore")).exits(2).says("never overwritten");

        system.site.ok("tjnl checkpoint DAY");
        system.site.ok("tjnl run --once");
        assert!(!system.site.files("out", "").is_empty());
        system.site.ok("tjnl status --check --allow-stopped");
        let removed = system.site.ok("tjnl detach").stdout;
        assert!(removed.contains(&format!("the database {}", system.home())), "{removed}");
        assert!(!has_home(&mut system));
    });
}

#[test]
fn status_shows_when_the_needed_log_expires() {
    // MySQL keeps its logs for thirty days by default, and MariaDB for ever.
    on_both(|kind| {
        let system = System::new(kind, "CREATE TABLE t (id int PRIMARY KEY)");
        let capture = &system.status()["capture"];
        assert!(capture["pending_bytes"].is_u64());
        let left = capture["log_expires_in_seconds"].as_u64();
        assert_eq!(left.map(|seconds| seconds.div_ceil(86_400)), kind.pick(Some(30), None));
        for (command, words) in [
            ("tjnl status", "the needed log expires in"),
            ("tjnl status --prometheus", "\ntjnl_source_log_expires_in_seconds{"),
        ] {
            assert_eq!(system.site.ok(command).stdout.contains(words), left.is_some());
        }
    });
}

#[test]
fn after_a_dbas_script_the_account_needs_no_right_to_create() {
    on_both(|kind| {
        let server = Server::shared(kind);
        let mut system = System::empty(server);
        let (name, home) = (system.db.name().to_owned(), system.home());
        system.sql(&format!(
            "CREATE TABLE t (id int PRIMARY KEY); REVOKE ALL PRIVILEGES, GRANT OPTION FROM {name}"
        ));
        let script = system.site.ok(&format!("tjnl init {} --print-sql", system.db.url())).stdout;
        let script =
            script.replace("--   GRANT", "GRANT").replace("TO account", &format!("TO {name}"));
        let mut client = Command::new(kind.program(kind.pick("mysql", "mariadb")));
        client.args(["--no-defaults", "--user=root", "--socket"]).arg(server.socket());
        let mut client = client.stdin(Stdio::piped()).spawn().unwrap();
        client.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
        assert!(client.wait().unwrap().success());

        system.init("");
        let id = system.sql_checkpoint("INSERT INTO t VALUES (1)");
        system.run_once().is_true();
        system.until("APP", id, "10s").exits(0);
        system.site.ok("tjnl detach").says(&format!("DROP DATABASE `{home}`;"));
        assert!(
            column(&mut system.session, &format!("SELECT name FROM {home}.systems")).is_empty()
        );
    });
}

#[test]
fn a_time_in_which_the_server_keeps_no_log_stays_a_gap() {
    // Capture meets it on the one server, and the status on the other.
    on_both(|kind| {
        let server = Server::start(kind, &[]);
        let mut system = System::on(&server, "CREATE TABLE t (id int PRIMARY KEY)", "");
        server.restart_with(&["--skip-log-bin"]);
        let mend = "add the line log_bin";
        match kind {
            Kind::MySql => drop(system.site.run("tjnl run --once").exits(1).says(mend)),
            Kind::MariaDb => assert!(system.complains_of(mend)),
        }
        system.db.execute("INSERT INTO t VALUES (1)");
        system.site.run("tjnl init --restart --snapshot").exits(1).says(mend);

        server.restart_with(&["--log-bin=binlog"]);
        system.session = system.db.connect();
        system.site.run("tjnl run --once").exits(1).says("changes may have been missed");
        system.site.ok("tjnl init --restart --snapshot");
        system.run_once().is_true();
    });
}

#[test]
fn a_wrong_choice_of_cascades_is_a_usage_error() {
    let source = "feed:";
    let site = Site::with_config(&format!("source = '{source}'\n[mysql]\ncascades = 'resned'"));
    site.run("tjnl status").exits(2).says("resend");
    let site = Site::new();
    site.run("tjnl init feed: --cascades ignore").exits(2).says("mysql://");
    let mut status = site.command("tjnl status");
    let ran = status.env("TJNL_SOURCE", source).env("TJNL_CASCADES", "both").output().unwrap();
    assert!(String::from_utf8_lossy(&ran.stderr).contains("TJNL_CASCADES: "));
}
