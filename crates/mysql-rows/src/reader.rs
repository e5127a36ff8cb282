//! Reads a table's rows, from the log or from a query.
//!
//! A row image is a bitmap of NULLs, with a bit for each column that the event calls present, and then
//! the other values of those columns. An update has two images. In a partial update the second follows
//! its options, and a bitmap of the JSON columns that hold differences.

use tjnl_model::{Fault, Value};
use tjnl_mysql_binlog::{Rows, RowsKind};

use crate::kind::Kind;
use crate::logged::{self, Frame};
use crate::parse::{Parsed, bytes, has_bit, packed};
use crate::row::{Buffers, Form, Row};
use crate::shape::Field;
use crate::{Error, Shape, json, selected};

/// The one option that a partial update can have.
const JSON_DIFFERENCES: u64 = 1;

/// Is given the values of a row before and after its change.
type Visit<'v> = dyn FnMut(Option<&[Value<'_>]>, Option<&[Value<'_>]>) -> Result<(), Fault> + 'v;

/// Reads the rows of one table. The log and a query give the same values.
#[derive(Debug)]
pub struct RowReader {
    plan: Plan,
    buffers: Buffers,
}

#[derive(Debug)]
struct Plan {
    shape: Shape,
    /// One for each field.
    steps: Vec<Step>,
    kept: usize,
    documents: usize,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    frame: Frame,
    is_kept: bool,
}

/// The columns that each image on one side of an event holds.
#[derive(Clone, Copy)]
struct Present<'a> {
    bitmap: &'a [u8],
    count: usize,
}

/// What an image says of one column.
#[derive(Clone, Copy)]
enum Cell<'a> {
    Absent,
    Null,
    Stored(&'a [u8]),
}

/// A walk over the columns of one image.
#[derive(Clone)]
struct Image<'a> {
    present: Present<'a>,
    nulls: &'a [u8],
    /// How many present columns are behind.
    passed: usize,
    rest: &'a [u8],
}

impl RowReader {
    /// `keep` has a flag for each of the shape's [columns](Shape::columns). A column that is not kept is
    /// neither decoded nor selected.
    pub fn new(shape: &Shape, keep: &[bool]) -> Self {
        assert_eq!(keep.len(), shape.shown, "each column needs a flag");
        let step = |(at, field): (usize, &Field)| Step {
            frame: Frame::of(&field.kind),
            is_kept: keep.get(at) == Some(&true),
        };
        let plan = Plan {
            shape: shape.clone(),
            steps: shape.fields.iter().enumerate().map(step).collect(),
            kept: keep.iter().filter(|&&is_kept| is_kept).count(),
            documents: shape.fields.iter().filter(|field| matches!(field.kind, Kind::Json)).count(),
        };
        Self { plan, buffers: Buffers::default() }
    }

    /// Gives `visit` the kept values of each row of an event, before and after its change. The shape must
    /// be from the event's table map.
    ///
    /// A column that an image lacks is [`Value::NotSupplied`]. So is a JSON column that holds differences,
    /// if the image before lacks the document.
    pub fn each(&mut self, rows: &Rows<'_>, visit: &mut Visit<'_>) -> Result<(), Fault> {
        let Self { plan, buffers } = self;
        if rows.width != plan.steps.len() {
            return Err(malformed().into());
        }
        let before = (rows.kind != RowsKind::Insert).then(|| plan.present(rows.present_before));
        let after = (rows.kind != RowsKind::Delete).then(|| plan.present(rows.present_after));
        // Such a row takes no bytes. It is given once, so that the caller learns of it.
        let mut is_blank = before.iter().chain(&after).all(|present| present.count == 0);
        if is_blank && !rows.images.is_empty() {
            return Err(malformed().into());
        }
        let mut rest = rows.images;
        while !rest.is_empty() || std::mem::take(&mut is_blank) {
            let mut row = buffers.start();
            let old = before.map(|present| Image::new(present, rest)).transpose()?;
            if let Some(old) = &old {
                rest = plan.read(&mut row, old.clone())?;
            }
            rest = match (after, old) {
                (Some(after), Some(old)) if rows.kind == RowsKind::PartialUpdate => {
                    plan.read_partial(&mut row, old, after, rest)?
                }
                (Some(after), _) => plan.read(&mut row, Image::new(after, rest)?)?,
                (None, _) => rest,
            };
            row.finish(|values| {
                let (old, new) = values.split_at(before.map_or(0, |_| plan.kept));
                visit(before.and(Some(old)), after.and(Some(new)))
            })?;
        }
        buffers.release();
        Ok(())
    }

    /// What to put after `SELECT` for the kept columns. The shape must be from the catalog, and the session
    /// needs `character_set_results = binary` and `time_zone = '+00:00'`.
    pub fn select_list(&self) -> String {
        let expression = |field| selected::expression(self.plan.shape.dialect, field);
        match self.plan.kept {
            0 => "NULL".to_owned(),
            _ => self.plan.kept_fields().map(expression).collect::<Vec<_>>().join(", "),
        }
    }

