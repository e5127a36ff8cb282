//! A table's captured columns, and how each is stored.

use serde::{Deserialize, Serialize};
use tjnl_model::{Column, ColumnType, Table, printable};

use crate::error::{Error, Result};

/// A table's shape when its trigger was made. The database keeps it, as JSON, beside the rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(crate) schema: String,
    pub(crate) name: String,
    pub(crate) fields: Vec<Field>,
    /// The trigger runs as dbo: no ownership chain reaches our schema, or columns are masked.
    pub(crate) as_dbo: bool,
    /// What tells the table from any other, whatever its name. Format 1 lacks it.
    pub(crate) identity: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Field {
    pub(crate) name: String,
    /// As declared, with an alias resolved: `nvarchar(40)`.
    pub(crate) declared: String,
    pub(crate) storage: Storage,
    pub(crate) key: bool,
    /// The column's id, which a rename keeps. Format 1 lacks it.
    pub(crate) id: Option<i64>,
}

/// The type of a column's copy. Each is the widest of its family, so that most widenings of the
/// column cannot cut a value before the trigger is renewed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Storage {
    Bit,
    Integer,
    Real,
    Float,
    Decimal { scale: u8 },
    Text,
    Binary,
    Date,
    Time,
    DateTime,
    DateTime2,
    DateTimeOffset,
    Uuid,
}

impl Layout {
    pub(crate) fn table(&self) -> Result<Table> {
        let column = |field: &Field| {
            Column::new(&field.name, field.column_type())
                .key(field.key)
                .source_type(&field.declared)
        };
        Table::new(Some(&self.schema), &self.name, self.fields.iter().map(column).collect())
            .map_err(|error| Error::Damaged(error.to_string()))
    }

    /// Its name for people.
    pub(crate) fn title(&self) -> String {
        printable(&format!("{}.{}", self.schema, self.name))
    }

    pub(crate) fn key(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.key)
    }

    pub(crate) fn has_name_of(&self, other: &Self) -> bool {
        self.schema == other.schema && self.name == other.name
    }

    pub(crate) fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    /// The field that a column of today's table was in this layout.
    pub(crate) fn former(&self, now: &Field) -> Option<&Field> {
        let is_same = |old: &&Field| old.id.map_or(old.name == now.name, |_| old.id == now.id);
        self.fields.iter().find(is_same)
    }

    /// As format 1 would have recorded it.
    pub(crate) fn without_ids(&self) -> Self {
        let fields = self.fields.iter().map(|field| Field { id: None, ..field.clone() }).collect();
        Self { fields, identity: None, ..self.clone() }
    }

    /// What has happened to the columns of rows that were sent in this layout, as clauses for people.
    pub(crate) fn alterations(&self, new: &Self) -> Vec<String> {
        let alteration = |now: &Field| match (self.former(now), &now.name) {
            (Some(old), name) if old.name != *name => {
                Some(format!("the column {:?} was renamed to {name:?}", old.name))
            }
            (Some(old), name) if !old.keeps_values_as(now) => {
                Some(format!("the column {name:?} became {}", now.declared))
            }
            (None, name) if self.field(name).is_some() => {
                Some(format!("the column {name:?} was made anew"))
            }
            _ => None,
        };
        new.fields.iter().filter_map(alteration).collect()
    }

    /// The most that the copy of a row needs in its page: a header and our four columns, then the
    /// fields, and a bit for each that says if it is NULL.
    pub(crate) fn page_bytes(&self) -> usize {
        let fields: usize = self.fields.iter().map(|field| field.storage.page_bytes()).sum();
        48 + fields + self.fields.len().div_ceil(8)
    }

    /// Whether a trigger made for this layout copies a table that has become `new` faithfully.
    pub(crate) fn is_faithful_to(&self, new: &Self) -> bool {
        let holds = |old: &Field| {
            new.fields.iter().all(|field| field.name != old.name || field.storage == old.storage)
        };
        // A trigger that names a column which has been renamed copies nothing.
        let is_key = |old: &Field| match new.field(&old.name) {
            Some(field) => field.key,
            None => new.key().any(|field| self.former(field) == Some(old)),
        };
        let same_key = self.key().all(is_key) && self.key().count() == new.key().count();
        self.fields.iter().all(holds)
            && (same_key || self.key().next().is_none())
            && (self.as_dbo || !new.as_dbo)
    }
}

impl Field {
    /// From a row of `sys.columns`. `None` if its type cannot be captured.
    pub(crate) fn new(name: &str, type_name: &str, size: Size, key: bool) -> Option<Self> {
        let Size { bytes, precision, scale } = size;
        let sized = |unit: i64| match bytes {
            -1 => format!("{type_name}(max)"),
            _ => format!("{type_name}({})", bytes / unit),
        };
        let (plain, scaled) = (type_name.to_owned(), format!("{type_name}({scale})"));
        let (storage, declared) = match type_name {
            "bit" => (Storage::Bit, plain),
            "tinyint" | "smallint" | "int" | "bigint" => (Storage::Integer, plain),
            "real" => (Storage::Real, plain),
            "float" => (Storage::Float, plain),
            "decimal" | "numeric" => {
                let storage = Storage::Decimal { scale: scale.try_into().ok()? };
                (storage, format!("{type_name}({precision},{scale})"))
            }
            "money" | "smallmoney" => (Storage::Decimal { scale: 4 }, plain),
            "char" | "varchar" => (Storage::Text, sized(1)),
            "nchar" | "nvarchar" => (Storage::Text, sized(2)),
            "sysname" | "xml" | "json" => (Storage::Text, plain),
            "binary" | "varbinary" => (Storage::Binary, sized(1)),
            "timestamp" | "rowversion" => (Storage::Binary, "rowversion".to_owned()),
            "hierarchyid" | "geometry" | "geography" => (Storage::Binary, plain),
            "date" => (Storage::Date, plain),
            "time" => (Storage::Time, scaled),
            "datetime" | "smalldatetime" => (Storage::DateTime, plain),
            "datetime2" => (Storage::DateTime2, scaled),
            "datetimeoffset" => (Storage::DateTimeOffset, scaled),
            "uniqueidentifier" => (Storage::Uuid, plain),
            _ => return None,
        };
        Some(Self { name: name.to_owned(), declared, storage, key, id: None })
    }

