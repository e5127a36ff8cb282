//! Finds the table that an `INSERT`, `UPDATE` or `DELETE` writes to, where that is certain.

use super::lexer::Token;
use super::tokens::Tokens;
use crate::{Name, Statement};

/// Keywords and built-in functions that commonly come before a parenthesis. Any other name there
/// may be a stored function, which can write to any table.
const BUILT_IN: &str = "ALL AND ANY AS BETWEEN BY CASE DISTINCT ELSE EXISTS FROM HAVING IN INDEX \
    JOIN KEY LIKE NOT ON OR PARTITION ROW SELECT THEN UNION USING VALUES WHEN WHERE \
    BINARY CHAR DECIMAL \
    ABS AVG BIT_XOR CAST COALESCE CONCAT CONCAT_WS CONV CONVERT COUNT CRC32 CURDATE \
    CURRENT_TIMESTAMP DATE DATE_ADD DATE_SUB FROM_UNIXTIME GREATEST HEX IF IFNULL ISNULL \
    LAST_INSERT_ID LEAST LEFT LENGTH LOWER LPAD MAX MD5 MIN NAME_CONST NOW NULLIF REPEAT REPLACE \
    RIGHT ROUND SHA1 SUBSTRING SUM TRIM UNHEX UNIX_TIMESTAMP UPPER UTC_TIMESTAMP UUID";

const MODIFIERS: &[&str] = &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE"];

pub(super) fn insert(tokens: &mut Tokens<'_>) -> Option<Statement> {
    while tokens.eat_any(MODIFIERS) {}
    tokens.eat("INTO");
    let name = tokens.table()?;
    only(name, tokens)
}

/// A statement that joins tables may write to any of them, so it is not understood.
pub(super) fn update(tokens: &mut Tokens<'_>) -> Option<Statement> {
    while tokens.eat_any(MODIFIERS) {}
    let name = tokens.table()?;
    if !tokens.eat("SET") {
        tokens.eat("AS");
        tokens.identifier()?;
        tokens.expect("SET")?;
    }
    only(name, tokens)
}

pub(super) fn delete(tokens: &mut Tokens<'_>) -> Option<Statement> {
    while tokens.eat_any(MODIFIERS) || tokens.eat("QUICK") {}
    tokens.expect("FROM")?;
    let name = tokens.table()?;
    (tokens.is_at_end() || tokens.is_at_any(&["WHERE", "ORDER BY", "LIMIT"])).then_some(())?;
    only(name, tokens)
}

/// A write to this table alone, if the rest of the statement cannot write to another.
pub(super) fn only(name: Name, tokens: &mut Tokens<'_>) -> Option<Statement> {
    expect_no_stored_function(tokens).map(|()| Statement::Writes { names: vec![name] })
}

pub(super) fn expect_no_stored_function(tokens: &mut Tokens<'_>) -> Option<()> {
    let mut is_qualified = false;
    while let Some(token) = tokens.next() {
        if tokens.is_at_symbol(b'(') {
            match token {
                Token::Symbol(_) => {}
                Token::Word(word) if !is_qualified && is_built_in(word) => {}
                _ => return None,
            }
        }
        is_qualified = token == Token::Symbol(b'.');
    }
    tokens.expect_end()
}

fn is_built_in(word: &[u8]) -> bool {
    BUILT_IN.split(' ').any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}
