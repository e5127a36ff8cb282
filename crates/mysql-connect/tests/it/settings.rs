use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use tempfile::TempDir;
use tjnl_mysql_connect::{Error, SecretUrl, Target};
use tjnl_testkit::mysql::{Kind, Server};

use crate::fails_with;

/// A directory that stands in for the root of the file system, with variables of its own.
struct Machine {
    root: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl Machine {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let variables = vec![("HOME", root.path().join("home").display().to_string())];
        Self { root, variables }
    }

    fn set(&mut self, variable: &'static str, value: &str) {
        self.variables.insert(0, (variable, value.to_owned()));
    }

    fn write(&self, path: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        path
    }

    fn parse(&self, url: &str) -> Result<Target, Error> {
        let variable = |name: &str| Some(self.variables.iter().find(|it| it.0 == name)?.1.clone());
        let root = self.root.path();
        Target::parse_with(&SecretUrl::new(url), &root.join("base"), root, variable)
    }

    #[track_caller]
    fn reads(&self, url: &str, expected: &str) {
        let shown = self.parse(url).unwrap().to_string();
        assert_eq!(shown.replace(self.root.path().to_str().unwrap(), ""), expected);
    }
}

#[test]
fn a_url_names_a_port_or_a_socket_as_mysql_users_expect() {
    let mut machine = Machine::new();
    machine.reads("MariaDB://ann:pw@db/my%20shop", "mariadb://ann@db:3306/my shop");
    machine.reads("mysql://[::1]:7/shop?USER=a%1Bb&password=pw", r"mysql://a\u{1b}b@[::1]:7/shop");
    machine.reads("mysql://ann@localhost/shop", "mysql://ann@localhost:3306/shop");
    machine.write("run/mysqld/mysqld.sock", "");
    let socket = |path: &str| format!("mysql://ann@localhost/shop?socket={path}");
    machine.reads("mysql://ann@/shop", &socket("/run/mysqld/mysqld.sock"));
    machine.set("MYSQL_UNIX_PORT", "/variable");
    machine.set("MYSQL_TCP_PORT", "3307");
    for (url, expected) in [
        ("mysql://ann@localhost/shop", &*socket("/variable")),
        ("mysql://ann@%2Frun%2Fs/shop", &socket("/run/s")),
        ("mysql://ann@localhost:9/shop?socket=s", &socket("/base/s")),
        ("mysql://ann@/shop?socket=~/s", &socket("/home/s")),
        ("mysql://ann@localhost:9/shop", "mysql://ann@localhost:9/shop"),
        ("mysql://ann@localhost/shop?protocol=tcp", "mysql://ann@localhost:3307/shop"),
        ("mysql://ann@127.0.0.1/shop", "mysql://ann@127.0.0.1:3307/shop"),
    ] {
        machine.reads(url, expected);
    }
}

#[test]
fn each_mistake_is_named_and_no_password_is_repeated() {
    let machine = Machine::new();
    let refused = |url: &str, words: &str| {
        let error = fails_with(machine.parse(url), words);
        assert!(error.is_config() && !format!("{error:?}").contains("SECRET"), "{error}");
    };
    for (rest, words) in [
        ("", "names no database"),
        (",other/shop", "names several servers"),
        (":SECRET/shop", "has a bad port"),
        (
            "/shop?sslmode=require",
            "parameter 1 of the URL is no known option; did you mean `ssl-mode`?",
        ),
        (
            "/shop?password=a&MY_SECRET=b",
            "parameter 2 of the URL is no known option; the choices are",
        ),
        ("/shop?ssl-mode=SECRET", "ssl-mode in the URL must be one of DISABLED, PREFERRED"),
        ("/shop?ssl_mode=verify-ca", "needs ssl-ca"),
        ("/shop?ssl-crl=list", "needs ssl-mode=VERIFY_CA"),
        ("/shop?ssl-key=key", "needs ssl-cert"),
        ("/shop?tls-version=TLSv1.1", "must be a list with TLSv1.2 or TLSv1.3"),
        ("/shop?connect-timeout=-1", "must be a number of seconds"),
        ("/shop?no-defaults=SECRET", "must be true or false"),
        ("/shop?socket=/s", "both a host and a socket"),
        ("/shop?defaults-file=missing", "base/missing\": No such file"),
        ("/shop?defaults-extra-file=/dev/zero", "longer than 16 MiB"),
    ] {
        refused(&format!("mysql://ann:SECRET@db{rest}"), words);
    }
    for (contents, words) in [
        (&b"password=SECRET"[..], ".my.cnf\" is in no group"),
        (b"\r\n\r\n[client", "line 3 of"),
        (b"[tjnl]\npasword=SECRET", "did you mean `password`?"),
        (b"[tjnl]\nSECRET", "is no known option"),
        (b"[client]\nport", "needs a value"),
        (b"[client]\nport=SECRET", "must be a number up to 65535"),
        (b"[client]\npassword=SECRET\xe9", "save the file as UTF-8"),
        (b"\xff\xfe[\0c\0", "save the file as UTF-8"),
        (b"[client]\nssl-cipher=SECRET", "is not supported"),
        (b"!include .my.cnf", "no file includes itself"),
        (b"!includes other", "must be `!include FILE`"),
    ] {
        machine.write("home/.my.cnf", contents);
        refused("mysql://ann@db/shop", words);
    }
}

