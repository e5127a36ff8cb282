//! From SQLite's declared types to the model's.
//!
//! A declared type only steers how SQLite stores a value, so the model's type is the one that most
//! stored values have: a `DATETIME` column holds text, and a `BOOLEAN` column integers.

use tjnl_model::ColumnType;

/// The type of a column that was declared so. The order of the tests is that of SQLite's affinities.
pub(crate) fn column_type(declared: &str) -> ColumnType {
    use ColumnType::*;
    let upper = declared.to_ascii_uppercase();
    let has = |words: &[&str]| words.iter().any(|word| upper.contains(word));
    let parsed = declared.parse().ok();
    if has(&["INT"]) {
        BigInt
    } else if has(&["CHAR", "CLOB", "TEXT"]) {
        // SQLite pads nothing, so CHAR(n) is only a limit.
        match parsed.filter(|_| has(&["("])) {
            Some(Char(length) | VarChar(length)) => VarChar(length),
            Some(NChar(length) | NVarChar(length)) => NVarChar(length),
            _ => Text,
        }
    } else if has(&["BLOB"]) {
        Blob
    } else if has(&["REAL", "FLOA", "DOUB"]) {
        Double
    } else {
        match parsed {
            Some(exact @ (Decimal(..) | Numeric | Binary(_) | Blob)) => exact,
            Some(Boolean) => BigInt,
            Some(Date | Time | Timestamp | TimestampTz | Uuid | Json | Text) => Text,
            _ => Any,
        }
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