    /// Gives `visit` the values of a row of the [select list](Self::select_list).
    pub fn selected<'a, T>(
        &mut self,
        mut cells: impl Iterator<Item = Option<&'a [u8]>>,
        visit: impl FnOnce(&[Value<'_>]) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let mut row = self.buffers.start();
        for field in self.plan.kept_fields() {
            match cells.next().ok_or_else(|| malformed_value(field))? {
                None => row.push(Value::Null),
                Some([]) if matches!(field.kind, Kind::Json) => return Err(unprinted(field).into()),
                Some(cell) => {
                    selected::push(&mut row, field, cell).ok_or_else(|| malformed_value(field))?;
                }
            }
        }
        let visited = row.finish(visit);
        self.buffers.release();
        visited
    }
}

impl Plan {
    fn fields(&self) -> impl Iterator<Item = (usize, (&Field, &Step))> {
        self.shape.fields.iter().zip(&self.steps).enumerate()
    }

    fn kept_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields().filter_map(|(_, (field, step))| step.is_kept.then_some(field))
    }

    fn present<'a>(&self, bitmap: &'a [u8]) -> Present<'a> {
        Present { bitmap, count: (0..self.steps.len()).filter(|&at| has_bit(bitmap, at)).count() }
    }

    /// Adds the kept values of an image, and gives what follows it.
    fn read<'a: 'r, 'r>(
        &'r self,
        row: &mut Row<'r>,
        mut image: Image<'a>,
    ) -> Result<&'a [u8], Error> {
        for (at, (field, step)) in self.fields() {
            let cell = image.next(at, step.frame).ok_or_else(malformed)?;
            if step.is_kept {
                cell.push_to(row, field).ok_or_else(|| malformed_value(field))?;
            }
        }
        Ok(image.rest)
    }

    /// Adds the kept values of the second image of a partial update, and gives what follows it.
    fn read_partial<'a: 'r, 'r>(
        &'r self,
        row: &mut Row<'r>,
        mut old: Image<'a>,
        present: Present<'a>,
        input: &'a [u8],
    ) -> Result<&'a [u8], Error> {
        let (input, differing) = self.differing(input).map_err(|_| malformed())?;
        let mut new = Image::new(present, input)?;
        let mut documents = 0;
        for (at, (field, step)) in self.fields() {
            let cells = old.next(at, step.frame).zip(new.next(at, step.frame));
            let is_document = matches!(field.kind, Kind::Json);
            let differs = is_document && has_bit(differing, documents);
            documents += usize::from(is_document);
            let pushed = match cells.ok_or_else(malformed)? {
                _ if !step.is_kept => Some(()),
                (Cell::Stored(document), Cell::Stored(differences)) if differs => {
                    row.try_make(Form::Text, |out| json::write_changed(document, differences, out))
                }
                (Cell::Absent, Cell::Stored(_)) if differs => Cell::Absent.push_to(row, field),
                (Cell::Null, Cell::Stored(_)) if differs => None,
                (_, cell) => cell.push_to(row, field),
            };
            pushed.ok_or_else(|| malformed_value(field))?;
        }
        Ok(new.rest)
    }

    /// The bitmap has a bit for each JSON column, present or not.
    fn differing<'a>(&self, input: &'a [u8]) -> Parsed<'a, &'a [u8]> {
        match packed(input)? {
            (rest, 0) => Ok((rest, &[])),
            (rest, JSON_DIFFERENCES) => bytes(rest, self.documents.div_ceil(8)),
            _ => Err(nom::Err::Error(())),
        }
    }
}

impl<'a> Image<'a> {
    #[inline]
    fn new(present: Present<'a>, input: &'a [u8]) -> Result<Self, Error> {
        let (rest, nulls) = bytes(input, present.count.div_ceil(8)).map_err(|_| malformed())?;
        Ok(Self { present, nulls, passed: 0, rest })
    }

    /// Takes the next column, which is at this place in the table.
    #[inline]
    fn next(&mut self, at: usize, frame: Frame) -> Option<Cell<'a>> {
        if !has_bit(self.present.bitmap, at) {
            return Some(Cell::Absent);
        }
        self.passed += 1;
        if has_bit(self.nulls, self.passed - 1) {
            return Some(Cell::Null);
        }
        let stored;
        (self.rest, stored) = frame.take(self.rest).ok()?;
        Some(Cell::Stored(stored))
    }
}

impl<'a> Cell<'a> {
    #[inline]
    fn push_to(self, row: &mut Row<'a>, field: &'a Field) -> Option<()> {
        match self {
            Self::Absent => row.push(Value::NotSupplied),
            Self::Null => row.push(Value::Null),
            Self::Stored(stored) => logged::push(row, field, stored)?,
        }
        Some(())
    }
}

/// MySQL gives empty text for such a document, with only a warning.
#[cold]
fn unprinted(field: &Field) -> Error {
    Error::Unsupported(format!(
        "its column {:?} has a document whose text is longer than the server's max_allowed_packet; \
         raise that",
        field.name
    ))
}

#[cold]
fn malformed() -> Error {
    Error::Malformed("a row in the log".to_owned())
}

#[cold]
fn malformed_value(field: &Field) -> Error {
    Error::Malformed(format!("a value of the column {:?}", field.name))
}
