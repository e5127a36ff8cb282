//! Rules that change, sources that stop giving what a filter needs, and copies.

use rustix::process::Signal;
use serde_json::{Value, json};
use tjnl_testkit::postgres::Cluster;
use tjnl_testkit::sqlite::Shell;

use super::shop::{Kind, Shop, sorted};
use super::{KEY, OTHER_KEY, assert_nowhere, hash, reader, summary};
use crate::harness::eventually;

const T: &str = "CREATE TABLE t (id int PRIMARY KEY, tenant int, v text);
    CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1);
    INSERT INTO t VALUES (1, 7, 'SECRET-1'), (2, 8, 'SECRET-2')";
const TABLES: [(&str, &[&str]); 2] = [("t", &["id"]), ("other", &["id"])];

fn hashing(key: &str, more: &str) -> String {
    format!("mask_key = '{key}'\nmask.'t.v' = 'hash'\n{more}")
}

fn manifests(shop: &Shop, queue: &str) -> Vec<Value> {
    let files = shop.site.files(&format!("out/{queue}"), ".manifest.json");
    files.iter().map(|file| serde_json::from_str(&shop.site.read(file)).unwrap()).collect()
}

#[track_caller]
fn assert_held(shop: &Shop, words: &str) {
    let run = shop.site.spawn("tjnl run");
    eventually("capture holds", || run.stderr().contains("capture is held"));
    assert!(shop.site.run("tjnl status").stdout.contains(words), "{}", run.stderr());
    run.signal(Signal::TERM);
}

