use std::fs;
use std::path::Path;
use std::process::Command;

use rcgen::{
    BasicConstraints, CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType,
    IsCa, KeyIdMethod, KeyPair, RevokedCertParams, date_time_ymd,
};
use tjnl_mysql_connect::{Connection, Error};
use tjnl_testkit::mysql::{Kind, Server};

use crate::{connect, fails_with, value};

/// Defaults that a session must not inherit.
const ODD: [&str; 6] = [
    "--sql-mode=ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH",
    "--default-time-zone=+09:00",
    "--autocommit=0",
    "--character-set-server=latin1",
    "--completion-type=RELEASE",
    "--max-allowed-packet=1M",
];

fn log_in(server: &Server, login: &str, options: &str) -> Result<Connection, Error> {
    connect(&format!("{}&{options}", server.url_as(login, "information_schema")))
}

/// The version of TLS, or nothing.
#[track_caller]
fn tls(connection: Result<Connection, Error>) -> String {
    let row = connection.unwrap().one("SHOW SESSION STATUS LIKE 'Ssl_version'").unwrap();
    row.text(1).unwrap().to_owned()
}

fn through_socket(server: &Server, login: &str, options: &str) -> Result<Connection, Error> {
    let socket = server.socket();
    connect(&format!("mysql://{login}@/information_schema?socket={}&{options}", socket.display()))
}

fn the_session_is_the_same_whatever_the_defaults(server: &Server) {
    let limit = server.kind().pick("max_execution_time = 1", "max_statement_time = 0.001");
    server.execute(&format!("SET GLOBAL sql_select_limit = 1, GLOBAL {limit}"));
    let mut root = log_in(server, "root", "").unwrap();
    root.execute("BEGIN; COMMIT").unwrap();
    let sql = r#"SELECT CONCAT_WS(' ', "a\\", CHAR_LENGTH('😀'), FROM_UNIXTIME(0), @@autocommit + 0,
        SLEEP(0.02), @@sql_mode) UNION ALL SELECT 'more'"#;
    let rows = root.query(sql).unwrap();
    let expected = r"a\ 1 1970-01-01 00:00:00 1 0 STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION";
    assert_eq!((rows.len(), rows[0].text(0).unwrap()), (2, expected));

    let padded = |length: usize| format!("{}SELECT 1", " ".repeat(length - 8));
    let longest = root.max_statement_bytes();
    assert_eq!(longest, (1 << 20) - 2);
    assert!(!fails_with(root.execute(&padded(longest + 1)), "max_allowed_packet").is_transient());
    assert_eq!(value(&mut root, &padded(longest)), "1");
}

fn the_socket_knows_who_we_are(server: &Server) {
    let (me, plugin) =
        (whoami::username().unwrap(), server.kind().pick("auth_socket", "unix_socket"));
    let account = format!("'{me}'@localhost");
    server.execute(&format!(
        "CREATE USER IF NOT EXISTS {account}; ALTER USER {account} IDENTIFIED WITH {plugin}"
    ));
    assert_eq!(tls(through_socket(server, "", "")), "");
    fails_with(log_in(server, &me, ""), "Access denied");
}

fn mysql_gets_a_password_only_in_a_safe_way(server: &Server) {
    let (plain, data) = ("ssl-mode=DISABLED", server.data_dir());
    let key = |file: &str| format!("{plain}&server-public-key-path={}", data.join(file).display());
    let uncached = |login: &str, options: &str| {
        server.execute("FLUSH PRIVILEGES");
        log_in(server, login, options)
    };
    for plugin in ["sha256_password", "caching_sha2_password"] {
        server.execute(&format!("ALTER USER ann IDENTIFIED WITH {plugin} BY 'SECRET'"));
        assert!(fails_with(uncached("ann:SECRET", plain), "get-server-public-key").is_config());
        uncached("ann:SECRET", &format!("{plain}&get-server-public-key=true")).unwrap();
        uncached("ann:SECRET", &key("public_key.pem")).unwrap();
        fails_with(uncached("ann:SECRET", &key("ca.pem")), "is no RSA public key");
        let long = format!("ann:{}", "x".repeat(214));
        fails_with(uncached(&long, &key("public_key.pem")), "too short to encrypt");
        assert_eq!(tls(through_socket(server, "ann:SECRET", "")), "");
        let error = fails_with(uncached("ann:SECRET2", ""), "check the user, the password");
        assert!(!error.is_transient() && !error.to_string().contains("SECRET"), "{error}");
        assert_eq!(tls(uncached("ann:SECRET", "")), "TLSv1.3");
    }
    // The server has it in its cache now.
    assert_eq!(tls(log_in(server, "ann:SECRET", plain)), "");
}

