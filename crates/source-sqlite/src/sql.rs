//! Just enough of SQLite's lexical rules to quote names, take an index apart and split a script.

use std::ops::Range;

/// `name` as an identifier.
pub(crate) fn ident(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A user's table, to read all of it. An index may need a collation that only the application has.
pub(crate) fn rows_of(table: &str) -> String {
    format!("main.{} NOT INDEXED", ident(table))
}

/// `text` as a string literal.
pub(crate) fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Joins what `each` makes of the items.
pub(crate) fn join<T>(
    items: impl IntoIterator<Item = T>,
    separator: &str,
    each: impl FnMut(T) -> String,
) -> String {
    items.into_iter().map(each).collect::<Vec<_>>().join(separator)
}

/// Joins conditions as a balanced tree, since SQLite limits the depth of an expression.
pub(crate) fn combine(conditions: impl IntoIterator<Item = String>, operator: &str) -> String {
    let mut left: Vec<_> = conditions.into_iter().collect();
    if left.len() <= 1 {
        return left.pop().unwrap_or_else(|| "0".to_owned());
    }
    let right = left.split_off(left.len() / 2);
    format!("({} {operator} {})", combine(left, operator), combine(right, operator))
}

/// A word, a number, a quoted string or name, or one character of punctuation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub(crate) text: &'a str,
    pub(crate) start: usize,
}

impl Token<'_> {
    /// Whether it is this keyword or punctuation.
    pub(crate) fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word)
    }

    pub(crate) fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub(crate) fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// Whether it can name something.
    pub(crate) fn is_name(&self) -> bool {
        let first = self.text.as_bytes()[0];
        is_word(first) && !first.is_ascii_digit() || b"\"'`[".contains(&first)
    }

    /// Its text without quotes.
    pub(crate) fn unquoted(&self) -> String {
        let inside = self.text.get(1..self.text.len() - 1).unwrap_or_default();
        match self.text.get(..1) {
            Some(quote @ ("\"" | "'" | "`")) => inside.replace(&quote.repeat(2), quote),
            Some("[") => inside.to_owned(),
            _ => self.text.to_owned(),
        }
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// The tokens of `sql`, without spaces and comments.
pub(crate) fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            let (start, rest) = (at, &sql[at..]);
            let through = |from: usize, end: &str| {
                rest[from..].find(end).map_or(rest.len(), |found| from + found + end.len())
            };
            let (length, counts) = match rest.as_bytes() {
                [] => return None,
                [b'-', b'-', ..] => (through(2, "\n"), false),
                [b'/', b'*', ..] => (through(2, "*/"), false),
                // SQLite takes a byte order mark for a space, wherever a token could start.
                [0xEF, 0xBB, 0xBF, ..] => (3, false),
                [b'[', ..] => (through(1, "]"), true),
                [b'"' | b'\'' | b'`', ..] => {
                    let mut length = through(1, &rest[..1]);
                    while rest[length..].starts_with(&rest[..1]) {
                        length = through(length + 1, &rest[..1]);
                    }
                    (length, true)
                }
                [first, ..] if is_word(*first) => {
                    (rest.bytes().take_while(|&byte| is_word(byte)).count(), true)
                }
                [first, ..] => (1, !first.is_ascii_whitespace()),
            };
            at += length;
            if counts {
                return Some(Token { text: &rest[..length], start });
            }
        }
    })
}

/// The script with a line feed for each lone carriage return outside quotes. SQLite ends a comment
/// only at a line feed.
pub(crate) fn with_line_feeds(script: &str) -> String {
    let lines = script.split("\r\n").map(|line| line.replace('\r', "\n"));
    let fed = lines.collect::<Vec<_>>().join("\r\n");
    let (mut mended, mut end) = (String::with_capacity(script.len()), 0);
    for token in tokens(&fed) {
        mended.push_str(&fed[end..token.start]);
        end = token.end();
        mended.push_str(&script[token.start..end]);
    }
    mended
}

/// Where each statement of a script lies, without its semicolon.
pub(crate) fn statements(script: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut tokens = tokens(script);
    while let Some(first) = tokens.find(|token| !token.is(";")) {
        let mut opening = first.is("CREATE");
        let mut in_trigger = false;
        let mut last = first;
        for token in tokens.by_ref() {
            if token.is(";") && !in_trigger {
                break;
            }
            // The body of a trigger holds semicolons, and ends at the END that follows one.
            in_trigger &= !(last.is(";") && token.is("END"));
            in_trigger |= opening && token.is("TRIGGER");
            opening &= token.is_any(&["TEMP", "TEMPORARY"]);
            last = token;
        }
        found.push(first.start..last.end());
    }
    found
}

/// The items of the first list in parentheses, without a sort order, and what comes after the
/// word that follows it: for an index, its terms and its condition.
pub(crate) fn list(sql: &str) -> (Vec<String>, Option<String>) {
    let all: Vec<_> = tokens(sql).skip_while(|token| !token.is("(")).collect();
    let (mut terms, mut depth, mut start) = (Vec::new(), 0, 1);
    for (at, token) in all.iter().enumerate() {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        if depth == 0 || depth == 1 && token.is(",") {
            let term = match &all[start..at] {
                [term @ .., order] if order.is_any(&["ASC", "DESC"]) => term,
                term => term,
            };
            terms.push(unqualified(term));
            start = at + 1;
        }
        if depth == 0 {
            break;
        }
    }
    (terms, all.get(start + 1..).map(unqualified))
}

/// An expression without comments, and without the table's name before its columns.
fn unqualified(expression: &[Token<'_>]) -> String {
    let mut text = String::new();
    let mut last_end = None;
    let mut rest = expression;
    while let [token, after @ ..] = rest {
        if token.is_name() && after.first().is_some_and(|next| next.is(".")) {
            rest = &after[1..];
            continue;
        }
        if last_end.is_some_and(|end| end != token.start) {
            text.push(' ');
        }
        text.push_str(token.text);
        (last_end, rest) = (Some(token.end()), after);
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_splits_outside_quotes_comments_and_trigger_bodies() {
        let trigger = "create temp trigger t after insert on a begin select case 1 when 1 then 2 \
                       end; select ';'; end";
        let script = format!("\u{feff}; a 'x;''y' -- ;\r\n; /* ; */ {trigger}; [b;] \"é;\"");
        let found: Vec<_> = statements(&script).into_iter().map(|at| &script[at]).collect();
        assert_eq!(found, ["a 'x;''y'", trigger, "[b;] \"é;\""]);
    }

    #[test]
    fn unclosed_quotes_and_comments_run_to_the_end() {
        for text in ["'", "'é", "\"a\"\"", "[é", "`"] {
            assert_eq!(tokens(text).map(|token| token.text).collect::<Vec<_>>(), [text]);
            tokens(text).for_each(|token| assert!(token.unquoted().len() < text.len()));
        }
        assert_eq!(tokens("/* é").count(), 0);
    }

    #[test]
    fn an_index_comes_apart() {
        let (terms, condition) = list(
            "CREATE UNIQUE INDEX \"(\" ON t(substr(a, 1,2) DESC, b/*,*/COLLATE nocase) \
             WHERE main.t.c>=1.5 -- why",
        );
        assert_eq!(terms, ["substr(a, 1,2)", "b COLLATE nocase"]);
        assert_eq!(condition.as_deref(), Some("c>=1.5"));
        assert_eq!(list("CREATE INDEX i ON t(a)"), (vec!["a".to_owned()], None));
    }
}