#[test]
fn a_new_key_sends_only_its_tables_anew_and_only_to_its_queue() {
    let plain = reader("B", "");
    let mut shop = Shop::start(Kind::Sqlite, T, &(reader("A", &hashing(KEY, "")) + &plain));
    let before = ["A", "B"].map(|queue| summary(&shop.site, queue).len());
    shop.sql("DELETE FROM t WHERE id = 2");
    shop.site.ok("tjnl run --once --only capture");
    shop.configure(&(reader("A", &hashing(OTHER_KEY, "")) + &plain));
    shop.site.ok("tjnl checkpoint DAYEND");
    shop.site.ok("tjnl run --once");
    shop.site.ok("tjnl run --once");
    let expected = [
        format!("d {}", json!({"id": 2, "tenant": 8, "v": hash(KEY, "SECRET-2")})),
        "t null".to_owned(),
        format!("r {}", json!({"id": 1, "tenant": 7, "v": hash(OTHER_KEY, "SECRET-1")})),
    ];
    assert_eq!(summary(&shop.site, "A")[before[0]..], expected);
    assert_eq!(summary(&shop.site, "B").len(), before[1] + 1);
    let last = manifests(&shop, "A").pop().unwrap().to_string();
    assert!(last.contains("DAYEND") && last.contains("a snapshot follows"), "{last}");
    assert!(last.contains(r#""stale_tables":[]"#), "{last}");
}

#[test]
fn a_new_mask_covers_the_journal_and_makes_a_checkpoint_there_stale() {
    let mut shop = Shop::new(Kind::Sqlite, T, &reader("A", ""));
    shop.site.ok("tjnl init --snapshot");
    shop.sql("UPDATE t SET tenant = 7");
    shop.site.ok("tjnl checkpoint EARLY");
    shop.site.ok("tjnl run --once --only capture");
    shop.configure(&reader("A", &hashing(KEY, "rows.t.tenant = 7")));
    shop.site.ok("tjnl run --once");
    shop.site.ok("tjnl checkpoint LATE");
    shop.site.ok("tjnl run --once");
    assert_nowhere(&shop.site.path("out"), &["SECRET"]);
    assert_nowhere(&shop.site.path(".tjnl/queues"), &["SECRET"]);
    assert_eq!(shop.replayed("A", &TABLES).len(), 2);
    let manifests = manifests(&shop, "A");
    let is_stale = |name: &str| {
        let manifest = manifests.iter().find(|it| it["checkpoint"] == name).unwrap();
        manifest["stale_tables"] != json!([])
    };
    assert_eq!((is_stale("EARLY"), is_stale("LATE")), (true, false));
}

#[test]
fn on_table_change_decides_what_follows_a_new_key() {
    let under = |key, policy| reader("A", &hashing(key, &format!("on_table_change = '{policy}'")));
    let shop = Shop::start(Kind::Sqlite, T, &under(KEY, "stop"));
    let count = || summary(&shop.site, "A").len();
    let before = count();

    shop.configure(&under(OTHER_KEY, "stop"));
    assert_held(&shop, "have changed for queue A");
    shop.site.ok("tjnl accept");
    shop.site.ok("tjnl run --once");
    shop.configure(&under(KEY, "notify"));
    shop.site.ok("tjnl run --once");
    assert_eq!(count(), before);
    assert_eq!(json!(manifests(&shop, "A")).to_string().matches("it is not sent anew").count(), 2);

    shop.configure(&under(OTHER_KEY, "stop"));
    assert_held(&shop, "have changed for queue A");
    shop.site.ok("tjnl snapshot t");
    shop.site.ok("tjnl run --once");
    assert!(shop.replayed("A", &TABLES)[0].contains(&hash(OTHER_KEY, "SECRET-1")));
}

#[test]
fn capture_holds_where_a_filter_lacks_old_values_or_its_column() {
    let filtered = reader("A", "columns.t = ['id']\nrows.t.tenant = 7");
    let mut shop = Shop::new(Kind::Postgres, T, &filtered);
    shop.site.run("tjnl init").exits(1).says("REPLICA IDENTITY FULL");
    shop.site.ok("tjnl init --snapshot --mend");
    // Our event triggers would put the identity back.
    shop.sql("SET session_replication_role = replica; BEGIN; ALTER TABLE t REPLICA IDENTITY DEFAULT; COMMIT");
    shop.sql("UPDATE t SET tenant = 15 - tenant");
    assert_held(&shop, "lacks the old value of \"tenant\"");
    shop.sql("ALTER TABLE t REPLICA IDENTITY FULL");
    // An open transaction keeps the snapshot back, while the changes before it are passed over.
    let mut open = Cluster::shared().client("postgres");
    open.batch_execute("BEGIN; SELECT pg_current_xact_id()").unwrap();
    let is_stale =
        |shop: &Shop| shop.site.run("tjnl status").stdout.contains("does not give public.t");
    let snapshot = shop.site.spawn("tjnl snapshot t");
    eventually("the changes are passed over", || is_stale(&shop));
    drop(snapshot);
    shop.site.ok("tjnl snapshot --cancel");
    assert!(is_stale(&shop));
    drop(open);
    shop.site.ok("tjnl run --once");
    assert!(!is_stale(&shop));
    assert_eq!(shop.replayed("A", &TABLES), [r#"{"id":2}"#]);

    shop.sql("ALTER TABLE t DROP tenant");
    assert_held(&shop, "line 4: `rows` filters public.t by \"tenant\"");
    shop.configure(&reader("A", "columns.t = ['id']"));
    shop.site.ok("tjnl run --once");
    assert_eq!(shop.replayed("A", &TABLES), sorted(shop.rows("t", &["id"])));
}

#[test]
fn both_kinds_of_copy_take_masked_types_and_are_compared_and_mended_under_the_rules() {
    let (cluster, warehouse) = (Cluster::shared(), Cluster::shared().create_database());
    let copies = |rules: &str| {
        let copy = |queue, target: &str| {
            format!(
                "[[distribute]]\nqueue = '{queue}'\n[[apply]]\nqueue = '{queue}'\ntarget = '{target}'\n"
            )
        };
        let both = copy("L", "sqlite:copy.db") + &copy("P", &cluster.url(&warehouse));
        format!("[capture.main]\nmask_key = '{KEY}'\n{rules}\n{both}")
    };
    let mut shop = Shop::start(Kind::Postgres, T, &copies("mask.v = 'last:2'\nrows.t.tenant = 8"));
    shop.sql("INSERT INTO t VALUES (3, 7, 'SECRET-3')");
    let rules = "mask = { id = 'hash', v = 'last:3' }\ncolumns.t = ['id', 'v']\nrows.t.tenant = 7";
    shop.configure(&copies(rules));
    shop.site.ok("tjnl run --once");
    let (mut lite, mut postgres) =
        (Shell::open(&shop.site.path("copy.db")), cluster.client(&warehouse));
    let expected = format!("{}|T-1\n{}|T-3", hash(KEY, "1"), hash(KEY, "3"));
    assert_eq!(lite.run("SELECT * FROM t ORDER BY v;"), expected);
    let types = "SELECT string_agg(format_type(atttypid, atttypmod), ', ' ORDER BY attnum) \
                 FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0 AND NOT attisdropped";
    let types: String = postgres.query_one(types, &[]).unwrap().get(0);
    assert_eq!(types, "character(64), character varying(3)");

    shop.sql("UPDATE t SET tenant = 7 WHERE id = 2");
    lite.run("UPDATE t SET v = 'x' WHERE v = 'T-1';");
    postgres.batch_execute("DELETE FROM t WHERE v = 'T-3'").unwrap();
    for queue in ["L", "P"] {
        let ran = shop.site.run(&format!("tjnl compare {queue}")).exits(1);
        assert!(!ran.stdout.contains("SECRET"), "{}", ran.stdout);
        shop.site.run(&format!("tjnl compare {queue} --mend"));
        shop.site.ok(&format!("tjnl compare {queue}"));
    }
    assert_eq!(lite.run("SELECT v FROM t ORDER BY v;"), "T-1\nT-2\nT-3");
    assert_nowhere(&shop.site.path(".tjnl"), &["SECRET", KEY]);
}

#[test]
fn equal_values_have_one_hash_in_any_source() {
    let uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11";
    let schema = format!(
        "CREATE TABLE t (a int, b bigint, c numeric(5,2), d double precision, e char(4), f uuid);
         INSERT INTO t VALUES (7, 7, 7.00, 7.0, '7', '{uuid}')"
    );
    for kind in [Kind::Postgres, Kind::Sqlite] {
        let rules = format!(
            "mask_key = '{KEY}'\nmask.'*' = 'hash'\nrows.t = {{ c = 7, e = '7', f = '{uuid}' }}"
        );
        let (shop, h) = (Shop::start(kind, &schema, &reader("A", &rules)), hash(KEY, "7"));
        let row = json!({"a": h, "b": h, "c": h, "d": h, "e": h, "f": hash(KEY, uuid)});
        assert_eq!(shop.replayed("A", &[("t", &[])]), sorted([row]), "{kind:?}");
    }
}

#[test]
fn a_filter_that_capture_never_saw_drops_no_row() {
    let mut shop = Shop::start(Kind::Sqlite, T, &reader("A", ""));
    shop.sql("INSERT INTO t VALUES (3, 8, 'c')");
    shop.site.ok("tjnl run --once --only capture");
    shop.configure(&reader("A", "rows.t.tenant = 7"));
    let run = shop.site.spawn("tjnl run --only distribute");
    eventually("it waits for capture", || run.stderr().contains("until capture has started"));
    run.signal(Signal::TERM);
    shop.configure(&reader("A", ""));
    shop.site.ok("tjnl run --once");
    assert_eq!(shop.replayed("A", &TABLES), sorted(shop.rows("t", &["id", "tenant", "v"])));
}

#[test]
fn a_copy_or_an_heir_of_a_masked_table_holds_capture_until_it_has_the_mask() {
    let rebuild = "BEGIN; CREATE TABLE t_new (id int PRIMARY KEY, tenant int, w text);
        INSERT INTO t_new SELECT * FROM t; DROP TABLE t; ALTER TABLE t_new RENAME TO t; COMMIT";
    let copy = "CREATE TABLE spare (LIKE t INCLUDING ALL); INSERT INTO spare SELECT * FROM t";
    let heir = "CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (t);
        INSERT INTO heir VALUES (3, 7, 'SECRET-1')";
    for (change, words, column) in [
        (rebuild, "looks like a copy", "t.w"),
        (copy, "looks like a copy", "spare.v"),
        (heir, "inherits from", "heir.v"),
    ] {
        let mut shop = Shop::start(Kind::Postgres, T, &reader("A", &hashing(KEY, "")));
        shop.sql(change);
        assert_held(&shop, words);
        shop.configure(&reader("A", &hashing(KEY, &format!("mask.'{column}' = 'hash'"))));
        shop.site.ok("tjnl run --once");
        assert!(summary(&shop.site, "A")[3..].concat().contains(&hash(KEY, "SECRET-1")));
        assert_nowhere(&shop.site.path(""), &["SECRET"]);
        shop.site.ok("tjnl detach");
    }
}

#[test]
fn a_rebuild_that_keeps_the_names_needs_no_operator() {
    let mut shop = Shop::start(Kind::Postgres, T, &reader("A", &hashing(KEY, "")));
    shop.sql("CREATE TABLE t_new (LIKE t INCLUDING ALL); INSERT INTO t_new SELECT * FROM t");
    assert_held(&shop, "looks like a copy");
    shop.sql("DELETE FROM t_new WHERE id = 2; DROP TABLE t; ALTER TABLE t_new RENAME TO t");
    shop.site.ok("tjnl run --once");
    let row = json!({"id": 1, "tenant": 7, "v": hash(KEY, "SECRET-1")});
    assert_eq!(shop.replayed("A", &TABLES), sorted([row]));
    assert_nowhere(&shop.site.path(""), &["SECRET"]);
}

#[test]
fn a_restart_goes_on_hiding_a_column_that_was_renamed_or_dropped() {
    const RESTART: &str = "tjnl init --restart --snapshot";
    let excluding = |patterns| reader("A", &format!("exclude_columns = [{patterns}]"));
    for kind in [Kind::Postgres, Kind::Sqlite] {
        let mut shop = Shop::start(kind, T, &excluding("'t.v', 't.tenant'"));
        shop.sql("ALTER TABLE t RENAME v TO w; ALTER TABLE t DROP tenant");
        shop.site.ok("tjnl run --once");
        for _ in 0..2 {
            shop.site.ok(RESTART);
            shop.site.ok("tjnl run --once");
        }
        shop.sql(
            "CREATE TABLE n (id int PRIMARY KEY, x text); INSERT INTO n SELECT * FROM t;
             DROP TABLE t; ALTER TABLE n RENAME TO t",
        );
        shop.site.run(RESTART).exits(1).says("the column \"x\"");
        shop.configure(&excluding("'t.v', 't.tenant', 't.x'"));
        shop.site.ok(RESTART);
        shop.site.ok("tjnl run --once");
        let tables = [TABLES[0], TABLES[1], ("n", &["id"])];
        assert_eq!(shop.replayed("A", &tables), [r#"{"id":1}"#, r#"{"id":2}"#]);
        assert_nowhere(&shop.site.path("out"), &["SECRET"]);
    }
}
