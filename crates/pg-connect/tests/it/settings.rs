use tjnl_pg_connect::{Error, Target};

fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Target, Error> {
    Target::parse_with(url, |name| variables.iter().find(|v| v.0 == name).map(|v| v.1.to_owned()))
}

#[test]
fn a_url_wins_over_the_environment_which_fills_the_rest() {
    let variables = [("PGHOST", "env"), ("PGPORT", "7"), ("PGUSER", "eve"), ("PGDATABASE", "d")];
    for (url, shown) in [
        ("postgres://", "postgres://eve@env:7/d"),
        ("POSTGRESQL://ann:p@ss@db/shop", "postgres://ann@db:7/shop"),
        ("postgres://[::1]:6,b/x%20y", "postgres://eve@[::1]:6,b:5432/x y"),
        ("postgres://db/a?host=/run/pg&dbname=b&password=p", "postgres://eve@%2Frun%2Fpg:7/b"),
        ("postgres://%2Frun%2Fpg", "postgres://eve@%2Frun%2Fpg:7/d"),
    ] {
        assert_eq!(parse(url, &variables).unwrap().to_string(), shown);
    }
}

#[test]
fn a_service_stands_between_the_url_and_the_environment() {
    let dir = tempfile::tempdir().unwrap();
    let text = "\u{feff}[a]\r\nhost=wrong\r\n\r\n[b]\r\n# note\r\nhost = db\r\nuser=bo\r\ndbname=x";
    std::fs::write(dir.path().join(".pg_service.conf"), text).unwrap();
    let variables = [("HOME", dir.path().to_str().unwrap()), ("PGHOST", "env"), ("PGSERVICE", "b")];
    let target = parse("postgres:///shop", &variables).unwrap();
    assert_eq!(target.to_string(), "postgres://bo@db:5432/shop");
    let error = parse("postgres://?service=c", &variables).unwrap_err();
    assert!(error.to_string().contains("\"c\" is not defined"), "{error}");
}

#[test]
fn a_mistyped_url_is_refused_without_showing_the_password() {
    for url in [
        "postgres://ann:hunter/2@db/shop",
        "postgres://ann:12/hunter@db/shop",
        "postgres://ann:12?hunter@db/shop",
        "postgres://ann:12?hunter2=x@db/shop",
        "postgres://ann:hunter/shop",
        "postgres://ann:hunter@db/shop?sslmode=yes",
        "postgres://ann:hunter@db/shop?sslmode=verify-full",
        "postgres://ann:hunter@db/shop?sslmode=require&sslrootcert=system",
        "mysql://ann:hunter@db/shop",
    ] {
        let error = parse(url, &[]).unwrap_err();
        assert!(error.is_config() && !format!("{error:?}").contains("hunter"), "{url}: {error}");
    }
    assert!(!format!("{:?}", parse("postgres://a:hunter@db", &[]).unwrap()).contains("hunter"));
}
