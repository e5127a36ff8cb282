//! A JSON scanner that checks the syntax and hands out spans, so that numbers keep their digits
//! and nothing is allocated.
//!
//! serde_json is not used because it is too slow. With a one-pass visitor that borrows each name and
//! each `RawValue`, the lines of the `feed` benchmark take 1.4 times as long to read from a stream, and
//! 1.3 times as long from a file.

use crate::error::{Refusal, excerpt, refuse};

const MAX_DEPTH: usize = 256;
const NOT_FINITE: &str = "a value (NaN and Infinity go in quotes)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Bool,
    Number,
    /// A string without a backslash.
    Plain,
    Escaped,
    Array,
    Object,
}

/// A well-formed value within a line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Token {
    pub(crate) kind: Kind,
    start: u32,
    end: u32,
}

impl Token {
    /// The value as it was written.
    pub(crate) fn raw(self, line: &str) -> &str {
        &line[self.start as usize..self.end as usize]
    }

    pub(crate) fn is_string(self) -> bool {
        matches!(self.kind, Kind::Plain | Kind::Escaped)
    }

    /// A string's content, unescaped into `spare` if need be; any other value as it was written.
    pub(crate) fn text<'a>(self, line: &'a str, spare: &'a mut String) -> &'a str {
        let inside = || &line[self.start as usize + 1..self.end as usize - 1];
        match self.kind {
            Kind::Plain => inside(),
            Kind::Escaped => {
                unescape(inside(), spare);
                spare
            }
            _ => self.raw(line),
        }
    }
}

pub(crate) struct Scanner<'a> {
    line: &'a str,
    at: usize,
    depth: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(line: &'a str) -> Self {
        Self { line, at: 0, depth: 0 }
    }

    /// Scans a value of `line` again, to look inside it.
    pub(crate) fn at(line: &'a str, token: Token) -> Self {
        Self { line, at: token.start as usize, depth: 0 }
    }

    /// What has not been scanned.
    pub(crate) fn rest(&self) -> &'a str {
        &self.line[self.at..]
    }

    /// The next byte that is not white space.
    #[inline]
    pub(crate) fn peek(&mut self) -> Result<u8, Refusal> {
        loop {
            match self.byte()? {
                b' ' | b'\t' | b'\r' => self.at += 1,
                byte => return Ok(byte),
            }
        }
    }

    #[inline]
    pub(crate) fn value(&mut self) -> Result<Token, Refusal> {
        let first = self.peek()?;
        let start = self.at as u32;
        let kind = match first {
            b'"' => self.string()?,
            b'-' | b'0'..=b'9' => self.number()?,
            b't' => self.word("true", Kind::Bool)?,
            b'f' => self.word("false", Kind::Bool)?,
            b'n' => self.word("null", Kind::Null)?,
            _ => self.nested(first)?,
        };
        Ok(Token { kind, start, end: self.at as u32 })
    }

    /// Scans an object. `member` gets each name, and must scan its value.
    pub(crate) fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, Token) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.sequence(*b"{}", |scanner| {
            if scanner.peek()? != b'"' {
                return Err(scanner.expected("a name in double quotes"));
            }
            let start = scanner.at as u32;
            let name = Token { kind: scanner.string()?, start, end: scanner.at as u32 };
            if scanner.peek()? != b':' {
                return Err(scanner.expected("a colon"));
            }
            scanner.at += 1;
            member(scanner, name)
        })
    }

    /// Scans an array. `element` must scan one value.
    pub(crate) fn array(
        &mut self,
        element: impl FnMut(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        self.sequence(*b"[]", element)
    }

    #[inline(never)]
    fn nested(&mut self, first: u8) -> Result<Kind, Refusal> {
        if self.depth == MAX_DEPTH {
            refuse!("a value nests over {MAX_DEPTH} levels deep; send it as a string");
        }
        self.depth += 1;
        let kind = match first {
            b'{' => self.object(|scanner, _| scanner.value().map(drop)).map(|()| Kind::Object),
            b'[' => self.array(|scanner| scanner.value().map(drop)).map(|()| Kind::Array),
            b'N' | b'I' => Err(self.expected(NOT_FINITE)),
            _ => Err(self.expected("a value")),
        };
        self.depth -= 1;
        kind
    }

    fn sequence(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if self.peek()? != open {
            return Err(self.expected(&format!("{:?}", char::from(open))));
        }
        self.at += 1;
        if self.peek()? != close {
            item(self)?;
            while self.peek()? == b',' {
                self.at += 1;
                item(self)?;
            }
            if self.peek()? != close {
                return Err(self.expected(&format!("',' or {:?}", char::from(close))));
            }
        }
        self.at += 1;
        Ok(())
    }

    #[inline]
    fn string(&mut self) -> Result<Kind, Refusal> {
        let mut kind = Kind::Plain;
        self.at += 1;
        loop {
            self.at += plain_length(&self.line.as_bytes()[self.at..]);
            match self.byte()? {
                b'"' => {
                    self.at += 1;
                    return Ok(kind);
                }
                b'\\' => {
                    let Some((_, length)) = escape(&self.line.as_bytes()[self.at..])? else {
                        return Err(self.expected(
                            r#"an escape such as \\, \", \n or \u00e9, with surrogates in pairs"#,
                        ));
                    };
                    self.at += length;
                    kind = Kind::Escaped;
                }
                _ => return Err(self.expected(r"a control character to be escaped, as in \t")),
            }
        }
    }

    fn number(&mut self) -> Result<Kind, Refusal> {
        if self.skip(b"-") && self.rest().starts_with('I') {
            return Err(self.expected(NOT_FINITE));
        }
        if !self.skip(b"0") {
            self.digits()?;
        }
        if self.skip(b".") {
            self.digits()?;
        }
        if self.skip(b"eE") {
            self.skip(b"+-");
            self.digits()?;
        }
        Ok(Kind::Number)
    }

    fn digits(&mut self) -> Result<(), Refusal> {
        if !self.byte()?.is_ascii_digit() {
            return Err(self.expected("a digit"));
        }
        self.at += self.rest().bytes().take_while(u8::is_ascii_digit).count();
        Ok(())
    }

    fn word(&mut self, word: &str, kind: Kind) -> Result<Kind, Refusal> {
        if self.rest().starts_with(word) {
            self.at += word.len();
            Ok(kind)
        } else if word.starts_with(self.rest()) {
            Err(Refusal::Cut)
        } else {
            Err(self.expected("a value"))
        }
    }

    #[inline]
    fn skip(&mut self, any_of: &[u8]) -> bool {
        let found = self.byte().is_ok_and(|byte| any_of.contains(&byte));
        self.at += usize::from(found);
        found
    }

    #[inline]
    fn byte(&self) -> Result<u8, Refusal> {
        match self.line.as_bytes().get(self.at) {
            Some(&byte) => Ok(byte),
            None => Err(Refusal::Cut),
        }
    }

    #[cold]
    fn expected(&self, what: &str) -> Refusal {
        let found = excerpt(self.rest());
        Refusal::Bad(format!("this is not JSON: expected {what} at `{found}`"))
            .or_unquoted(format!("this is not JSON: expected {what} at byte {}", self.at + 1))
    }
}

