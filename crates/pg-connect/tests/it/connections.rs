use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, SigningKey,
};
use tjnl_pg_connect::{Error, Target};
use tjnl_testkit::postgres::Cluster;
use x509_cert::der::{Decode, Encode, asn1::BitString};

/// The value of `sql`, which both kinds of connection must agree on, as they must on a failure.
fn ask(target: &Target, sql: &str) -> Result<String, Error> {
    let by_client = target.connect().map(|mut c| c.query_one(sql, &[]).unwrap().get(0));
    let by_wire = target.connect_for_replication().map(|mut wire| wire.query(sql).unwrap());
    match (&by_client, by_wire) {
        (Ok(value), Ok(rows)) => assert_eq!(rows, [[Some(String::clone(value))]]),
        (Err(a), Err(b)) => assert_eq!((a.is_transient(), a.code()), (b.is_transient(), b.code())),
        (a, b) => panic!("{target}: {a:?} but {b:?}"),
    }
    by_client
}

fn target(url: &str) -> Target {
    Target::parse_with(url, |_| None).unwrap()
}

const WHO: &str = "SELECT current_user::text";

#[test]
fn passwords_come_from_the_url_the_environment_or_the_file() {
    let cluster = Cluster::start();
    let roles = r"CREATE ROLE scram LOGIN REPLICATION PASSWORD 'a:b\@';
        CREATE ROLE clear LOGIN REPLICATION PASSWORD 'a:b\@'; SET password_encryption = md5;
        CREATE ROLE md5 LOGIN REPLICATION PASSWORD 'a:b\@'";
    cluster.client("postgres").batch_execute(roles).unwrap();
    let rules = "host all scram all scram-sha-256\nhost all md5 all md5\nhost all all all password";
    cluster.write_file("pg_hba.conf", rules);
    cluster.stop();
    cluster.resume();
    let home = tempfile::tempdir().unwrap();
    let file = home.path().join(".pgpass");
    fs::write(&file, "# note\r\n*:1:*:*:wrong\r\n127.0.0.1:*:postgres:*:a\\:b\\\\@\r\n").unwrap();
    for role in ["scram", "md5", "clear"] {
        let url = cluster.url_as(role, "postgres");
        let with = |name: &str, value: &str| {
            ask(&Target::parse_with(&url, |n| (n == name).then(|| value.to_owned())).unwrap(), WHO)
        };
        let in_url = cluster.url_as(&format!("{role}:a%3Ab%5C%40"), "postgres");
        assert_eq!(ask(&target(&in_url), WHO).unwrap(), role);
        assert_eq!(with("PGPASSWORD", r"a:b\@").unwrap(), role);
        let wrong = with("PGPASSWORD", "hunter").unwrap_err();
        assert_eq!((wrong.code(), wrong.is_transient()), (Some("28P01"), false));
        assert!(!wrong.to_string().contains("hunter"));
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        assert_eq!(with("HOME", home.path().to_str().unwrap()).unwrap(), role);
        fs::set_permissions(&file, Permissions::from_mode(0o644)).unwrap();
        let missing = with("HOME", home.path().to_str().unwrap()).unwrap_err();
        assert!(missing.to_string().contains("wants a password"), "{missing}");
    }
}

#[test]
fn sockets_host_lists_and_pinned_settings() {
    let cluster = Cluster::shared();
    let (dir, port) = (cluster.dir().display(), cluster.port());
    let socket = target(&format!("postgres://postgres@/postgres?host={dir}&port={port}"));
    assert_eq!(ask(&socket, "SELECT (inet_client_addr() IS NULL)::text").unwrap(), "true");
    let list = format!("postgres://postgres@/postgres?host={dir}/none,127.0.0.1&port={port}");
    let pinned = target(&format!("{list}&options=-cDateStyle%3DSQL"));
    let pinned = pinned.setting("DateStyle", "ISO, YMD");
    assert_eq!(ask(&pinned, "SHOW DateStyle").unwrap(), "ISO, YMD");
    let long = ask(&pinned, "SELECT repeat('x', 5000000)").unwrap();
    assert_eq!(long.len(), 5_000_000);
    let no_tls = ask(&target(&format!("{}?sslmode=require", cluster.url("postgres"))), WHO);
    assert!(!no_tls.unwrap_err().is_transient());
}

#[test]
fn a_server_that_is_down_or_silent_is_a_transient_failure() {
    let cluster = Cluster::start();
    let there = target(&cluster.url("postgres"));
    let (mut client, mut wire) =
        (there.connect().unwrap(), there.connect_for_replication().unwrap());
    assert!(!Error::from(client.batch_execute("nonsense").unwrap_err()).is_transient());
    cluster.crash();
    assert!(Error::from(client.batch_execute(WHO).unwrap_err()).is_transient());
    assert!(wire.query(WHO).unwrap_err().is_transient());
    assert!(ask(&there, WHO).unwrap_err().is_transient());
    cluster.resume();
    assert_eq!(ask(&there, WHO).unwrap(), "postgres");

    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://a@{}?connect_timeout=1", silent.local_addr().unwrap());
    assert!(ask(&target(&url), WHO).unwrap_err().is_transient());
}

