//! Replaying a filtered, masked queue equals filtering and masking the tables.

use fastrand::Rng;
use serde_json::{Map, Value, json};

use super::shop::{Kind, Shop, sorted};
use super::{KEY, OTHER_KEY, hash, output, reader};
use crate::harness::json_lines;

const COLUMNS: [&str; 5] = ["id", "tenant", "status", "email", "note"];
const SCHEMA: &str =
    "CREATE TABLE keyed (id int PRIMARY KEY, tenant int, status text, email text, note text);
    CREATE TABLE loose (id int, tenant int, status text, email text, note text)";
const QUEUES: [&str; 3] = ["A", "B", "C"];

/// One definition's rules, which are the same for both tables.
#[derive(Clone, Debug, PartialEq)]
struct Rules {
    key: &'static str,
    unlisted: Option<&'static str>,
    /// One for each column.
    masks: [Option<&'static str>; 5],
    tenants: Option<Vec<i64>>,
    status: Option<&'static str>,
}

impl Rules {
    fn random(rng: &mut Rng) -> Self {
        let masks = [None, None, Some("hash"), Some("last:3"), Some("null")];
        let mut masks = [(); 5].map(|()| rng.choice(masks).unwrap());
        masks[0] = rng.bool().then_some("hash");
        Self {
            key: rng.choice([KEY, OTHER_KEY]).unwrap(),
            unlisted: rng.choice([None, Some("tenant"), Some("email")]).unwrap(),
            masks,
            tenants: rng.choice([None, Some(vec![1]), Some(vec![1, 2])]).unwrap(),
            status: rng.choice([None, None, Some("paid")]).unwrap(),
        }
    }

    fn none() -> Self {
        Self { key: KEY, unlisted: None, masks: [None; 5], tenants: None, status: None }
    }

    fn toml(&self) -> String {
        let mut text = format!("mask_key = '{}'\n", self.key);
        if let Some(unlisted) = self.unlisted {
            let listed: Vec<_> = COLUMNS.iter().filter(|it| **it != unlisted).collect();
            text += &format!("columns.'*' = {listed:?}\n");
        }
        for (column, mask) in COLUMNS.iter().zip(self.masks) {
            text.extend(mask.map(|mask| format!("mask.{column} = '{mask}'\n")));
        }
        text.extend(self.tenants.iter().map(|tenants| format!("rows.'*'.tenant = {tenants:?}\n")));
        text.extend(self.status.map(|status| format!("rows.'*'.status = '{status}'\n")));
        text
    }