/// How many bytes come before a quote, a backslash or a control character.
#[inline]
fn plain_length(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    // A borrow can set a false high bit only above a true one, so the lowest is exact.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let special = (equal(word, b'"') | equal(word, b'\\') | below(word, b' ')) & (ONES << 7);
        if special != 0 {
            return index * 8 + special.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|&&b| b != b'"' && b != b'\\' && b >= b' ').count()
}

/// The character that the escape at the start of `bytes` stands for, and the escape's length.
fn escape(bytes: &[u8]) -> Result<Option<(char, usize)>, Refusal> {
    let span = |range| bytes.get(range).ok_or(Refusal::Cut);
    let unit = |digits: &[u8]| {
        digits.iter().try_fold(0, |n, &digit| Some(n << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let simple = match span(1..2)?[0] {
        byte @ (b'"' | b'\\' | b'/') => char::from(byte),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => {
            let Some(high) = unit(span(2..6)?) else { return Ok(None) };
            if let Some(character) = char::from_u32(high.into()) {
                return Ok(Some((character, 6)));
            }
            if span(6..7)? != b"\\" || span(7..8)? != b"u" {
                return Ok(None);
            }
            let pair = unit(span(8..12)?).and_then(|low| char::decode_utf16([high, low]).next());
            return Ok(pair.and_then(Result::ok).map(|character| (character, 12)));
        }
        _ => return Ok(None),
    };
    Ok(Some((simple, 2)))
}

fn unescape(mut text: &str, out: &mut String) {
    out.clear();
    while let Some(at) = text.find('\\') {
        let found = escape(&text.as_bytes()[at..]).ok().flatten();
        let (character, length) = found.expect("the scanner has checked each escape");
        out.push_str(&text[..at]);
        out.push(character);
        text = &text[at + length..];
    }
    out.push_str(text);
}
