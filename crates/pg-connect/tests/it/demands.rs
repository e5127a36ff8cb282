//! libpq's security settings: each is honoured, or refused by name.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use rcgen::{
    CertificateParams, CertificateRevocationListParams, CertifiedIssuer, DnType, KeyIdMethod,
    KeyPair, RevokedCertParams, date_time_ymd,
};
use tjnl_pg_connect::{Error, Target};
use tjnl_testkit::postgres::Cluster;

use crate::connections::authority;

/// Logs in with variables written as `NAME=value NAME=value`, and gives the version of TLS.
fn log_in(url: &str, variables: &str) -> Result<String, Error> {
    let variable = |name: &str| {
        let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
    };
    let sql = "SELECT coalesce(version, 'plain') FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    let mut wire = Target::parse_with(url, variable)?.connect_for_queries()?;
    Ok(wire.query(sql)?.remove(0).remove(0).unwrap())
}

/// `expected` is the version of TLS, or words of a lasting refusal.
#[track_caller]
fn check(url: &str, variables: &str, expected: Result<&str, &str>) {
    match (log_in(url, variables), expected) {
        (Ok(found), Ok(version)) if found == version => {}
        (Err(error), Err(words)) if !error.is_transient() && error.to_string().contains(words) => {}
        (found, _) => panic!("{url} with {variables}: {found:?}, and not {expected:?}"),
    }
}

#[test]
fn require_auth_allows_only_the_methods_that_it_names() {
    let cluster = Cluster::start();
    let roles = "CREATE ROLE scram LOGIN PASSWORD 'pw'; CREATE ROLE clear LOGIN PASSWORD 'pw';
        SET password_encryption = md5; CREATE ROLE md5 LOGIN PASSWORD 'pw'";
    cluster.client("postgres").batch_execute(roles).unwrap();
    let rules = "host all postgres all trust\nhost all clear all password\nhost all all all md5";
    cluster.write_file("pg_hba.conf", rules);
    cluster.stop();
    cluster.resume();
    let methods =
        [("postgres", "none"), ("clear", "password"), ("md5", "md5"), ("scram", "scram-sha-256")];
    for (role, own) in methods {
        let url = cluster.url_as(&format!("{role}:pw"), "postgres");
        let outcome = |is_allowed| if is_allowed { Ok("plain") } else { Err("does not allow") };
        for (_, method) in methods {
            check(&url, &format!("PGREQUIREAUTH=gss,{method}"), outcome(method == own));
            check(&format!("{url}?require_auth=!gss,!{method}"), "", outcome(method != own));
        }
    }
    let url = cluster.url("postgres");
    for list in ["none,!md5", "!md5,none", "none,none", "none,", "trust"] {
        check(&url, &format!("PGREQUIREAUTH={list}"), Err("require_auth must list"));
    }
    let unchecked = Target::parse_with(&format!("{url}?require_auth=md5"), |_| None).unwrap();
    assert!(unchecked.connect().err().unwrap().is_config());
}

#[test]
fn requirepeer_names_the_user_behind_a_socket() {
    let cluster = Cluster::shared();
    let owner = Command::new("stat").args(["-c", "%U"]).arg(cluster.dir()).output().unwrap().stdout;
    let owner = String::from_utf8(owner).unwrap();
    let (dir, port) = (cluster.dir().display(), cluster.port());
    let socket = format!("postgres://postgres@/postgres?host={dir}&port={port}");
    check(&socket, &format!("PGREQUIREPEER={}", owner.trim()), Ok("plain"));
    check(&socket, "PGREQUIREPEER=somebody", Err("requirepeer"));
    check(&cluster.url("postgres"), "PGREQUIREPEER=somebody", Ok("plain"));
}

#[test]
fn a_demand_that_cannot_be_met_is_refused_by_name() {
    let url = Cluster::shared().url("postgres");
    for (variables, words) in [
        ("PGGSSENCMODE=require", "PGGSSENCMODE"),
        ("PGSSLCERTMODE=require", "PGSSLCERTMODE"),
        ("PGSSLNEGOTIATION=direct", "PGSSLNEGOTIATION"),
        ("PGMINPROTOCOLVERSION=3.2", "PGMINPROTOCOLVERSION"),
        ("PGSSLMAXPROTOCOLVERSION=TLSv1.1", "ssl_max_protocol_version"),
        ("PGSSLMINPROTOCOLVERSION=TLSv9", "ssl_min_protocol_version"),
        ("PGSSLCRL=list.crl", "needs a root certificate"),
        ("PGREQUIRESSL=1", "does not offer TLS"),
    ] {
        check(&url, variables, Err(words));
    }
    check(&url, "PGREQUIRESSL=1 PGSSLMODE=prefer PGSSLNEGOTIATION=postgres", Ok("plain"));
}

