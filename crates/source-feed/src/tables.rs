//! The tables of a feed: declared by `table` lines, or learnt from the rows.

use std::collections::HashMap;

use tjnl_model::{Column, ColumnType, Table};

use crate::error::{Refusal, excerpt, refuse};
use crate::json::{Kind, Scanner};
use crate::line::{Key, Line, Op};
use crate::number::MAX_DIGITS;

const MAX_TABLES: usize = 100_000;
/// Each new column makes a layout that is stored for good, so keys that are really data, such as
/// dates, must be stopped early.
const MAX_LEARNT_COLUMNS: usize = 2000;
/// Over all of a table's layouts, whose cost would else be the square of the input's size.
const MAX_LEARNT_IN_ALL: usize = 250_000;

/// A table's schema and name.
pub(crate) type TableName = (Option<String>, String);

pub(crate) fn name_of(table: &Table) -> TableName {
    (table.schema().map(str::to_owned), table.name().to_owned())
}

/// A table's current columns.
pub(crate) struct Shape {
    pub(crate) table: Table,
    pub(crate) declared: bool,
    /// Whether the sink has been told of `table`.
    pub(crate) announced: bool,
    /// Whether its columns have been checked against the exclusions.
    pub(crate) vetted: bool,
    indexes: HashMap<String, usize>,
    learnt_in_all: usize,
}

impl Shape {
    fn new(table: Table, declared: bool) -> Self {
        let indexes = table.columns().iter().map(|column| column.name.clone()).zip(0..).collect();
        Self { table, declared, announced: false, vetted: false, indexes, learnt_in_all: 0 }
    }

    /// Finds a column. Rows mostly keep one order, so `guess` is mostly right.
    pub(crate) fn index(&self, name: &str, guess: usize) -> Option<usize> {
        match self.table.columns().get(guess) {
            Some(column) if column.name == name => Some(guess),
            _ => self.indexes.get(name).copied(),
        }
    }

    /// Gives an undeclared table those of the line's columns that it lacks.
    pub(crate) fn learn(&mut self, line: &Line<'_>, spare: &mut String) -> Result<(), Refusal> {
        if self.declared {
            return Ok(());
        }
        let mut added = Vec::new();
        for members in [line.row, line.old.unwrap_or_default()] {
            for (guess, (name, _)) in members.iter().enumerate() {
                let name = name.text(line.text, spare);
                if self.index(name, guess).is_none() {
                    self.indexes.insert(name.to_owned(), self.indexes.len());
                    added.push(Column::new(name, ColumnType::Any));
                }
            }
        }
        if self.indexes.len() > MAX_LEARNT_COLUMNS {
            refuse!(
                "table {} has grown past {MAX_LEARNT_COLUMNS} columns; declare them in a \
                 \"table\" line, or nest varying keys in one column",
                self.table
            );
        }
        if !added.is_empty() {
            self.learnt_in_all += self.indexes.len();
            if self.learnt_in_all > MAX_LEARNT_IN_ALL {
                refuse!(
                    "table {} has gained columns too often; declare them in a \"table\" line, or \
                     nest varying keys in one column",
                    self.table
                );
            }
            let columns = [self.table.columns(), &added].concat();
            self.table = Table::new(self.table.schema(), self.table.name(), columns)?;
            self.announced = false;
            self.vetted = false;
        }
        Ok(())
    }
}

#[derive(Default)]
pub(crate) struct Catalog {
    shapes: Vec<Shape>,
    by_schema: HashMap<String, HashMap<String, usize>>,
    /// The declared tables, by their [`loose`] names.
    declared: HashMap<String, Table>,
    last_used: usize,
    spare: [String; 2],
}

impl Catalog {
    pub(crate) fn new(declared: impl Iterator<Item = Table>) -> Self {
        let mut catalog = Self::default();
        for table in declared {
            catalog.declared.insert(loose(table.name()), table.clone());
            insert(&mut catalog.shapes, &mut catalog.by_schema, Shape::new(table, true));
        }
        catalog
    }

