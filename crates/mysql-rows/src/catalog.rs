//! Reads a table's columns from `information_schema`.

use std::collections::HashSet;
use std::str::FromStr;
use std::sync::Arc;

use crate::charset::Charset;
use crate::kind::{BLOB_SIZES, GEOMETRIES, Guise, INTEGERS, Kind, Size};
use crate::labels::Labels;
use crate::selected::quote_name;
use crate::shape::{Field, looks_versioned};
use crate::{Dialect, Error, Shape};

/// The places of a row's cells. A row that is no column has the position 0, and says in `DATA_TYPE`
/// what it is.
const POSITION: usize = 1;
const NAME: usize = 2;
const DATA_TYPE: usize = 3;
const COLUMN_TYPE: usize = 4;
const CHARSET: usize = 5;
const KEY: usize = 6;

impl Shape {
    /// The query for the rows that [`from_catalog`](Self::from_catalog) takes.
    ///
    /// The database and the tables are SQL string literals. Without tables it reads them all, views too.
    /// The first cell of a row is its table's name, and the rows of one table are adjacent.
    ///
    /// MySQL lists `my_row_id` only if the session has `show_gipk_in_create_table_and_information_schema`.
    pub fn catalog_query(
        dialect: Dialect,
        quoted_database: &str,
        quoted_tables: Option<&[String]>,
    ) -> String {
        let tables = match quoted_tables {
            None => String::new(),
            Some([]) => " AND FALSE".to_owned(),
            Some(tables) => format!(" AND table_name IN ({})", tables.join(", ")),
        };
        let mut rows = format!(
            "SELECT table_name AS owner, ordinal_position AS place, column_name, data_type, \
             column_type, character_set_name, column_key FROM information_schema.columns \
             WHERE table_schema = {quoted_database}{tables}"
        );
        // MariaDB's catalog has no indexes, so a join would take time with the square of the tables.
        if dialect == Dialect::MariaDb {
            rows += &format!(
                " UNION ALL SELECT table_name, 0, '', 'check', check_clause, NULL, '' \
                 FROM information_schema.check_constraints \
                 WHERE constraint_schema = {quoted_database}{tables} AND level = 'Column' \
                 UNION ALL SELECT table_name, 0, '', 'versioning', '', NULL, '' \
                 FROM information_schema.tables \
                 WHERE table_schema = {quoted_database}{tables} AND table_type = 'SYSTEM VERSIONED'"
            );
        }
        format!("SELECT * FROM ({rows}) AS listed ORDER BY CAST(owner AS BINARY), place")
    }

    /// Reads the rows that the [query](Self::catalog_query) gives for one table.
    pub fn from_catalog(dialect: Dialect, rows: &[Vec<Option<String>>]) -> Result<Self, Error> {
        let (notes, columns): (Vec<_>, Vec<_>) =
            rows.iter().map(|row| Listed(row)).partition(|row| row.cell(POSITION) == "0");
        if notes.iter().any(|note| note.cell(DATA_TYPE) == "versioning") {
            return Err(Error::versioned());
        }
        // A JSON column of MariaDB is a LONGTEXT with this check.
        let checks: HashSet<_> = notes.iter().map(|note| note.cell(COLUMN_TYPE)).collect();
        let is_json = |name| checks.contains(&format!("json_valid({})", quote_name(name))[..]);
        let mut fields = Vec::with_capacity(columns.len());
        for column in &columns {
            let name = column.cell(NAME);
            let (kind, guise) = column.kind_and_guise(dialect)?;
            let json = (Guise::Json.fits(&kind) && is_json(name)).then_some(Guise::Json);
            // The server says this too of a unique key that it uses in the place of a primary one.
            let is_key = column.cell(KEY) == "PRI";
            fields.push(Field { name: name.to_owned(), kind, guise: guise.or(json), is_key });
        }
        if fields.is_empty() || !fields.iter().all(|field| field.kind.is_possible()) {
            return Err(malformed());
        }
        if looks_versioned(dialect, &fields) {
            return Err(Error::Unsupported(
                "its columns row_start and row_end look like system versioning in the log; rename \
                 one of them"
                    .to_owned(),
            ));
        }
        Ok(Self { dialect, shown: fields.len(), fields: Arc::new(fields) })
    }
}

