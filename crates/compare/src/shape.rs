//! The one order of columns in which all rows of a table are compared: the source's, with the key first.

use tjnl_model::{Table, Value};

use crate::cells;

pub(crate) struct Shape {
    pub(crate) names: Vec<String>,
    /// How many columns tell rows apart. Without a key, all do.
    pub(crate) key_columns: usize,
    pub(crate) has_key: bool,
}

/// For each column of a [`Shape`], where it is in the rows of some form of the table.
pub(crate) struct Mapping {
    places: Vec<Option<usize>>,
    key_columns: usize,
}

/// A row in a [`Shape`].
#[derive(Default)]
pub(crate) struct ShapedRow {
    pub(crate) cells: Vec<u8>,
    pub(crate) key_bytes: usize,
}

impl Shape {
    pub(crate) fn of(table: &Table) -> Self {
        let (key, others): (Vec<_>, Vec<_>) = table.columns().iter().partition(|column| column.key);
        Self {
            key_columns: if key.is_empty() { others.len() } else { key.len() },
            has_key: !key.is_empty(),
            names: key.iter().chain(&others).map(|column| column.name.clone()).collect(),
        }
    }

    /// Columns pair up by name. One that `form` lacks is NULL, as is one that a `later` form dropped.
    /// A form can drop one of `own` only once an earlier form has had it.
    pub(crate) fn mapping(&self, form: &Table, later: &[Table], own: &[String]) -> Mapping {
        let place_in =
            |table: &Table, name: &str| table.columns().iter().position(|c| c.name == name);
        let place = |name: &String| {
            let has_it = later.iter().map(|table| place_in(table, name).is_some());
            let stays = has_it.skip_while(|has_it| !has_it && own.contains(name)).all(|it| it);
            place_in(form, name).filter(|_| stays)
        };
        Mapping { places: self.names.iter().map(place).collect(), key_columns: self.key_columns }
    }

    /// The cells that tell apart the row which `cells` start with, and whether they are a key. SQLite
    /// lets any number of rows have NULL in their key, so such a row counts as one without.
    pub(crate) fn identity<'a>(&self, cells: &'a [u8]) -> (&'a [u8], bool) {
        let first = |columns| &cells[..cells::split(cells).take(columns).map(<[u8]>::len).sum()];
        match first(self.key_columns) {
            key if has_null(key) => (first(self.names.len()), false),
            key => (key, self.has_key),
        }
    }

    pub(crate) fn has_key_of(&self, form: &Table) -> bool {
        let own = if self.has_key { &self.names[..self.key_columns] } else { &[] };
        let mut key = form.columns().iter().filter(|column| column.key);
        key.clone().count() == own.len() && key.all(|column| own.contains(&column.name))
    }
}

impl Mapping {
    pub(crate) fn shape_values(&self, values: &[Value<'_>], row: &mut ShapedRow) {
        self.shape(row, |place, out| cells::write(out, values.get(place).unwrap_or(&Value::Null)));
    }

    pub(crate) fn shape_cells(&self, bytes: &[u8], row: &mut ShapedRow) {
        let cells: Vec<_> = cells::split(bytes).collect();
        self.shape(row, |place, out| {
            out.extend_from_slice(cells.get(place).unwrap_or(&cells::NULL_CELL))
        });
    }

    #[inline]
    fn shape(&self, row: &mut ShapedRow, write: impl Fn(usize, &mut Vec<u8>)) {
        row.cells.clear();
        for (index, place) in self.places.iter().enumerate() {
            match *place {
                Some(place) => write(place, &mut row.cells),
                None => row.cells.extend_from_slice(cells::NULL_CELL),
            }
            if index < self.key_columns {
                row.key_bytes = row.cells.len();
            }
        }
        if has_null(row.key()) {
            row.key_bytes = row.cells.len();
        }
    }
}

impl ShapedRow {
    pub(crate) fn key(&self) -> &[u8] {
        &self.cells[..self.key_bytes]
    }

    pub(crate) fn others(&self) -> &[u8] {
        &self.cells[self.key_bytes..]
    }
}

fn has_null(key: &[u8]) -> bool {
    cells::split(key).any(|cell| cell == cells::NULL_CELL)
}