#[test]
fn later_option_files_win_over_earlier_ones_and_our_group_over_others() {
    let mut machine = Machine::new();
    machine.set("MYSQL_HOST", "variable");
    machine.reads("mysql://ann@/shop", "mysql://ann@variable:3306/shop");
    machine.write("etc/my.cnf", b"; caf\xe9\r[client-server]\rport=1\rhost=etc\r[mysqld]\rport=2");
    machine.reads("mysql://ann@/shop", "mysql://ann@etc:1/shop");
    machine.write("etc/mysql/my.cnf", "!includedir conf.d/\n!includedir none\n!include none.cnf");
    machine
        .write("etc/mysql/conf.d/b.cnf", "[tjnl]\nuser=own\nloose-new\n[client-mariadb]\nport=4");
    machine.write("etc/mysql/conf.d/a.cnf", "[client]\nport=3\ndefault-character-set=latin1");
    machine.write("etc/mysql/conf.d/c.bak", "[client]\nport=5");
    machine.reads("mysql:///shop", "mysql://own@etc:4/shop");
    machine.write("base/extra", "[client]\nport=6\nhost=extra");
    let home =
        "\u{feff}[ Client ] # mine\r\n\r\n USER = root\r\nloose_host = 'home' # here\r\npassword";
    let home = machine.write("home/.my.cnf", home);
    machine.reads("mysql:///shop?defaults-extra-file=extra", "mysql://own@home:6/shop");
    machine.reads("mysql://ann@/shop?defaults-file=extra", "mysql://ann@extra:6/shop");
    machine.reads("mysql://ann@/shop?no-defaults=1", "mysql://ann@variable:3306/shop");
    machine.reads("mysql://ann@db:7/shop", "mysql://ann@db:7/shop");

    fs::set_permissions(home, Permissions::from_mode(0o666)).unwrap();
    machine.reads("mysql:///shop", "mysql://own@etc:4/shop");
    fails_with(machine.parse("mysql:///shop?defaults-file=~/.my.cnf"), "anyone may write to it");
}

#[test]
fn a_password_and_demands_for_tls_come_from_the_url_the_files_or_a_variable() {
    let server = Server::shared(Kind::MariaDb);
    let database = server.database();
    let (user, port) = (database.name(), server.port());
    server.execute(&format!(r#"ALTER USER {user} IDENTIFIED BY 'a#b "é\\q '"#));
    let url = format!("mysql://{user}@127.0.0.1:{port}/{user}");
    let mut machine = Machine::new();
    let target = machine.parse(&url).unwrap();
    fails_with(target.connect(), "(using password: NO)");
    // The one target sees each new file.
    for value in [r#"'a#b "é\q '"#, r#" "a#b \"é\\q\s" # a comment"#] {
        machine.write("home/.my.cnf", format!("[client]\npassword={value}"));
        target.connect().unwrap();
    }
    let right = r#"password='a#b "é\q '"#;
    for (contents, outcome) in [
        (format!("[client]\nuser={user}\n{right}"), None),
        (format!("[tjnl]\n{right}\n[client]\nuser=root\npassword=other"), None),
        (format!("[client]\nuser=root\n{right}\n[tjnl]\nuser={user}"), Some("password: NO")),
        (format!("[client]\n{right}\n[tjnl]\npassword=SECRET"), Some("password: YES")),
        (format!("[client]\n{right}\nssl"), Some("does not offer TLS")),
        (format!("[client]\n{right}\nssl-verify-server-cert"), Some("does not offer TLS")),
        (format!("[client]\n{right}\nssl-mode=REQUIRED\nskip-ssl"), None),
        (format!("[client]\n{right}\nssl-ca=none"), Some("home/none\" for TLS")),
        (format!("[client]\n{right}\nssl-mode=PREFERRED\nssl-ca=none"), None),
        (format!("[tjnl]\nssl-ca=none\n[client]\n{right}\nssl-mode=PREFERRED"), Some("for TLS")),
    ] {
        machine.write("home/.my.cnf", &contents);
        let result = machine.parse(&url).unwrap().connect();
        match outcome {
            None => drop(result.expect(&contents)),
            Some(words) => assert!(!fails_with(result, words).to_string().contains("SECRET")),
        }
    }
    machine.write("home/.my.cnf", "[client]\nuser=root\npassword=other");
    machine.set("MYSQL_PWD", r#"a#b "é\q "#);
    machine.parse(&url).unwrap().connect().unwrap();
    fails_with(machine.parse(&format!("{url}?password=")).unwrap().connect(), "password: NO");
}