    /// Whether altering the column to `new` leaves each value as it was, if the server allows it.
    fn keeps_values_as(&self, new: &Self) -> bool {
        let [from, to] = [self, new].map(|field| field.declared.split('(').next());
        self.declared == new.declared
            || self.storage == new.storage
                && (matches!(self.storage, Storage::Integer | Storage::Decimal { .. })
                    || from == to && matches!(to, Some("varchar" | "nvarchar" | "varbinary"))
                    || (from, to) == (Some("varchar"), Some("nvarchar")))
    }

    fn column_type(&self) -> ColumnType {
        match self.declared.as_str() {
            "bit" => ColumnType::Boolean,
            "money" => ColumnType::Decimal(19, 4),
            "smallmoney" => ColumnType::Decimal(10, 4),
            "sysname" => ColumnType::NVarChar(128),
            "rowversion" => ColumnType::Binary(8),
            "uniqueidentifier" => ColumnType::Uuid,
            declared => match self.storage {
                Storage::DateTime | Storage::DateTime2 => ColumnType::Timestamp,
                Storage::DateTimeOffset => ColumnType::TimestampTz,
                Storage::Binary => declared.parse().unwrap_or(ColumnType::Blob),
                _ => declared.parse().unwrap_or(ColumnType::Text),
            },
        }
    }
}

/// A column's `max_length`, `precision` and `scale`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    pub(crate) bytes: i64,
    pub(crate) precision: i64,
    pub(crate) scale: i64,
}

impl Storage {
    pub(crate) fn sql(self) -> String {
        match self {
            Self::Decimal { scale } => return format!("decimal(38, {scale})"),
            Self::Bit => "bit",
            Self::Integer => "bigint",
            Self::Real => "real",
            Self::Float => "float",
            Self::Text => "nvarchar(max)",
            Self::Binary => "varbinary(max)",
            Self::Date => "date",
            Self::Time => "time",
            Self::DateTime => "datetime",
            Self::DateTime2 => "datetime2",
            Self::DateTimeOffset => "datetimeoffset",
            Self::Uuid => "uniqueidentifier",
        }
        .to_owned()
    }

    fn page_bytes(self) -> usize {
        match self {
            Self::Bit => 1,
            Self::Date => 3,
            Self::Real => 4,
            Self::Time => 5,
            Self::Integer | Self::Float | Self::DateTime | Self::DateTime2 => 8,
            Self::DateTimeOffset => 10,
            Self::Uuid => 16,
            Self::Decimal { .. } => 17,
            // An offset, and the pointer that is left of a value moved out of the row.
            Self::Text | Self::Binary => 26,
        }
    }

    pub(crate) fn is_unbounded(self) -> bool {
        matches!(self, Self::Text | Self::Binary)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    /// A layout whose first column is its key.
    pub(crate) fn layout(name: &str, columns: &[(&str, &str, i64)]) -> Layout {
        let field = |(index, &(name, type_name, scale)): (usize, &(&str, &str, i64))| {
            let size = Size { bytes: 40, precision: 12, scale };
            let field = Field::new(name, type_name, size, index == 0)?;
            Some(Field { id: Some(index as i64), ..field })
        };
        let fields = columns.iter().enumerate().map(field).collect::<Option<_>>().unwrap();
        Layout {
            schema: "dbo".into(),
            name: name.into(),
            fields,
            as_dbo: false,
            identity: Some("1".into()),
        }
    }

    #[test]
    fn declared_types_become_the_models() {
        for (type_name, bytes, expected) in [
            ("tinyint", 1, "smallint"),
            ("float", 8, "double"),
            ("numeric", 9, "decimal(12,3)"),
            ("money", 8, "decimal(19,4)"),
            ("nvarchar", 40, "nvarchar(20)"),
            ("varchar", -1, "text"),
            ("xml", -1, "text"),
            ("varbinary", -1, "blob"),
            ("geography", -1, "blob"),
            ("timestamp", 8, "binary(8)"),
            ("time", 4, "time"),
            ("smalldatetime", 4, "timestamp"),
            ("datetimeoffset", 9, "timestamptz"),
        ] {
            let field = Field::new("c", type_name, Size { bytes, precision: 12, scale: 3 }, false);
            assert_eq!(field.unwrap().column_type().to_string(), expected);
        }
    }

    #[test]
    fn a_stored_layout_of_format_2_is_read_with_its_ids() {
        let stored = r#"{"schema":"dbo","name":"t","fields":[{"name":"id","declared":"int","storage":"integer","key":true,"id":1},{"name":"price","declared":"money","storage":{"decimal":{"scale":4}},"key":false,"id":3}],"as_dbo":false,"identity":"581577110 2026-01-31 23:59:00.250"}"#;
        let layout: Layout = serde_json::from_str(stored).unwrap();
        assert_eq!(layout.identity.as_deref(), Some("581577110 2026-01-31 23:59:00.250"));
        assert_eq!(layout.fields.iter().map(|it| it.id).collect::<Vec<_>>(), [Some(1), Some(3)]);
        assert_eq!(serde_json::to_string(&layout).unwrap(), stored);
    }
}
