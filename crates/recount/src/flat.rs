//! What CSV and Parquet share: where a row has its cells, and the notes that qualify them.
//!
//! A row is six columns of tjnl's, the table's own, those again for the old row if updates have one,
//! and four notes. Columns are found by their place, since a header may have cut or respelt a name.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tjnl_codec::CodeSet;

use crate::error::{Error, Result};
use crate::forms::{Form, Summed};
use crate::number::Cell;
use crate::sheet::{Sheet, Side, operation};

const OPERATION: usize = 0;
const SEQ: usize = 1;
const LEADING: usize = 6;
const NOTES: usize = 4;

/// One row's cells, by their place.
pub(crate) trait Cells {
    /// A cell's text, or `None` for NULL.
    fn text(&self, place: usize) -> Result<Option<String>>;

    /// A cell of one of the table's columns.
    fn cell(&self, place: usize, is_money: bool) -> Result<Cell>;
}

/// The columns of one file.
pub(crate) struct Columns<'a> {
    form: Option<&'a Form>,
    /// How many the table has.
    own: usize,
    has_old_rows: bool,
    /// What notes put before the name of a column of the old row.
    old_prefix: String,
    /// That of a CSV file, which marks a cell damaged where it cannot hold a character.
    code_set: Option<CodeSet>,
}

#[derive(Deserialize)]
struct Exact {
    r#type: String,
    value: Option<String>,
}

/// What a row's cells leave unsaid, by the columns' names.
struct Notes {
    unchanged: HashSet<String>,
    not_supplied: HashSet<String>,
    damaged: HashSet<String>,
    exact: HashMap<String, Exact>,
}

impl<'a> Columns<'a> {
    /// Those of a file of `width` columns, the first of which has this name.
    pub(crate) fn new(
        form: Option<&'a Form>,
        (width, first_name): (usize, &str),
        code_set: Option<CodeSet>,
    ) -> Result<Self> {
        let own = form.map_or(0, |form| form.layout.table().columns().len());
        let has_old_rows = form.is_some_and(|form| form.layout.has_old_rows());
        let old_prefix = format!("{}old_", first_name.strip_suffix("op").unwrap_or(first_name));
        let columns = Self { form, own, has_old_rows, old_prefix, code_set };
        let least = columns.first_note() + NOTES;
        match width == least || width > least && form.is_none() {
            true => Ok(columns),
            false => Err(Error::Malformed("the file's columns are not those of its layout")),
        }
    }

    /// The places of the cells that [`enter`](Self::enter) may ask for.
    #[cfg(feature = "parquet")]
    pub(crate) fn needed(&self) -> Vec<usize> {
        let mut places = vec![OPERATION, SEQ];
        for summed in self.form.iter().flat_map(|form| &form.summed) {
            places
                .extend([Side::Own, Side::Before].iter().filter_map(|&it| self.place(summed, it)));
        }
        if self.has_sums() {
            places.extend(self.first_note()..self.first_note() + NOTES);
        }
        places
    }

    pub(crate) fn enter(&self, cells: &impl Cells, sheet: &mut Sheet<'_>) -> Result<()> {
        let operation = operation(&cells.text(OPERATION)?.unwrap_or_default())?;
        let seq = cells.text(SEQ)?.and_then(|seq| seq.parse().ok());
        let seq = seq.ok_or(Error::Malformed("it has no seq"))?;
        let notes = self.has_sums().then(|| self.notes(cells)).transpose()?;
        sheet.add(self.form, (operation, seq), |summed, side| {
            let (Some(place), Some(notes)) = (self.place(summed, side), &notes) else {
                return Ok(Cell::LeftOut);
            };
            let name = match side {
                Side::Own => &summed.column.name,
                Side::Before => &format!("{}{}", self.old_prefix, summed.column.name),
            };
            let exact = notes.exact.get(name);
            let value = exact.and_then(|exact| exact.value.as_deref());
            if notes.damaged.contains(name) && !value.is_some_and(|it| self.cannot_hold(it))
                || exact.is_some_and(|exact| !may_be_number(&exact.r#type))
            {
                return Ok(Cell::LeftOut);
            }
            match value {
                _ if notes.unchanged.contains(name) => Ok(Cell::Unchanged),
                _ if notes.not_supplied.contains(name) => Ok(Cell::NotSupplied),
                Some(text) => Ok(Cell::of_text(text, summed.is_money)),
                None => cells.cell(place, summed.is_money),
            }
        })
    }

    fn has_sums(&self) -> bool {
        self.form.is_some_and(|form| !form.summed.is_empty())
    }

    fn place(&self, summed: &Summed, side: Side) -> Option<usize> {
        match side {
            Side::Own => Some(LEADING + summed.index),
            Side::Before => self.has_old_rows.then_some(LEADING + self.own + summed.index),
        }
    }

    fn first_note(&self) -> usize {
        LEADING + self.own * (1 + usize::from(self.has_old_rows))
    }

    fn notes(&self, cells: &impl Cells) -> Result<Notes> {
        let first = self.first_note();
        Ok(Notes {
            unchanged: note(cells, first)?,
            not_supplied: note(cells, first + 1)?,
            damaged: note(cells, first + 2)?,
            exact: note(cells, first + 3)?,
        })
    }

    /// Whether the cell for this text is damaged though the value, which a note then has, is not.
    fn cannot_hold(&self, text: &str) -> bool {
        self.code_set.is_some_and(|set| text.chars().any(|it| it == '\0' || !set.has(it)))
    }
}

/// Whether a value of the kind that a note names so may be summed.
pub(crate) fn may_be_number(kind: &str) -> bool {
    matches!(kind, "integer" | "real" | "double" | "decimal" | "text" | "json")
}

fn note<T: DeserializeOwned + Default>(cells: &impl Cells, place: usize) -> Result<T> {
    Ok(cells.text(place)?.map_or_else(|| Ok(T::default()), |json| serde_json::from_str(&json))?)
}
