//! One line taken apart: its operation, and the keys that the operation allows.

use tjnl_model::Table;

use crate::error::{Refusal, excerpt, refuse};
use crate::json::{Kind, Scanner, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Op {
    Insert,
    Update,
    Delete,
    Truncate,
    Begin,
    Commit,
    Rollback,
    Checkpoint,
    Table,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    Op,
    Tx,
    Table,
    Row,
    Old,
    Schema,
    Name,
    Id,
    Columns,
}

const KEYS: [(&str, Key); 9] = [
    ("op", Key::Op),
    ("tx", Key::Tx),
    ("table", Key::Table),
    ("row", Key::Row),
    ("old", Key::Old),
    ("schema", Key::Schema),
    ("name", Key::Name),
    ("id", Key::Id),
    ("columns", Key::Columns),
];

/// Each operation, the keys that it needs, and those that it may have.
const OPS: [(&str, Op, &[Key], &[Key]); 9] = [
    ("insert", Op::Insert, &[Key::Table, Key::Row], &[Key::Tx, Key::Schema]),
    ("update", Op::Update, &[Key::Table, Key::Row], &[Key::Tx, Key::Schema, Key::Old]),
    ("delete", Op::Delete, &[Key::Table, Key::Old], &[Key::Tx, Key::Schema]),
    ("truncate", Op::Truncate, &[Key::Table], &[Key::Tx, Key::Schema]),
    ("begin", Op::Begin, &[Key::Tx], &[]),
    ("commit", Op::Commit, &[Key::Tx], &[]),
    ("rollback", Op::Rollback, &[Key::Tx], &[]),
    ("checkpoint", Op::Checkpoint, &[Key::Name], &[Key::Id]),
    ("table", Op::Table, &[Key::Table, Key::Columns], &[Key::Schema]),
];

/// A column's name and its value.
pub(crate) type Member = (Token, Token);

/// Parses lines, and keeps its buffers between them.
#[derive(Default)]
pub(crate) struct Parser {
    row: Vec<Member>,
    old: Vec<Member>,
    spare: String,
}

/// A line with the keys that its operation needs, each of the right JSON type. A key whose value
/// is null counts as absent.
pub(crate) struct Line<'a> {
    pub(crate) text: &'a str,
    pub(crate) op: Op,
    pub(crate) row: &'a [Member],
    pub(crate) old: Option<&'a [Member]>,
    values: [Option<Token>; KEYS.len()],
}

impl Line<'_> {
    pub(crate) fn token(&self, key: Key) -> Option<Token> {
        self.values[key as usize]
    }

    pub(crate) fn get<'a>(&'a self, key: Key, spare: &'a mut String) -> Option<&'a str> {
        Some(self.token(key)?.text(self.text, spare))
    }
}

impl Parser {
    pub(crate) fn parse<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Line<'a>, Refusal> {
        let text = decode(bytes)?;
        self.take_apart(text).map_err(|refusal| match refusal {
            Refusal::Bad(_) | Refusal::Quoting(..) if lacks_op(text) => Refusal::Bad(no_op()),
            other => other,
        })
    }

    fn take_apart<'a>(&'a mut self, text: &'a str) -> Result<Line<'a>, Refusal> {
        let mut values = [None; KEYS.len()];
        let (mut seen, mut given) = (0, 0);
        self.row.clear();
        self.old.clear();
        let mut scanner = Scanner::new(text);
        scanner.object(|scanner, name| {
            let key = find_key(name.text(text, &mut self.spare))?;
            if seen & bit(key) != 0 {
                refuse!("the key {:?} comes twice; remove one", name_of(key));
            }
            seen |= bit(key);
            match (key, scanner.peek()?) {
                (Key::Row, b'{') => members(scanner, &mut self.row)?,
                (Key::Old, b'{') => members(scanner, &mut self.old)?,
                _ => match scanner.value()? {
                    Token { kind: Kind::Null, .. } => return Ok(()),
                    value => values[key as usize] = Some(check_type(key, value, text)?),
                },
            }
            given |= bit(key);
            Ok(())
        })?;
        if !scanner.rest().is_empty() {
            let rest = excerpt(scanner.rest());
            let cause = |what| {
                format!("{what} follows the object; end each object with a newline (LF or CRLF)")
            };
            return Err(Refusal::Quoting(
                cause(format!("`{rest}`")),
                cause("something".to_owned()),
            ));
        }
        let Some(op) = values[Key::Op as usize] else {
            return Err(Refusal::Bad(no_op()));
        };
        let op = find_op(op.text(text, &mut self.spare), given)?;
        let old = (given & bit(Key::Old) != 0).then_some(self.old.as_slice());
        Ok(Line { text, op, row: &self.row, old, values })
    }
}

