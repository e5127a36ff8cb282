//! A place in a statement, and the small phrases that many statements share.
//!
//! Tokens are made as they are asked for, so a long statement takes no memory, and the body of a
//! routine is never looked at.

use super::lexer::{Lexer, Syntax, Token};
use crate::Name;

/// A copy is a place to come back to.
#[derive(Clone, Copy)]
pub(super) struct Tokens<'a> {
    current: Token<'a>,
    lexer: Lexer<'a>,
    database: &'a str,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(text: &'a [u8], database: &'a str, syntax: Syntax) -> Self {
        let mut lexer = Lexer::new(text, syntax);
        Tokens { current: lexer.next(), lexer, database }
    }

    /// The text after the next token.
    pub(super) fn text_after(&self) -> &'a [u8] {
        self.lexer.rest()
    }

    /// Takes the next token. There is none at the end, or where the text is broken.
    pub(super) fn next(&mut self) -> Option<Token<'a>> {
        match self.current {
            Token::End | Token::Broken => None,
            _ => Some(std::mem::replace(&mut self.current, self.lexer.next())),
        }
    }

    pub(super) fn is_at_end(&self) -> bool {
        self.current == Token::End
    }

    pub(super) fn expect_end(&self) -> Option<()> {
        self.is_at_end().then_some(())
    }

    /// Takes these keywords, which spaces divide, if all of them come next.
    pub(super) fn eat(&mut self, phrase: &str) -> bool {
        let mut ahead = *self;
        for keyword in phrase.split(' ') {
            match ahead.current {
                Token::Word(word) if word.eq_ignore_ascii_case(keyword.as_bytes()) => ahead.next(),
                _ => return false,
            };
        }
        *self = ahead;
        true
    }

    /// Takes the first of these phrases that comes next.
    pub(super) fn eat_any(&mut self, phrases: &[&str]) -> bool {
        phrases.iter().any(|phrase| self.eat(phrase))
    }

    pub(super) fn expect(&mut self, phrase: &str) -> Option<()> {
        self.eat(phrase).then_some(())
    }

    pub(super) fn is_at_any(&self, phrases: &[&str]) -> bool {
        { *self }.eat_any(phrases)
    }

    pub(super) fn is_at_symbol(&self, symbol: u8) -> bool {
        self.current == Token::Symbol(symbol)
    }

    pub(super) fn eat_symbol(&mut self, symbol: u8) -> bool {
        self.is_at_symbol(symbol) && self.next().is_some()
    }

    /// Passes over one token, or over a parenthesis and all that it holds.
    pub(super) fn skip(&mut self) -> Option<()> {
        let mut depth = 0_usize;
        loop {
            match self.next()? {
                Token::Symbol(b'(') => depth += 1,
                Token::Symbol(b')') => depth = depth.checked_sub(1)?,
                _ => {}
            }
            if depth == 0 {
                return Some(());
            }
        }
    }

    /// Whether an item of a list ends here. No comma comes before a table's partitioning.
    pub(super) fn is_at_item_end(&self) -> bool {
        matches!(self.current, Token::End | Token::Symbol(b',' | b')'))
            || self.is_at_any(&["PARTITION BY", "REMOVE PARTITIONING"])
    }

    pub(super) fn skip_item(&mut self) -> Option<()> {
        while !self.is_at_item_end() {
            self.skip()?;
        }
        Some(())
    }

    /// Passes over MariaDB's limit on the wait for a lock, which may have a fraction.
    pub(super) fn skip_wait(&mut self) {
        if self.eat("WAIT") {
            self.eat_symbol(b'+');
            self.next();
            if self.eat_symbol(b'.') {
                self.next();
            }
        } else {
            self.eat("NOWAIT");
        }
    }

    /// Takes an option's value, and says whether it is this word, however it is quoted.
    pub(super) fn value_is(&mut self, expected: &str) -> Option<bool> {
        self.eat_symbol(b'=');
        match self.next()? {
            Token::Word(value) | Token::Text(value) | Token::Quoted { inside: value, .. } => {
                Some(value.eq_ignore_ascii_case(expected.as_bytes()))
            }
            _ => None,
        }
    }

    pub(super) fn identifier(&mut self) -> Option<String> {
        let charset = self.lexer.syntax.charset;
        match self.next()? {
            Token::Word(word) => charset.decode(word),
            Token::Quoted { closing, inside } => {
                let quote = char::from(closing).to_string();
                let name = charset.decode(inside)?;
                // The servers undo doubled quotes byte by byte, and so garble a name if the second
                // byte of a character looks like one. MySQL does so only if there is one to undo.
                let quotes = name.matches(&quote).count();
                let has_lookalike = inside.iter().filter(|&&byte| byte == closing).count() > quotes;
                let is_followed = inside.iter().rev().skip(1).any(|&byte| byte == closing);
                let is_undone = quotes > 0 || self.lexer.syntax.is_mariadb;
                let is_garbled = has_lookalike && is_followed && is_undone;
                (!is_garbled).then(|| name.replace(&quote.repeat(2), &quote))
            }
            _ => None,
        }
    }

    /// A column, which MariaDB lets a statement qualify with its table and database.
    pub(super) fn column(&mut self) -> Option<String> {
        let mut name = self.identifier()?;
        while self.eat_symbol(b'.') {
            name = self.identifier()?;
        }
        Some(name)
    }

    /// A table, which is in the session's database unless the text says otherwise.
    pub(super) fn table(&mut self) -> Option<Name> {
        self.table_in(self.database)
    }

    pub(super) fn table_in(&mut self, database: &str) -> Option<Name> {
        // MariaDB still takes a dot with no database before it.
        self.eat_symbol(b'.');
        let first = self.identifier()?;
        if self.eat_symbol(b'.') {
            return Some(Name { database: first, table: self.identifier()? });
        }
        (!database.is_empty()).then(|| Name { database: database.to_owned(), table: first })
    }

    /// One or more items with commas between them.
    pub(super) fn list<T>(&mut self, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat_symbol(b',') {
            items.push(item(self)?);
        }
        Some(items)
    }
}
