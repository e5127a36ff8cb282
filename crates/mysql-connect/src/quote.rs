//! Names and text in SQL.

/// Quotes a name for SQL.
///
/// ```
/// assert_eq!(tjnl_mysql_connect::quote_name("a`b"), "`a``b`");
/// ```
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// Quotes text for the session of a [`Connection`](crate::Connection), where a backslash escapes.
/// A quote is doubled, so the text cannot end its literal under any other `sql_mode` either.
///
/// ```
/// assert_eq!(tjnl_mysql_connect::quote_text(r"it's a\b"), r"'it''s a\\b'");
/// ```
pub fn quote_text(text: &str) -> String {
    format!("'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\0"))
}
