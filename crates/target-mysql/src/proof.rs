//! Values that the server rewrites as it stores them, so that only it can tell whether they stay.

use tjnl_mysql_connect::{Error, quote_text};

use crate::client::{Client, is_about_rows};
use crate::kind::Kind;

/// A query may have no more columns than a table.
const VALUES_PER_QUERY: usize = 500;
/// MySQL's own limit.
const MAX_DEPTH: usize = 100;

pub(crate) fn is_needed(kind: &Kind) -> bool {
    matches!(kind, Kind::Json | Kind::Address(_))
}

/// Says of each expression whether the server prints its value as the text beside it.
pub(crate) fn prove(client: &mut Client, claims: &[(&str, &str)]) -> Result<Vec<bool>, Error> {
    let bytes: usize = claims.iter().map(|(sql, _)| sql.len()).sum();
    let is_short = claims.len() <= VALUES_PER_QUERY && bytes <= client.statement_bytes();
    if is_short && !claims.is_empty() || claims.len() == 1 {
        // Without a name of its own, each column would be named by its whole expression.
        let columns: Vec<_> =
            claims.iter().map(|(sql, _)| format!("CAST({sql} AS CHAR) v")).collect();
        match client.connection.one(&format!("SELECT {}", columns.join(","))) {
            Ok(row) => {
                let is_kept = |(at, (_, text)): (usize, &(&str, &str))| {
                    row.bytes(at) == Some(text.as_bytes())
                };
                return Ok(claims.iter().enumerate().map(is_kept).collect());
            }
            Err(error) if !is_about_rows(&error) => return Err(error),
            Err(_) => {}
        }
    }
    if claims.len() <= 1 {
        return Ok(vec![false; claims.len()]);
    }
    let (first, second) = claims.split_at(claims.len() / 2);
    Ok([prove(client, first)?, prove(client, second)?].concat())
}

/// An expression that builds a JSON document from SQL's own numbers. MySQL's parser of JSON would make a
/// float of the decimal 1.50, and can miss a float's last digit.
pub(crate) fn built_json(text: &str) -> Option<String> {
    serde_json::from_str::<serde::de::IgnoredAny>(text).ok()?;
    let (mut sql, mut rest, mut depth) = (String::new(), text.trim_start(), 0);
    while let Some(first) = rest.chars().next() {
        let mut length = 1;
        match first {
            '{' | '[' if depth == MAX_DEPTH => return None,
            '{' | '[' => {
                sql += if first == '{' { "JSON_OBJECT(" } else { "JSON_ARRAY(" };
                depth += 1;
            }
            '}' | ']' => {
                sql.push(')');
                depth -= 1;
            }
            ':' | ',' => sql.push(','),
            '"' => {
                let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
                sql += &quote_text(&strings.next()?.ok()?);
                length = strings.byte_offset();
            }
            _ => {
                length = rest.find([',', ']', '}']).unwrap_or(rest.len());
                sql += &scalar(rest[..length].trim_end());
            }
        }
        rest = rest[length..].trim_start();
    }
    Some(format!("JSON_EXTRACT(JSON_ARRAY({sql}), '$[0]')"))
}

/// A number with a point is a decimal in SQL, and prints with the same digits if that has room for them.
fn scalar(word: &str) -> String {
    let is_too_fine = word.split_once('.').is_some_and(|(_, fraction)| fraction.len() > 30);
    match word {
        "true" | "false" | "null" => format!("CAST('{word}' AS JSON)"),
        _ if word == "-0.0" || is_too_fine && !word.contains(['e', 'E']) => format!("{word}e0"),
        _ => word.to_owned(),
    }
}
