//! Reads a statement's text as far as is needed to say what it does to rows.
//!
//! The server has accepted the text, so nothing here checks that it is valid. But a copy is only
//! right if no change goes unnoticed, so whatever is not recognized is taken to change rows.

mod alter;
mod charset;
mod create;
mod definition;
mod lexer;
mod savepoint;
mod tokens;
mod verbs;
mod writes;

pub(crate) use charset::Charset;
pub(crate) use lexer::Syntax;

use crate::Statement;
use lexer::{ANSI_QUOTES, NO_BACKSLASH_ESCAPES};
use tokens::Tokens;

/// Reads a text under the `sql_mode` that its event gives, if it gives one.
pub(crate) fn read(text: &[u8], database: &str, syntax: Syntax, mode: Option<u64>) -> Statement {
    let tokens = |mode| Tokens::new(text, database, Syntax { mode, ..syntax });
    let doubt = |only_defines| {
        if only_defines { unread_definition(text) } else { Statement::NOT_UNDERSTOOD }
    };
    if syntax.charset == Charset::Unknown && !text.is_ascii() {
        return doubt(verbs::is_redefinition(tokens(0)));
    }
    let only_defines = |mode| verbs::only_defines(tokens(mode));
    let under =
        |mode| verbs::statement(&mut tokens(mode)).unwrap_or_else(|| doubt(only_defines(mode)));
    if let Some(mode) = mode
        && !sets_own_mode(tokens(mode), text)
    {
        return under(mode);
    }
    let quoting = ANSI_QUOTES | NO_BACKSLASH_ESCAPES;
    let plain = mode.unwrap_or(0) & !quoting;
    let modes = [0, ANSI_QUOTES, NO_BACKSLASH_ESCAPES, quoting].map(|bits| plain | bits);
    let statement = under(plain);
    let is_unambiguous = modes[1..].iter().all(|&mode| under(mode) == statement);
    if is_unambiguous { statement } else { doubt(modes.into_iter().all(only_defines)) }
}

fn unread_definition(text: &[u8]) -> Statement {
    let has = |word| has_word(text, word);
    let may_rename_columns = has("ALTER") && (has("CHANGE") || has("RENAME"));
    Statement::Unclear { names: Vec::new(), may_rename_columns }
}

/// It also finds the letters inside a name, a string or a comment.
fn has_word(text: &[u8], word: &str) -> bool {
    text.windows(word.len()).any(|it| it.eq_ignore_ascii_case(word.as_bytes()))
}

/// MariaDB parses `SET STATEMENT sql_mode = … FOR` under the session's mode, and logs the new one.
fn sets_own_mode(mut tokens: Tokens<'_>, text: &[u8]) -> bool {
    tokens.eat("SET STATEMENT") && has_word(text, "sql_mode")
}