pub(crate) fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

#[test]
fn each_sslmode_checks_what_libpq_checks() {
    let (ours, other) = (authority("ours"), authority("db.test"));
    let issue = |name: &str| {
        let key = KeyPair::generate().unwrap();
        let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
        parameters.distinguished_name.push(DnType::CommonName, name);
        (parameters.signed_by(&key, &ours).unwrap().pem(), key.serialize_pem())
    };
    let (server, client) = (issue("db.test"), issue("postgres"));
    let cluster = Cluster::start();
    let role = "CREATE ROLE ann LOGIN REPLICATION PASSWORD 'pw'";
    cluster.client("postgres").batch_execute(role).unwrap();
    let rules = "hostssl all ann all scram-sha-256\nhostssl all postgres all cert";
    cluster.write_file("pg_hba.conf", rules);
    cluster.write_file("ours.crt", ours.pem());
    cluster.write_file("other.crt", other.pem());
    cluster.write_file("client.pem", client.0 + &client.1);
    cluster.configure(&["ssl = on", "ssl_ca_file = 'ours.crt'"]);
    let serve = |certificate: &str, key: &str| {
        cluster.write_file("server.crt", certificate);
        cluster.write_file("server.key", key);
        cluster.stop();
        cluster.resume();
    };
    let check = |cases: &[(&str, bool)]| {
        for &(query, works) in cases {
            let query = query.replace('~', cluster.dir().join("data").to_str().unwrap());
            let url = format!("postgres://ann:pw@db.test:{}/postgres", cluster.port());
            let sql =
                "SELECT repeat(ssl::text, 99999) FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
            match ask(&target(&format!("{url}?hostaddr=127.0.0.1&{query}")), sql) {
                Ok(text) => assert!(works && text == "true".repeat(99_999), "{query}"),
                Err(error) => assert!(!works && !error.is_transient(), "{query}: {error}"),
            }
        }
    };
    serve(&server.0, &server.1);
    check(&[
        ("sslmode=disable", false),
        ("sslmode=allow", true),
        ("", true),
        ("sslmode=require&channel_binding=require", true),
        ("sslmode=require&sslrootcert=~/other.crt", false),
        ("sslmode=verify-ca&sslrootcert=~/ours.crt&host=wrong.test", true),
        ("sslmode=verify-ca&sslrootcert=~/other.crt", false),
        ("sslmode=verify-full&sslrootcert=~/ours.crt", true),
        ("sslmode=verify-full&sslrootcert=~/ours.crt&host=wrong.test", false),
        ("sslmode=verify-full&sslrootcert=~/absent.crt", false),
        ("sslrootcert=system", false),
        ("user=postgres&sslmode=require", false),
        ("user=postgres&sslmode=require&sslcert=~/client.pem", true),
    ]);
    let protected = target(&format!("{}?sslmode=require", cluster.url_as("ann:pw", "postgres")));
    let long = format!("SELECT length('{}')::text", "x".repeat(9_000_000));
    assert_eq!(ask(&protected, &long).unwrap(), "9000000");
    // The PostgreSQL manual's recipe: self-signed, marked as an authority, with only a common name.
    serve(&other.pem(), &other.key().serialize_pem());
    check(&[
        ("sslmode=verify-full&sslrootcert=~/other.crt", true),
        ("sslmode=verify-full&sslrootcert=~/other.crt&host=wrong.test", false),
        ("sslmode=verify-full&sslrootcert=~/ours.crt", false),
    ]);
    // Its other recipe, which gives version 1. The second is signed in the authority's name only.
    let key = KeyPair::generate().unwrap();
    for (signer, works) in [(ours.key(), true), (other.key(), false)] {
        let mut parameters = CertificateParams::default();
        parameters.distinguished_name.push(DnType::CommonName, "db.test");
        serve(
            &as_version_1(parameters.signed_by(&key, &ours).unwrap().der(), signer),
            &key.serialize_pem(),
        );
        check(&[
            ("sslmode=require", true),
            ("sslmode=verify-full&sslrootcert=~/ours.crt", works),
            ("sslmode=verify-full&sslrootcert=~/ours.crt&host=wrong.test", false),
            ("sslmode=verify-ca&sslrootcert=~/other.crt", false),
        ]);
    }
}

fn as_version_1(der: &[u8], signer: &KeyPair) -> String {
    let mut certificate = x509_cert::Certificate::from_der(der).unwrap();
    let fields = &mut certificate.tbs_certificate;
    (fields.version, fields.extensions) = (x509_cert::Version::V1, None);
    let signature = signer.sign(&fields.to_der().unwrap()).unwrap();
    certificate.signature = BitString::from_bytes(&signature).unwrap();
    let text = base64::prelude::BASE64_STANDARD.encode(certificate.to_der().unwrap());
    format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n")
}