/// A list that revokes the certificate with this serial number, and is good until `year`.
fn list(issuer: &CertifiedIssuer<'_, KeyPair>, serial: u64, year: i32) -> String {
    let revoked = RevokedCertParams {
        serial_number: serial.into(),
        revocation_time: date_time_ymd(2001, 1, 1),
        reason_code: None,
        invalidity_date: None,
    };
    let list = CertificateRevocationListParams {
        this_update: date_time_ymd(2001, 1, 1),
        next_update: date_time_ymd(year, 1, 1),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: vec![revoked],
        key_identifier_method: KeyIdMethod::Sha256,
    };
    list.signed_by(issuer).unwrap().pem().unwrap()
}

#[test]
fn versions_revocation_lists_and_client_keys_are_checked() {
    let ours = authority("ours");
    let issue = |name: &str, serial: u64| {
        let (key, mut parameters) = (KeyPair::generate().unwrap(), CertificateParams::default());
        parameters.distinguished_name.push(DnType::CommonName, name);
        parameters.serial_number = Some(serial.into());
        parameters.signed_by(&key, &ours).unwrap().pem() + &key.serialize_pem()
    };
    let cluster = Cluster::start();
    cluster.client("postgres").batch_execute("CREATE ROLE ann LOGIN").unwrap();
    cluster.write_file("pg_hba.conf", "hostssl all ann all cert\nhostssl all all all trust");
    cluster.write_file("server.crt", issue("db.test", 7));
    cluster.write_file("ours.crt", ours.pem());
    cluster.configure(&["ssl = on", "ssl_ca_file = 'ours.crt'", "ssl_key_file = 'server.crt'"]);
    let restart = || (cluster.stop(), cluster.resume());
    restart();
    let home = tempfile::tempdir().unwrap();
    let write = |name: &str, text: String, mode| {
        let path = home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    };
    write(".postgresql/root.crt", ours.pem(), 0o644);
    write(".postgresql/root.crl", list(&ours, 7, 2999), 0o644);
    write("revoked/0badc0de.r0", list(&ours, 7, 2999), 0o644);
    write("good/0badc0de.r0", list(&ours, 8, 2999), 0o644);
    write("expired.crl", list(&ours, 8, 2002), 0o644);
    write("foreign.crl", list(&authority("other"), 8, 2999), 0o644);
    write("private.pem", issue("ann", 9), 0o600);
    write("public.pem", issue("ann", 9), 0o644);
    let url = format!("postgres://:{}/postgres?hostaddr=127.0.0.1", cluster.port());
    let check = |variables: &str, expected| {
        let variables = format!("{variables} PGUSER=postgres PGHOST=db.test PGSSLMODE=require");
        check(&url, &variables.replace('~', home.path().to_str().unwrap()), expected);
    };
    check("HOME=~", Err("Revoked"));
    check("HOME=~ PGSSLCRLDIR=~/revoked", Err("Revoked"));
    check("HOME=~ PGSSLCRLDIR=~/good PGSSLMODE=verify-full", Ok("TLSv1.3"));
    check("HOME=~ PGSSLCRLDIR=~/good PGSSLMODE=verify-full PGHOST=wrong.test", Err("not valid"));
    check("HOME=~ PGSSLCRL=~/good/0badc0de.r0 PGHOST=wrong.test", Ok("TLSv1.3"));
    check("HOME=~ PGSSLCRL=~/expired.crl", Err("revocation list expired"));
    check("HOME=~ PGSSLCRL=~/foreign.crl", Err("UnknownRevocationStatus"));
    check("HOME=~ PGSSLCRL=~/absent.crl", Err("absent.crl"));
    check("HOME=~ PGSSLCRLDIR=~", Err("openssl rehash"));
    check("PGUSER=ann PGSSLCERT=~/private.pem PGSSLSNI=0", Ok("TLSv1.3"));
    check("PGUSER=ann PGSSLCERT=~/public.pem", Err("chmod 600"));
    check("PGUSER=ann PGSSLCERT=~/private.pem PGSSLCERTMODE=disable", Err("client certificate"));
    check("PGSSLMAXPROTOCOLVERSION=TLSv1.2", Ok("TLSv1.2"));
    cluster.configure(&["ssl_max_protocol_version = 'TLSv1.2'"]);
    restart();
    check("PGSSLMINPROTOCOLVERSION=TLSv1.2", Ok("TLSv1.2"));
    check("PGSSLMINPROTOCOLVERSION=TLSv1.3", Err("ProtocolVersion"));
}
