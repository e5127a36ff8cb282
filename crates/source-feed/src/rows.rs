//! Builds a change from a line, in buffers that are used again for the next.

use tjnl_model::source::Change;
use tjnl_model::{Fault, Table, Value};

use crate::error::{Refusal, excerpt, refuse};
use crate::line::{Line, Member, Op};
use crate::tables::Shape;
use crate::values::{Cell, Store};

const ABSENT: Cell = Cell::Plain(Value::NotSupplied);

#[derive(Default)]
pub(crate) struct Rows {
    /// The new row, then the old one, as far as the line has them.
    cells: Vec<Cell>,
    store: Store,
    /// Always empty: it keeps an allocation.
    values: Vec<Value<'static>>,
    spare: String,
}

impl Rows {
    /// Checks the line's rows against their table, and keeps them.
    pub(crate) fn load(&mut self, line: &Line<'_>, shape: &Shape) -> Result<(), Refusal> {
        self.cells.clear();
        self.store.clear();
        if matches!(line.op, Op::Insert | Op::Update) {
            self.push("row", line.row, line.text, shape)?;
        }
        if let Some(old) = line.old {
            self.push("old", old, line.text, shape)?;
        } else if line.op == Op::Update && !shape.table.has_key() {
            refuse!(
                "table {} has no key, so nothing says which row to update; add \"old\", or \
                 declare the key in a \"table\" line",
                shape.table
            );
        }
        self.check_key(line.op, &shape.table)
    }

    /// Roughly how many bytes the loaded change takes downstream.
    pub(crate) fn bytes(&self) -> usize {
        self.store.bytes() + self.cells.len() * 4
    }

    /// Hands the loaded change to `take`.
    pub(crate) fn deliver(
        &mut self,
        line: &Line<'_>,
        take: impl FnOnce(Change<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let mut values: Vec<Value<'_>> = std::mem::take(&mut self.values);
        values.extend(self.cells.iter().map(|cell| self.store.value(cell)));
        let result = take(match (line.op, line.old) {
            (Op::Insert, _) => Change::Insert { new: &values },
            (Op::Delete, _) => Change::Delete { old: &values },
            (Op::Update, None) => Change::Update { old: None, new: &values },
            (Op::Update, Some(_)) => {
                let (new, old) = values.split_at(values.len() / 2);
                Change::Update { old: Some(old), new }
            }
            _ => Change::Truncate,
        });
        values.clear();
        // Collecting in place ends the borrow and keeps the allocation.
        self.values = values.into_iter().map(|_| Value::Null).collect();
        result
    }

    fn push(
        &mut self,
        side: &str,
        members: &[Member],
        line: &str,
        shape: &Shape,
    ) -> Result<(), Refusal> {
        if members.is_empty() {
            refuse!("{side:?} is empty; give the row's columns");
        }
        let (table, start) = (&shape.table, self.cells.len());
        self.cells.resize(start + table.columns().len(), ABSENT);
        let mut guess = 0;
        for &(name, value) in members {
            let name = name.text(line, &mut self.spare);
            let Some(index) = shape.index(name, guess) else { return Err(unknown(table, name)) };
            let (column, cell) = (&table.columns()[index], &mut self.cells[start + index]);
            if is_given(cell) {
                refuse!("{side:?} has column \"{}\" twice; remove one", excerpt(name));
            }
            let converted = self.store.convert(column.column_type, value, line, &mut self.spare);
            *cell = converted.map_err(|cause| {
                let bare = format!(
                    "the value does not fit {}; mend it, or declare another type",
                    column.column_type
                );
                cause
                    .or_unquoted(bare)
                    .within(format_args!("column \"{}\" of {table}", excerpt(&column.name)))
            })?;
            guess = index + 1;
        }
        Ok(())
    }

    /// An update need give an unchanged key column in only one of its rows.
    fn check_key(&mut self, op: Op, table: &Table) -> Result<(), Refusal> {
        if op == Op::Truncate || !table.has_key() {
            return Ok(());
        }
        let (first, second) = self.cells.split_at_mut(table.columns().len());
        for (index, column) in table.columns().iter().enumerate().filter(|(_, column)| column.key) {
            let cell = &mut first[index];
            match second.get_mut(index) {
                Some(other) if !is_given(other) => *other = cell.clone(),
                Some(other) if !is_given(cell) => *cell = other.clone(),
                _ => {}
            }
            let is_null = |cell: &Cell| matches!(cell, Cell::Plain(Value::Null));
            if !is_given(cell) || is_null(cell) || second.get(index).is_some_and(is_null) {
                let name = excerpt(&column.name);
                refuse!("key column \"{name}\" of {table} is missing or null; give its value");
            }
        }
        Ok(())
    }
}

fn is_given(cell: &Cell) -> bool {
    !matches!(cell, Cell::Plain(Value::NotSupplied))
}

fn unknown(table: &Table, name: &str) -> Refusal {
    let remedy = match table.columns().iter().find(|known| known.name.eq_ignore_ascii_case(name)) {
        Some(near) => format!("spell it \"{}\"", excerpt(&near.name)),
        None => "declare the table again with it, in a \"table\" line before this one".to_owned(),
    };
    Refusal::Bad(format!("table {table} has no column \"{}\"; {remedy}", excerpt(name)))
}