#[test]
fn mysql_lets_us_in_with_the_certificates_that_it_made() {
    let plugins = ["--plugin-load-add=auth_socket.so", "--loose-mysql-native-password=ON"];
    let server = Server::start(Kind::MySql, &[&ODD[..], &plugins].concat());
    server.execute("CREATE USER ann; CREATE USER bob REQUIRE X509");
    mysql_gets_a_password_only_in_a_safe_way(&server);
    // Version 9 has dropped it.
    if server.connect().server().version < (9, 0, 0) {
        server.execute("CREATE USER old IDENTIFIED WITH mysql_native_password BY 'pw'");
        log_in(&server, "old:pw", "ssl-mode=DISABLED").unwrap();
    }
    let data = server.data_dir();
    let as_bob =
        |options: &str| log_in(&server, "bob", &options.replace("DATA", data.to_str().unwrap()));
    let identity = "ssl-cert=DATA/client-cert.pem&ssl-key=DATA/client-key.pem";
    fails_with(as_bob("ssl-mode=REQUIRED"), "whether the account requires TLS");
    assert_eq!(
        tls(as_bob(&format!("{identity}&ssl-ca=DATA/ca.pem&tls-version=TLSv1.2"))),
        "TLSv1.2"
    );
    fails_with(as_bob("ssl-ca=DATA/client-cert.pem"), "invalid peer certificate");
    fails_with(as_bob("ssl-mode=VERIFY_IDENTITY&ssl-ca=DATA/ca.pem"), "does not name this host");
    assert_eq!(tls(through_socket(&server, "root", "ssl-mode=REQUIRED")), "TLSv1.3");
    the_session_is_the_same_whatever_the_defaults(&server);
    the_socket_knows_who_we_are(&server);
}

/// Writes an authority, a certificate for 127.0.0.1, and lists with and without that certificate.
fn make_certificates(dir: &Path) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let (mut server, key) =
        (CertificateParams::new(["127.0.0.1".into()]).unwrap(), KeyPair::generate().unwrap());
    server.serial_number = Some(7.into());
    let list = |serial_number: u64| {
        let (from, to) = (date_time_ymd(2020, 1, 1), date_time_ymd(2120, 1, 1));
        let revoked = RevokedCertParams {
            serial_number: serial_number.into(),
            revocation_time: from,
            reason_code: None,
            invalidity_date: None,
        };
        let list = CertificateRevocationListParams {
            this_update: from,
            next_update: to,
            crl_number: 1.into(),
            issuing_distribution_point: None,
            revoked_certs: vec![revoked],
            key_identifier_method: KeyIdMethod::Sha256,
        };
        list.signed_by(&authority).unwrap().pem().unwrap()
    };
    let both = server.signed_by(&key, &authority).unwrap().pem() + &key.serialize_pem();
    let files =
        [("ca.0", authority.pem()), ("server", both), ("revoked.r0", list(7)), ("good", list(8))];
    files.into_iter().for_each(|(name, pem)| fs::write(dir.join(name), pem).unwrap());
}

/// Older servers and the manuals' recipes make one of version 1, which the web has given up.
fn a_bare_self_signed_certificate_will_do(server: &Server, dir: &Path) {
    let recipe = "openssl req -newkey rsa:2048 -nodes -subj /CN=Server -keyout server -out request &&
        openssl x509 -req -in request -signkey server -set_serial 0 -out bare && cat bare >> server";
    let output = Command::new("sh").args(["-c", recipe]).current_dir(dir).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    server.execute("FLUSH SSL");
    for version in ["TLSv1.2", "TLSv1.3"] {
        for authority in [String::new(), dir.join("bare").display().to_string()] {
            let options = format!("tls-version={version}&ssl-ca={authority}");
            assert_eq!(tls(log_in(server, "ann:pw", &options)), version);
        }
    }
}

#[test]
fn mariadb_lets_us_in_with_a_certificate_that_names_it() {
    let dir = tempfile::tempdir().unwrap();
    make_certificates(dir.path());
    let placed = |text: &str| text.replace("DIR", dir.path().to_str().unwrap());
    let own = ["--ssl-cert=DIR/server", "--ssl-key=DIR/server", "--plugin-load-add=auth_ed25519"];
    let own = own.map(placed);
    let server =
        Server::start(Kind::MariaDb, &[&ODD[..], &own.each_ref().map(String::as_str)].concat());
    server.execute(
        "CREATE USER ann IDENTIFIED BY 'pw'; CREATE USER ed IDENTIFIED VIA ed25519 USING PASSWORD('pw')",
    );
    assert_eq!(tls(log_in(&server, "ed:pw", "")), "TLSv1.3");
    assert_eq!(log_in(&server, "ed:wrong", "").unwrap_err().code(), Some(1045));
    let as_ann = |options: &str| log_in(&server, "ann:pw", &placed(options));
    assert_eq!(tls(as_ann("ssl-mode=DISABLED")), "");
    let verified = "ssl-mode=VERIFY_IDENTITY&ssl-ca=DIR/ca.0";
    for options in [verified, "ssl-capath=DIR&ssl-verify-server-cert=on&ssl-crl=DIR/good"] {
        assert_eq!(tls(as_ann(options)), "TLSv1.3");
    }
    for (options, words) in [
        ("ssl-mode=VERIFY_IDENTITY", "UnknownIssuer"),
        (&format!("{verified}&host=localhost"), "does not name this host"),
        (&format!("{verified}&ssl-crlpath=DIR"), "Revoked"),
    ] {
        assert!(!fails_with(as_ann(options), words).is_transient());
    }
    a_bare_self_signed_certificate_will_do(&server, dir.path());
    the_session_is_the_same_whatever_the_defaults(&server);
    server.execute("SET GLOBAL read_only = 1; CREATE DATABASE d; GRANT ALL ON d.* TO ann");
    assert!(fails_with(as_ann("").unwrap().execute("DROP DATABASE d"), "1290").is_transient());
    the_socket_knows_who_we_are(&server);
}
