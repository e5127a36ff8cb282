//! Runs statements on both servers, and holds what is read from the log against what they did.

use std::collections::BTreeMap;

use tjnl_mysql_binlog::{Alteration, Body, Statement};
use tjnl_mysql_connect::quote_name;
use tjnl_testkit::mysql::{Connection, Kind, Server};

use crate::live::Session;
use crate::summary::{self, Case};

/// The values of each column of the table `t`, in the order of its key.
type Table = BTreeMap<String, Vec<Option<Vec<u8>>>>;

#[test]
fn mysql_does_what_its_statements_are_read_to_do() {
    run(Kind::MySql);
}

#[test]
fn mariadb_does_what_its_statements_are_read_to_do() {
    run(Kind::MariaDb);
}

fn run(kind: Kind) {
    let cases = summary::cases(include_str!("cases/migrations.txt"), kind == Kind::MariaDb);
    let database = Server::shared(kind).database();
    let other = format!("{}_other", database.name());
    database.execute(&format!("CREATE DATABASE {other}"));
    let (mut session, mut observer) = (Session::new(&database), database.connect());
    let mut tables = vec![Table::new()];
    for case in &cases {
        session.step(case.sql.replace("other", &other).as_bytes());
        tables.push(table(&mut observer));
    }
    let logged = session.read(|event| match event.body {
        Body::Query(query) => Some(query.statement())
            .filter(|statement| !matches!(statement, Statement::Begin | Statement::Commit)),
        _ => None,
    });
    let words = |statements: &Vec<Statement>| {
        let each = statements.iter().map(|it| summary::statement(it, database.name()));
        each.collect::<Vec<_>>().join("; ").replace(&other, "other")
    };
    summary::assert_all(&cases, logged.iter().map(words));

    let mut checked = 0;
    for ((Case { sql, .. }, statements), pair) in cases.iter().zip(&logged).zip(tables.windows(2)) {
        let predicted = statements.iter().try_fold(pair[0].clone(), predict);
        if let Some(predicted) = predicted.filter(|_| !statements.is_empty()) {
            assert_eq!(predicted, pair[1], "{sql}");
            checked += 1;
        }
    }
    assert!(checked >= 40, "{checked}");
}

/// What the table must hold afterwards, if the statement is read to leave that certain.
fn predict(before: Table, statement: &Statement) -> Option<Table> {
    let alterations = match statement {
        Statement::Harmless => return Some(before),
        Statement::Alter(name, alterations) if name.table == "t" => alterations,
        _ => return None,
    };
    let (mut kept, mut added) = (before.clone(), Table::new());
    for alteration in alterations {
        match alteration {
            Alteration::AddColumn { name, is_all_null: true } => {
                added.insert(name.clone(), vec![None; before["id"].len()]);
            }
            Alteration::DropColumn(name) => _ = kept.remove(name),
            Alteration::RenameColumn { from, to } => {
                _ = added.insert(to.clone(), kept.remove(from)?)
            }
            Alteration::AddCascade(_) | Alteration::DropForeignKey => {}
            _ => return None,
        }
    }
    kept.extend(added);
    Some(kept)
}

fn table(connection: &mut Connection) -> Table {
    let Ok(columns) = connection.query("SHOW COLUMNS FROM t") else { return Table::new() };
    let names: Vec<_> = columns.iter().map(|column| column.text(0).unwrap()).collect();
    let list = names.iter().map(|name| quote_name(name)).collect::<Vec<_>>().join(", ");
    let rows = connection.query(&format!("SELECT {list} FROM t ORDER BY id")).unwrap();
    let values = |at| rows.iter().map(|row| row.bytes(at).map(<[u8]>::to_vec)).collect();
    names.iter().enumerate().map(|(at, name)| (name.to_string(), values(at))).collect()
}
