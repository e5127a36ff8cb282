//! JSON Lines. Values are read as their text, so that none passes through a float.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::io::BufRead;

use serde::Deserialize;
use serde_json::value::RawValue;
use tjnl_model::Operation;

use crate::error::Result;
use crate::flat::may_be_number;
use crate::forms::{Forms, Summed};
use crate::number::Cell;
use crate::sheet::{Sheet, Side, operation};

#[derive(Deserialize)]
struct Line<'a> {
    op: &'a str,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    #[serde(borrow)]
    source: Source<'a>,
    #[serde(default)]
    before_unchanged: HashSet<String>,
    #[serde(default)]
    damaged: HashSet<String>,
    #[serde(default)]
    types: HashMap<String, String>,
    #[serde(default)]
    before_damaged: HashSet<String>,
    #[serde(default)]
    before_types: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Source<'a> {
    schema: Option<String>,
    #[serde(borrow)]
    table: Cow<'a, str>,
    seq: u64,
    #[serde(borrow)]
    system: Cow<'a, str>,
}

/// A line's rows, which are taken apart only if a column of theirs is summed.
pub(crate) struct Images<'a> {
    own: Image<'a>,
    before: Image<'a>,
}

struct Image<'a> {
    json: Option<&'a RawValue>,
    members: Option<HashMap<String, &'a RawValue>>,
}

pub(crate) fn read(input: impl BufRead, forms: &Forms, sheet: &mut Sheet<'_>) -> Result<()> {
    each_line(input, |text| {
        let line: Line<'_> = serde_json::from_str(text)?;
        let (Source { schema, table, seq, system }, operation) =
            (&line.source, operation(line.op)?);
        let form = forms.of_row(system, (schema.as_deref(), table), *seq)?;
        let mut images = Images::new(operation, line.before, line.after);
        sheet.add(form, (operation, *seq), |summed, side| {
            let (name, (damaged, types)) = (&summed.column.name, line.notes(side));
            if damaged.contains(name) || types.get(name).is_some_and(|it| !may_be_number(it)) {
                return Ok(Cell::LeftOut);
            }
            match images.value(summed, side)? {
                Some(json) => cell(json, summed),
                // Only in an old row does it matter why a column is left out.
                None if side == Side::Before && line.before_unchanged.contains(name) => {
                    Ok(Cell::Unchanged)
                }
                None => Ok(Cell::NotSupplied),
            }
        })
    })
}

pub(crate) fn each_line(
    mut input: impl BufRead,
    mut visit: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        visit(&line)?;
        line.clear();
    }
    Ok(())
}

/// A JSON number, or a string that holds one.
pub(crate) fn cell(json: &str, summed: &Summed) -> Result<Cell> {
    Ok(match json.as_bytes().first() {
        Some(b'n') => Cell::Null,
        Some(b'"') => Cell::of_text(&serde_json::from_str::<String>(json)?, summed.is_money),
        _ => Cell::of_text(json, false),
    })
}

impl Line<'_> {
    fn notes(&self, side: Side) -> (&HashSet<String>, &HashMap<String, String>) {
        match side {
            Side::Own => (&self.damaged, &self.types),
            Side::Before => (&self.before_damaged, &self.before_types),
        }
    }
}

impl<'a> Images<'a> {
    pub(crate) fn new(
        operation: Operation,
        before: Option<&'a RawValue>,
        after: Option<&'a RawValue>,
    ) -> Self {
        let own = if operation == Operation::Delete { before } else { after };
        let [own, before] = [own, before].map(|json| Image { json, members: None });
        Self { own, before }
    }

    /// A column's JSON, unless the row lacks it.
    pub(crate) fn value(&mut self, summed: &Summed, side: Side) -> Result<Option<&'a str>> {
        let image = if side == Side::Own { &mut self.own } else { &mut self.before };
        if let Some(json) = image.json.take() {
            image.members = Some(serde_json::from_str(json.get())?);
        }
        let value = image.members.as_ref().and_then(|members| members.get(&summed.column.name));
        Ok(value.map(|&json| json.get()))
    }
}
