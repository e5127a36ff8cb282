//! Columns that can overflow their items are named, and a value that does is never cut unasked.

use super::*;

#[test]
fn layout_names_the_columns_that_can_overflow_and_no_others() {
    let columns = [
        ("id", "integer"),
        ("name", "varchar(4)"),
        ("roomy", "varchar(4)"),
        ("price", "decimal(5,2)"),
        ("narrowed", "decimal(5,2)"),
        ("count", "bigint"),
        ("note", "text"),
        ("day", "date"),
    ];
    let widths = "roomy = 16, narrowed = 'packed(4,2)', count = 'integer', note = 9";
    let keys = format!("layout = 'fixed'\nwidths = {{ {widths} }}");
    let site = distributed(&keys, &table("t", &columns));
    let named = |site: &Site| {
        let said = site.ok("tjnl layout Q --as cobol").stderr;
        Vec::from_iter(said.lines().skip(1).map(|line| line.trim().to_owned()))
    };
    assert_eq!(
        named(&site),
        [
            "t.name is varchar(4), and can take 16 bytes",
            "t.narrowed is packed(4,2), and can have more digits",
            "t.count is integer, and can have more digits",
            "t.note is varchar(9), and has no bound",
        ]
    );
    site.write("tjnl.toml", config(&format!("{keys}\ncode_set = 'shift_jis'")));
    assert_eq!(named(&site)[0], "t.name is varchar(4), and can take 8 bytes");
}

#[cfg(feature = "sqlite")]
#[test]
fn init_names_them_and_a_value_that_overflows_waits_for_room() {
    let config = "source = 'sqlite:a.db'\n[[distribute]]\nqueue = 'Q'\nlayout = 'fixed'\n";
    let site = Site::with_config(config);
    let app = rusqlite::Connection::open(site.path("a.db")).unwrap();
    let sql = |sql| app.execute_batch(sql).unwrap();
    sql("CREATE TABLE t (id INTEGER PRIMARY KEY, name varchar(4), price decimal(5,2))");
    let ran =
        site.ok("tjnl init --json").says("t.name is varchar(4)").says("t.price is packed(5,2)");
    assert!(
        ran.json()[0]["findings"].to_string().contains("t.price") && !ran.stderr.contains("t.id")
    );

    sql("INSERT INTO t VALUES (1, 'José', 1234.5)");
    let mut widths = String::new();
    for (column, width) in [("t.name", "5"), ("t.price", "'packed(6,2)'")] {
        site.run("tjnl run --once").exits(1).says(&format!("the value of {column:?}"));
        site.run("tjnl status --check --allow-stopped").exits(1);
        site.run("tjnl extract Q -f a.jnl").exits(3);
        widths += &format!("{column} = {width}\n");
        site.write("tjnl.toml", format!("{config}[distribute.widths]\n{widths}"));
    }
    site.ok("tjnl run --once");
    site.ok("tjnl extract Q -f a.jnl");
    let row = json!({"id": 1, "name": "José", "price": "1234.50"});
    assert_eq!(after(&site.ok("tjnl cat a.jnl").json()), [row]);
}

#[cfg(feature = "postgres")]
#[test]
fn on_postgres_init_names_only_what_its_types_let_overflow() {
    let cluster = tjnl_testkit::postgres::Cluster::shared();
    let database = cluster.create_database();
    let mut app = cluster.client(&database);
    app.batch_execute("CREATE TABLE t (id int PRIMARY KEY, name varchar(4), price decimal(5,2))")
        .unwrap();
    let url = cluster.url(&database);
    let site = Site::with_config(&format!(
        "source = '{url}'\n[[distribute]]\nqueue = 'Q'\nlayout = 'fixed'"
    ));
    let ran = site.ok("tjnl init").says("public.t.name is varchar(4), and can take 16 bytes");
    assert!(!ran.stderr.contains("t.price"));
    app.batch_execute("INSERT INTO t VALUES (1, 'Jo', 1.5)").unwrap();
    site.ok("tjnl run --once");
    assert_eq!(site.ok("tjnl extract Q -f a.jnl --json").json()[0]["records"], 1);
}
