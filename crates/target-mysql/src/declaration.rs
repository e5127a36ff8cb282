//! The type that a new column gets.

use std::collections::HashSet;

use tjnl_apply::Origin;
use tjnl_model::{Column, ColumnType, Table};
use tjnl_mysql_connect::{Flavor, Server};

use crate::kind::{Kind, MAX_DIGITS, Size};

/// The most that an entry of an InnoDB index may have.
pub(crate) const INDEX_BYTES: u64 = 3072;
const MAX_SCALE: u8 = 30;
const MICROSECONDS: u8 = 6;

/// The source's own type if the server has that, and otherwise one that holds its usual values.
pub(crate) fn kind_for(table: &Table, column: &Column, server: Server) -> Kind {
    if let Some(own) = own_kind(table, column, server) {
        return own;
    }
    // SQLite keeps to neither a length nor a precision.
    let origin = Origin::of(table, column).0;
    let kind = match column.column_type {
        ColumnType::Decimal(..) if origin == Origin::Sqlite => nearest(ColumnType::Numeric),
        column_type => nearest(column_type),
    };
    if !column.key || kind.index_bytes().is_some() {
        return kind;
    }
    // A primary key needs a bound, so the columns that have none share what an index allows.
    let parts = table.columns().iter().filter(|column| column.key);
    let parts: Vec<_> = parts.map(|column| nearest(column.column_type).index_bytes()).collect();
    let left = INDEX_BYTES.saturating_sub(parts.iter().flatten().sum());
    let share = left / parts.iter().filter(|bytes| bytes.is_none()).count().max(1) as u64;
    let share = (share / if kind.has_bytes() { 1 } else { 4 }).max(1) as u32;
    let size = match declared_length(column.column_type).filter(|_| origin == Origin::Other) {
        Some(length) if length > share => return kind,
        length => Size::Varying(length.unwrap_or(share)),
    };
    match kind {
        Kind::Bytes(_) => Kind::Bytes(size),
        Kind::Loose { is_binary, .. } => Kind::Loose { size, is_binary },
        _ => Kind::unicode(size),
    }
}

/// The type of a column of MySQL or MariaDB, if this server has it too.
fn own_kind(table: &Table, column: &Column, server: Server) -> Option<Kind> {
    let (origin @ (Origin::MySql | Origin::MariaDb), name) = Origin::of(table, column) else {
        return None;
    };
    let is_mariadb = server.flavor == Flavor::MariaDb;
    let has_vectors = server.version >= if is_mariadb { (11, 7, 0) } else { (9, 0, 0) };
    let kind = Kind::parse(name);
    let is_there = match &kind {
        // MySQL's type would not keep MariaDB's text as it is.
        Kind::Json => origin == Origin::MySql && !is_mariadb,
        Kind::Uuid | Kind::Address(_) => is_mariadb,
        Kind::Opaque(name) => has_vectors || !name.starts_with("vector"),
        Kind::Decimal { scale, .. } => is_mariadb || *scale <= MAX_SCALE,
        Kind::Labels { labels, .. }
            if labels.iter().collect::<HashSet<_>>().len() < labels.len() =>
        {
            return Some(Kind::Loose { size: Size::LARGEST, is_binary: false });
        }
        Kind::Unknown => false,
        _ => !is_mariadb || kind.charset() != Some("gb18030"),
    };
    is_there.then_some(kind)
}

/// It sets no limit on the length of text or bytes.
fn nearest(column_type: ColumnType) -> Kind {
    use ColumnType::*;
    let integer = |bytes| Kind::Integer { bytes, is_unsigned: false };
    let loose = Kind::Loose { size: Size::LARGEST, is_binary: false };
    match column_type {
        Boolean => integer(1),
        SmallInt => integer(2),
        Integer => integer(4),
        BigInt => integer(8),
        Real => Kind::Float { is_double: false, decimals: None },
        Double => Kind::DOUBLE,
        Decimal(precision, scale) => decimal(precision.into(), scale.into()).unwrap_or(loose),
        Numeric => Kind::Decimal { whole: MAX_DIGITS - MAX_SCALE, scale: MAX_SCALE },
        Char(_) | VarChar(_) | NChar(_) | NVarChar(_) | Text | Json => Kind::unicode(Size::LARGEST),
        Binary(_) | Blob => Kind::Bytes(Size::LARGEST),
        Date => Kind::Date,
        Time => Kind::Time(MICROSECONDS),
        // TIMESTAMP has only the years 1970 to 2038.
        Timestamp | TimestampTz => Kind::DateTime(MICROSECONDS),
        Uuid => Kind::Text { size: Size::Fixed(36), charset: "ascii".to_owned() },
        _ => loose,
    }
}

/// A scale may be negative, or more than the precision.
pub(crate) fn decimal(precision: i32, scale: i32) -> Option<Kind> {
    let whole = u8::try_from((precision - scale).max(0)).ok()?;
    let scale = u8::try_from(scale.max(0)).ok().filter(|&scale| scale <= MAX_SCALE)?;
    (whole <= MAX_DIGITS - scale).then_some(Kind::Decimal { whole, scale })
}

fn declared_length(column_type: ColumnType) -> Option<u32> {
    use ColumnType::*;
    match column_type {
        Char(length) | VarChar(length) | NChar(length) | NVarChar(length) | Binary(length) => {
            Some(length)
        }
        _ => None,
    }
}
