//! Columns, each with values to write and what must be read for them.

use fastrand::Rng;
use tjnl_model::Value;

use crate::trial::{Trial, show};

#[derive(Clone)]
pub(crate) struct Case {
    declared: String,
    /// The model's type and the source's, without the server's name.
    types: Option<String>,
    /// SQL, and the value.
    values: Vec<(String, String)>,
}

impl Case {
    pub(crate) fn new(declared: impl Into<String>) -> Self {
        Self { declared: declared.into(), types: None, values: Vec::new() }
    }

    pub(crate) fn is(self, column_type: &str, source_type: &str) -> Self {
        Self { types: Some(format!("{column_type}: {source_type}")), ..self }
    }

    pub(crate) fn gives(mut self, sql: &str, value: Value<'_>) -> Self {
        self.values.push((sql.to_owned(), show(value)));
        self
    }

    /// Text that is read as it was written.
    pub(crate) fn keeps(self, text: &str) -> Self {
        self.gives(&tjnl_mysql_connect::quote_text(text), Value::Text(text))
    }
}

/// Puts the cases side by side in tables, in a random order, and inserts, updates and deletes their values.
pub(crate) fn check(trial: &mut Trial, rng: &mut Rng, mut cases: Vec<Case>) {
    rng.shuffle(&mut cases);
    for (number, cases) in cases.chunks(60).enumerate() {
        let table = format!("cases{number}");
        fill(trial, &table, cases);
        let columns = trial.shape(&table).unwrap().columns();
        let rows = trial.compare(&table);
        for (at, (case, column)) in cases.iter().zip(&columns[1..]).enumerate() {
            let (_, source_type) = column.source_type.split_once(' ').unwrap();
            let types = format!("{}: {source_type}", column.column_type);
            assert_eq!(&types, case.types.as_ref().unwrap_or(&types), "{:.200}", case.declared);
            assert!(rows.len() >= case.values.len());
            for ((sql, value), row) in case.values.iter().zip(&rows) {
                let read = &row[at + 1];
                assert!(
                    read == value,
                    "{sql:.200} in {:.200}: {read:.200}, not {value:.200}",
                    case.declared
                );
            }
        }
    }
}

pub(crate) fn fill(trial: &mut Trial, table: &str, cases: &[Case]) {
    let declare = |(at, case): (usize, &Case)| format!(", c{at} {} NULL", case.declared);
    let columns: String = cases.iter().enumerate().map(declare).collect();
    let row = |at: usize| {
        let cells = cases.iter().map(|case| case.values.get(at).map_or("NULL", |(sql, _)| sql));
        format!("({at}, {})", cells.collect::<Vec<_>>().join(", "))
    };
    let count = cases.iter().map(|case| case.values.len()).max().unwrap();
    let rows: Vec<_> = (0..=count).map(row).collect();
    trial.sql(&format!(
        "CREATE TABLE {table} (id INT PRIMARY KEY{columns}) CHARACTER SET utf8mb4;
         INSERT INTO {table} VALUES {};
         DELETE FROM {table} WHERE id = {count};
         UPDATE {table} SET id = id + 1000000",
        rows.join(", ")
    ));
}