    fn apply(&self, row: &Value) -> Option<Value> {
        let passes =
            self.tenants.as_ref().is_none_or(|all| all.iter().any(|it| row["tenant"] == *it))
                && self.status.is_none_or(|status| row["status"] == status);
        let cell = |(column, mask): (&&str, Option<&str>)| {
            let value = &row[*column];
            let text = value.as_str().map_or(value.to_string(), str::to_owned);
            let masked = match mask.filter(|_| !value.is_null()) {
                None => value.clone(),
                Some("hash") => json!(hash(self.key, &text)),
                Some("null") => Value::Null,
                Some(_) => json!(format!("{:*>3}", &text[text.len() - (text.len() / 2).min(3)..])),
            };
            ((*column).to_owned(), masked)
        };
        let listed = COLUMNS.iter().zip(self.masks).filter(|(it, _)| Some(**it) != self.unlisted);
        passes.then(|| Value::Object(listed.map(cell).collect::<Map<_, _>>()))
    }
}

fn configuration(rules: &[Rules]) -> String {
    let modes = ["update", "delete-insert", "before-after"];
    let section = |((queue, rules), mode): ((&&str, &Rules), &str)| {
        reader(queue, &rules.toml())
            .replace("[[distribute]]", &format!("[[distribute]]\nupdate = '{mode}'"))
    };
    QUEUES.iter().zip(rules).zip(modes).map(section).collect()
}

/// A transaction of random statements. Ids come from `last_id`, so that none is taken twice.
fn transaction(rng: &mut Rng, last_id: &mut u32) -> String {
    let mut sql = "BEGIN;".to_owned();
    for _ in 0..25 {
        let (table, some) = (rng.choice(["keyed", "loose"]).unwrap(), rng.u32(..4));
        let tenant = rng.choice(["1", "1", "2", "3", "NULL"]).unwrap();
        let status = rng.choice(["'paid'", "'paid'", "'new'", "NULL"]).unwrap();
        let email = rng.choice(["'ann@example.com'", "'bo'", "''", "NULL"]).unwrap();
        // PostgreSQL stores a long note out of line, and an update does not repeat it.
        let note: String =
            (0..rng.choice([5, 5, 6000]).unwrap()).map(|_| rng.alphanumeric()).collect();
        let (id, next) = (rng.u32(last_id.saturating_sub(6)..=*last_id), *last_id + 1);
        *last_id = next;
        sql += &match rng.u32(..100) {
            ..45 => format!(
                "INSERT INTO {table} VALUES ({next}, {tenant}, {status}, {email}, '{note}');"
            ),
            45..60 => format!("UPDATE {table} SET tenant = {tenant} WHERE id % 4 = {some};"),
            60..70 => format!("UPDATE {table} SET status = {status} WHERE id % 4 = {some};"),
            70..80 => format!("UPDATE {table} SET email = {email} WHERE id % 4 = {some};"),
            80..90 => format!("UPDATE {table} SET id = {next}, tenant = {tenant} WHERE id = {id};"),
            _ => format!("DELETE FROM {table} WHERE id % 11 = {some};"),
        };
    }
    sql + if rng.u32(..8) == 0 { "ROLLBACK" } else { "COMMIT" }
}

/// The lines of a table from its last truncate on, since those of other rules need not replay.
fn since_last_truncate(lines: &[Value], table: &str) -> String {
    let own: Vec<_> = lines.iter().filter(|line| line["source"]["table"] == table).collect();
    let start = own.iter().rposition(|line| line["op"] == "t").unwrap();
    own[start..].iter().map(|line| format!("{line}\n")).collect()
}

fn check(kind: Kind, seed: u64) {
    let (rng, mut last_id) = (&mut Rng::with_seed(seed), 0);
    let mut rules = [Rules::random(rng), Rules::random(rng), Rules::none()];
    let schema = format!("BEGIN; {SCHEMA}; COMMIT; {}", transaction(rng, &mut last_id));
    let mut shop = Shop::start(kind, &schema, &configuration(&rules));
    for round in 0..4 {
        shop.sql(&transaction(rng, &mut last_id));
        if round % 2 == 1 {
            // Some changes wait in the journal when the rules change, and some in the database.
            shop.site.ok("tjnl run --once --only capture");
            shop.sql(&transaction(rng, &mut last_id));
            rules[rng.usize(..3)] =
                if rng.u32(..4) == 0 { Rules::none() } else { Rules::random(rng) };
            shop.configure(&configuration(&rules));
            shop.site.ok("tjnl run --once");
        }
        shop.sql(&transaction(rng, &mut last_id));
        shop.site.ok("tjnl run --once");
        for (table, key) in [("keyed", &["id"][..]), ("loose", &[])] {
            let rows = shop.rows(table, &COLUMNS);
            for (queue, rules) in QUEUES.iter().zip(&rules) {
                let mut replayer = tjnl_testkit::Replayer::default().table(table, key);
                let lines = json_lines(&output(&shop.site, queue));
                let place =
                    format!("seed {seed}, round {round}, {table} in {queue} under {rules:?}");
                replayer.apply(&since_last_truncate(&lines, table)).expect(&place);
                let replayed = sorted(replayer.rows(table).iter().map(|row| json!(row)));
                assert_eq!(
                    replayed,
                    sorted(rows.iter().filter_map(|row| rules.apply(row))),
                    "{place}"
                );
            }
        }
    }
}

/// `TJNL_MASK_SEEDS` has a longer search made by hand.
fn seeds(usually: u64) -> std::ops::Range<u64> {
    0..std::env::var("TJNL_MASK_SEEDS").map_or(usually, |count| count.parse().unwrap())
}

#[test]
fn a_replay_equals_the_filtered_and_masked_tables_of_sqlite() {
    seeds(2).for_each(|seed| check(Kind::Sqlite, seed));
}

#[test]
fn a_replay_equals_the_filtered_and_masked_tables_of_postgres() {
    seeds(1).for_each(|seed| check(Kind::Postgres, 100 + seed));
}