    /// The table that a line names, which has no columns if it is new.
    pub(crate) fn find(&mut self, line: &Line<'_>) -> Result<&mut Shape, Refusal> {
        let [schema, name] = &mut self.spare;
        let schema = line.get(Key::Schema, schema).filter(|schema| !schema.is_empty());
        let name = line.get(Key::Table, name).unwrap_or_default();
        let is_it = |shape: &Shape| shape.table.name() == name && shape.table.schema() == schema;
        if !self.shapes.get(self.last_used).is_some_and(is_it) {
            let tables = self.by_schema.get(schema.unwrap_or_default());
            self.last_used = match tables.and_then(|tables| tables.get(name)) {
                Some(&index) => index,
                None if name.is_empty() => refuse!("\"table\" is empty; give the table's name"),
                None if self.shapes.len() >= MAX_TABLES => {
                    refuse!("the input names over {MAX_TABLES} tables; split it")
                }
                None => {
                    let shape = Shape::new(Table::new(schema, name, Vec::new())?, false);
                    if let Some(near) = self.declared.get(&loose(name))
                        && line.op != Op::Table
                    {
                        tracing::warn!(
                            "table \"{}\" is not the declared \"{near}\", so it is a table of its \
                             own, with no key and no types",
                            shape.table
                        );
                    }
                    insert(&mut self.shapes, &mut self.by_schema, shape)
                }
            };
        }
        Ok(&mut self.shapes[self.last_used])
    }

    /// Applies a `table` line.
    pub(crate) fn declare(&mut self, line: &Line<'_>) -> Result<&mut Shape, Refusal> {
        let columns = declared_columns(line)?;
        let shape = self.find(line)?;
        let table = Table::new(shape.table.schema(), shape.table.name(), columns)?;
        *shape = Shape::new(table.clone(), true);
        self.declared.insert(loose(table.name()), table);
        Ok(&mut self.shapes[self.last_used])
    }
}

/// The columns of a `table` line.
pub(crate) fn declared_columns(line: &Line<'_>) -> Result<Vec<Column>, Refusal> {
    let mut columns = Vec::new();
    let list = line.token(Key::Columns).expect("the parser requires columns");
    Scanner::at(line.text, list).array(|scanner| {
        let number = columns.len() + 1;
        if number > Table::MAX_COLUMNS {
            refuse!("the table has over {} columns; split it", Table::MAX_COLUMNS);
        }
        let column = column(scanner, line.text);
        columns.push(column.map_err(|cause| cause.within(format_args!("column {number}")))?);
        Ok(())
    })?;
    if columns.is_empty() {
        refuse!("\"columns\" is empty; list the columns, or remove the line");
    }
    Ok(columns)
}

/// What is left of a name without the differences that are likely to be slips.
fn loose(name: &str) -> String {
    name.trim().to_lowercase()
}

fn insert(
    shapes: &mut Vec<Shape>,
    by_schema: &mut HashMap<String, HashMap<String, usize>>,
    shape: Shape,
) -> usize {
    let tables = by_schema.entry(shape.table.schema().unwrap_or_default().to_owned()).or_default();
    tables.insert(shape.table.name().to_owned(), shapes.len());
    shapes.push(shape);
    shapes.len() - 1
}

fn column(scanner: &mut Scanner<'_>, line: &str) -> Result<Column, Refusal> {
    const FORM: &str = r#"write a column as {"name":"id","type":"bigint","key":true}"#;
    if scanner.peek()? != b'{' {
        refuse!("it is not an object; {FORM}");
    }
    let (mut name, mut column_type, mut key) = (None, None, None);
    let mut spare = String::new();
    scanner.object(|scanner, member| {
        let member = member.text(line, &mut spare).to_ascii_lowercase();
        let token = scanner.value()?;
        let value = token.text(line, &mut spare);
        let repeated = match member.as_str() {
            "name" if token.is_string() => name.replace(value.to_owned()).is_some(),
            "type" if token.is_string() => column_type.replace(parse_type(value)?).is_some(),
            "key" if token.kind == Kind::Bool => key.replace(value == "true").is_some(),
            _ => refuse!("\"{}\":{} is wrong; {FORM}", excerpt(&member), excerpt(token.raw(line))),
        };
        if repeated {
            refuse!("the key {member:?} comes twice; remove one");
        }
        Ok(())
    })?;
    let Some(name) = name else { refuse!("it has no \"name\"; {FORM}") };
    Ok(Column::new(name, column_type.unwrap_or(ColumnType::Any)).key(key == Some(true)))
}

fn parse_type(text: &str) -> Result<ColumnType, Refusal> {
    if text.len() > 100 {
        refuse!("\"{}\" is not a column type; use a name such as text", excerpt(text));
    }
    match text.parse()? {
        ColumnType::Decimal(precision, scale)
            if i64::from(precision.max(scale.unsigned_abs())) > MAX_DIGITS =>
        {
            refuse!("a decimal has at most {MAX_DIGITS} digits; use numeric, which has no limit")
        }
        other => Ok(other),
    }
}