fn decode(bytes: &[u8]) -> Result<&str, Refusal> {
    match (bytes, tjnl_text::decode(bytes)) {
        ([b'{', ..], Ok(text)) => Ok(text),
        ([b'{', ..], Err(error)) if error.is_cut => Err(Refusal::Cut),
        ([0x1f, 0x8b, ..], _) => refuse!("the input is compressed with gzip; decompress it"),
        ([b'[', ..], _) => {
            refuse!("this is a JSON array; put each object on a line, as `jq -c '.[]'` does")
        }
        (_, Err(error)) => refuse!("{error}"),
        (_, Ok(text)) => {
            let what = "is not a JSON object; each line must be one, from { to }";
            Err(Refusal::Quoting(format!("`{}` {what}", excerpt(text)), format!("this {what}")))
        }
    }
}

/// Whether this is a sound object with no `op`, as a row that was exported as it is.
#[cold]
fn lacks_op(text: &str) -> bool {
    let (mut found, mut spare) = (false, String::new());
    let scanned = Scanner::new(text).object(|scanner, name| {
        found |= name.text(text, &mut spare).eq_ignore_ascii_case("op");
        scanner.value().map(drop)
    });
    scanned.is_ok() && !found
}

fn no_op() -> String {
    format!(
        r#"the line has no "op"; add one of {}, or wrap a bare row as {{"op":"insert","table":"NAME","row":…}}"#,
        op_names()
    )
}

fn members(scanner: &mut Scanner<'_>, out: &mut Vec<Member>) -> Result<(), Refusal> {
    scanner.object(|scanner, name| {
        if out.len() == Table::MAX_COLUMNS {
            refuse!("a row has over {} columns; split the table", Table::MAX_COLUMNS);
        }
        out.push((name, scanner.value()?));
        Ok(())
    })
}

fn check_type(key: Key, value: Token, line: &str) -> Result<Token, Refusal> {
    let (fits, wanted) = match key {
        Key::Op | Key::Table | Key::Schema | Key::Name => (value.is_string(), "a string"),
        Key::Tx | Key::Id => {
            (value.is_string() || value.kind == Kind::Number, "a string or a number")
        }
        Key::Columns => (value.kind == Kind::Array, "an array"),
        Key::Row | Key::Old => (false, "an object of column names and values"),
    };
    if !fits {
        let cause = |what: &str| format!("{:?} is {what}; make it {wanted}", name_of(key));
        return Err(Refusal::Quoting(cause(&excerpt(value.raw(line))), cause("of the wrong kind")));
    }
    Ok(value)
}

/// An unknown key is refused because ignoring a misspelt `tx` would break up a transaction.
fn find_key(name: &str) -> Result<Key, Refusal> {
    match KEYS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)) {
        Some(&(_, key)) => Ok(key),
        None => {
            let known = KEYS.map(|(name, _)| name).join(", ");
            refuse!("the key \"{}\" is unknown; remove it, or use one of {known}", excerpt(name))
        }
    }
}

fn find_op(name: &str, given: u16) -> Result<Op, Refusal> {
    let Some(&(name, op, needs, may)) = OPS.iter().find(|op| op.0.eq_ignore_ascii_case(name))
    else {
        refuse!("the op \"{}\" is unknown; use one of {}", excerpt(name), op_names());
    };
    if let Some(&key) = needs.iter().find(|&&key| given & bit(key) == 0) {
        refuse!("{name} needs {:?}; add it", name_of(key));
    }
    let extra = needs.iter().chain(may).fold(given & !bit(Key::Op), |set, &key| set & !bit(key));
    if extra != 0 {
        refuse!("{name} takes no {:?}; remove it", KEYS[extra.trailing_zeros() as usize].0);
    }
    Ok(op)
}

fn bit(key: Key) -> u16 {
    1 << key as u16
}

fn name_of(key: Key) -> &'static str {
    KEYS[key as usize].0
}

fn op_names() -> String {
    OPS.map(|(name, ..)| name).join(", ")
}
