//! From SQLite's declared types to the model's.
//!
//! A declared type only steers how SQLite stores a value, so the model's type is the one that most
//! stored values have: a `DATETIME` column holds text, and a `BOOLEAN` column integers.

use tjnl_model::ColumnType;

/// What SQLite converts a column's values to, where it can.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Affinity {
    Integer,
    Text,
    None,
    Real,
    Numeric,
}

impl Affinity {
    /// By SQLite's rules, in their order. `ANY` is taken as a STRICT table takes it.
    pub(crate) fn of(declared: &str) -> Self {
        let upper = declared.to_ascii_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| upper.contains(word));
        if has(&["INT"]) {
            Self::Integer
        } else if has(&["CHAR", "CLOB", "TEXT"]) {
            Self::Text
        } else if has(&["BLOB"]) || upper.is_empty() || upper == "ANY" {
            Self::None
        } else if has(&["REAL", "FLOA", "DOUB"]) {
            Self::Real
        } else {
            Self::Numeric
        }
    }
}

/// The type of a column that was declared so.
pub(crate) fn column_type(declared: &str) -> ColumnType {
    use ColumnType::*;
    match (Affinity::of(declared), declared.parse().ok()) {
        (Affinity::Integer, _) | (Affinity::Numeric, Some(Boolean)) => BigInt,
        (Affinity::Real, _) => Double,
        // SQLite pads nothing, so CHAR(n) is only a limit.
        (_, Some(Char(length) | VarChar(length))) if declared.contains('(') => VarChar(length),
        (_, Some(NChar(length) | NVarChar(length))) => NVarChar(length),
        (Affinity::Text, _) => Text,
        (_, Some(Date | Time | Timestamp | TimestampTz | Uuid | Json | Text)) => Text,
        (_, Some(same @ (Decimal(..) | Numeric | Binary(_) | Blob | Any))) => same,
        (Affinity::None, _) if !declared.is_empty() => Blob,
        _ => Any,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declared_types_follow_what_sqlite_stores() {
        let cases = [
            ("INTEGER", "bigint"),
            ("floating point", "bigint"),
            ("Boolean", "bigint"),
            ("NVARCHAR(40)", "nvarchar(40)"),
            ("char(3)", "varchar(3)"),
            ("CHAR", "text"),
            ("DATETIME", "text"),
            ("float", "double"),
            ("NUMERIC(10,2)", "decimal(10,2)"),
            ("longblob", "blob"),
            ("money", "any"),
            ("", "any"),
        ];
        for (declared, expected) in cases {
            assert_eq!(column_type(declared).to_string(), expected, "{declared}");
        }
    }
}