fn malformed() -> Error {
    Error::Malformed("its entry in the catalog".to_owned())
}

struct Listed<'a>(&'a [Option<String>]);

impl<'a> Listed<'a> {
    /// NULL is empty.
    fn cell(&self, at: usize) -> &'a str {
        self.0.get(at).and_then(Option::as_deref).unwrap_or_default()
    }

    /// A number between the brackets of the type, or 0 if it has no brackets.
    fn argument<T: FromStr>(&self, at: usize) -> Result<T, Error> {
        let arguments = self.cell(COLUMN_TYPE).split(['(', ')']).nth(1).unwrap_or("0");
        arguments.split(',').nth(at).and_then(|number| number.parse().ok()).ok_or_else(malformed)
    }

    fn charset(&self) -> Result<&'static Charset, Error> {
        let name = Some(self.cell(CHARSET)).filter(|name| !name.is_empty()).unwrap_or("binary");
        Charset::named(name).ok_or_else(|| {
            let column = self.cell(NAME);
            Error::Unsupported(format!(
                "its column {column:?} has the unknown character set {name}"
            ))
        })
    }

    fn string(&self, size: Size) -> Result<Kind, Error> {
        let is_compressed = self.cell(COLUMN_TYPE).contains("COMPRESSED");
        Ok(Kind::String { size, charset: self.charset()?, is_compressed })
    }

    fn labels(&self) -> Result<Labels, Error> {
        Labels::from_catalog(self.charset()?, self.cell(COLUMN_TYPE)).ok_or_else(malformed)
    }

    fn kind_and_guise(&self, dialect: Dialect) -> Result<(Kind, Option<Guise>), Error> {
        match Guise::named(self.cell(COLUMN_TYPE)).filter(|_| dialect == Dialect::MariaDb) {
            Some(guise) => Ok((self.string(guise.logged_as().0)?, Some(guise))),
            None => Ok((self.kind()?, None)),
        }
    }

    fn kind(&self) -> Result<Kind, Error> {
        let (name, declared) = (self.cell(DATA_TYPE), self.cell(COLUMN_TYPE));
        if let Some(&(_, bytes)) = INTEGERS.iter().find(|integer| integer.0 == name) {
            return Ok(Kind::Integer { bytes, is_unsigned: declared.contains("unsigned") });
        }
        let blob = name.strip_suffix("text").or(name.strip_suffix("blob"));
        if let Some(at) = BLOB_SIZES.iter().position(|&size| Some(size) == blob) {
            return self.string(Size::Blob(at as u8 + 1));
        }
        if let Some(geometry) = GEOMETRIES.into_iter().find(|&geometry| geometry == name) {
            return Ok(Kind::Geometry(geometry));
        }
        Ok(match name {
            "time" | "datetime" | "timestamp" if declared.contains("/*") => {
                return Err(Error::old_temporal(self.cell(NAME), &name.to_ascii_uppercase()));
            }
            "decimal" => Kind::Decimal { precision: self.argument(0)?, scale: self.argument(1)? },
            "float" => Kind::Float,
            "double" => Kind::Double,
            "bit" => Kind::Bit(self.argument(0)?),
            "year" => Kind::Year,
            "date" => Kind::Date,
            "time" => Kind::Time(self.argument(0)?),
            "datetime" => Kind::DateTime(self.argument(0)?),
            "timestamp" => Kind::Timestamp(self.argument(0)?),
            "char" | "binary" => self.string(Size::Fixed(self.argument(0)?))?,
            "varchar" | "varbinary" => self.string(Size::Varying(self.argument(0)?))?,
            "enum" => Kind::Enum(self.labels()?),
            "set" => Kind::Set(self.labels()?),
            "json" => Kind::Json,
            "geomcollection" => Kind::Geometry("geometrycollection"),
            "vector" => Kind::Vector(self.argument(0)?),
            _ => return Err(Error::unknown_type(self.cell(NAME), name)),
        })
    }
}
