//! Divides a statement into tokens as the server did, and passes over its comments.

use super::Charset;

/// The bits of `sql_mode` that change how quotes are read.
pub(super) const ANSI_QUOTES: u64 = 1 << 2;
pub(super) const NO_BACKSLASH_ESCAPES: u64 = 1 << 20;
const MSSQL: u64 = 1 << 10;

/// What decides how a text divides into tokens.
#[derive(Clone, Copy)]
pub(crate) struct Syntax {
    pub(crate) charset: Charset,
    pub(crate) is_mariadb: bool,
    pub(crate) mode: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// A keyword, a bare name or a number.
    Word(&'a [u8]),
    /// A name, in which the closing quote is doubled. Double quotes may also hold a string.
    Quoted {
        closing: u8,
        inside: &'a [u8],
    },
    /// A string, with its escapes as they were written.
    Text(&'a [u8]),
    Symbol(u8),
    End,
    /// What follows cannot be divided with certainty.
    Broken,
}

#[derive(Clone, Copy)]
pub(super) struct Lexer<'a> {
    pub(super) syntax: Syntax,
    rest: &'a [u8],
    is_in_executed_comment: bool,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a [u8], syntax: Syntax) -> Self {
        Lexer { syntax, rest: text, is_in_executed_comment: false }
    }

    /// The text after the last token.
    pub(super) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub(super) fn next(&mut self) -> Token<'a> {
        self.skip_blanks().and_then(|()| self.token()).unwrap_or(Token::Broken)
    }

    fn token(&mut self) -> Option<Token<'a>> {
        let mode = self.syntax.mode;
        let has_escapes = mode & NO_BACKSLASH_ESCAPES == 0;
        let quoted = |closing, inside| Token::Quoted { closing, inside };
        Some(match *self.rest {
            [] if self.is_in_executed_comment => return None,
            [] => Token::End,
            [b'\'', ..] => Token::Text(self.quoted(b'\'', has_escapes)?),
            [b'"', ..] if mode & ANSI_QUOTES == 0 => {
                // A statement may have been prepared under ANSI_QUOTES, and run under another mode.
                let inside = self.quoted(b'"', has_escapes)?;
                if inside.contains(&b'\\') { Token::Text(inside) } else { quoted(b'"', inside) }
            }
            [quote @ (b'"' | b'`'), ..] => quoted(quote, self.quoted(quote, false)?),
            [b'[', ..] if self.syntax.is_mariadb && mode & MSSQL != 0 => {
                quoted(b']', self.quoted(b']', false)?)
            }
            [b';', ..] => {
                self.rest = &self.rest[1..];
                self.skip_blanks()?;
                return self.rest.is_empty().then_some(Token::End);
            }
            [first, ..] if is_in_word(first) => Token::Word(self.word()),
            [symbol, ..] => {
                self.rest = &self.rest[1..];
                Token::Symbol(symbol)
            }
        })
    }

    fn word(&mut self) -> &'a [u8] {
        let mut length = 0;
        while self.rest.get(length).is_some_and(|&byte| is_in_word(byte)) {
            length += self.syntax.charset.step(&self.rest[length..]);
        }
        let (word, rest) = self.rest.split_at(length);
        self.rest = rest;
        word
    }

    fn quoted(&mut self, closing: u8, has_escapes: bool) -> Option<&'a [u8]> {
        let (text, mut at) = (self.rest, 1);
        loop {
            at += match *text.get(at..)? {
                [] => return None,
                // The server passes over one byte after a backslash, even of a longer character.
                [b'\\', ..] if has_escapes => 2,
                [first, second, ..] if first == closing && second == closing => 2,
                [first, ..] if first == closing => break,
                _ => self.syntax.charset.step(&text[at..]),
            };
        }
        self.rest = &text[at + 1..];
        Some(&text[1..at])
    }

    /// A server runs what is in `/*! … */` unless it is too old for the version that opens it. In
    /// that case it logs a space for the `!`. So each one that the log still has was run.
    fn skip_blanks(&mut self) -> Option<()> {
        loop {
            self.rest = match self.rest {
                [b' ' | b'\t'..=b'\r', rest @ ..] => rest,
                [b'#', ..] | [b'-', b'-'] | [b'-', b'-', ..=b' ' | 0x7F, ..] => {
                    let end = self.rest.iter().position(|&byte| byte == b'\n');
                    &self.rest[end.unwrap_or(self.rest.len())..]
                }
                [b'/', b'*', b'!', rest @ ..] => self.enter_comment(rest),
                [b'/', b'*', b'M', b'!', rest @ ..] if self.syntax.is_mariadb => {
                    self.enter_comment(rest)
                }
                [b'/', b'*', rest @ ..] => after_comment(rest)?,
                [b'*', b'/', rest @ ..] if self.is_in_executed_comment => {
                    self.is_in_executed_comment = false;
                    rest
                }
                _ => return Some(()),
            };
        }
    }

    fn enter_comment(&mut self, inside: &'a [u8]) -> &'a [u8] {
        self.is_in_executed_comment = true;
        let digits = inside.iter().take(6).take_while(|byte| byte.is_ascii_digit()).count();
        if digits >= 5 { &inside[digits..] } else { inside }
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// A comment that was blanked may hold another, and a plain one may not. The log does not tell the
/// two apart, so where that matters the end is not known.
fn after_comment(text: &[u8]) -> Option<&[u8]> {
    let end = text.windows(2).position(|pair| pair == b"*/")?;
    let version = text.strip_prefix(b" ").or(text.strip_prefix(b"M ")).and_then(|it| it.get(..5));
    let may_be_blanked = version.is_some_and(|version| version.iter().all(u8::is_ascii_digit));
    let holds_another = || text[..=end].windows(2).any(|pair| pair == b"/*");
    if may_be_blanked && holds_another() { None } else { Some(&text[end + 2..]) }
}
