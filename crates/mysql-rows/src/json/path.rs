//! The path of a difference, such as `$.a."b c"[2][last-1]`.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{is_not, tag, take};
use nom::character::complete::usize as number;
use nom::combinator::{all_consuming, map_opt, opt, value};
use nom::multi::{fold_many0, many0};
use nom::sequence::{delimited, preceded};

type Parsed<'a, T> = nom::IResult<&'a str, T, ()>;

pub(super) enum Leg {
    Member(String),
    FromFirst(usize),
    FromLast(usize),
}

pub(super) fn parse(path: &[u8]) -> Option<Vec<Leg>> {
    let member = alt((quoted, is_not(".[").map(str::to_owned))).map(Leg::Member);
    let from_last = preceded(tag("last"), opt(preceded(tag("-"), number)));
    let cell = alt((number.map(Leg::FromFirst), from_last.map(|n| Leg::FromLast(n.unwrap_or(0)))));
    let leg = alt((preceded(tag("."), member), delimited(tag("["), cell, tag("]"))));
    let mut whole = all_consuming(preceded(tag("$"), many0(leg)));
    whole.parse(str::from_utf8(path).ok()?).ok().map(|(_, legs)| legs)
}

fn quoted(input: &str) -> Parsed<'_, String> {
    let plain = is_not("\"\\").map(str::to_owned);
    let piece = alt((plain, preceded(tag("\\"), escaped).map(String::from)));
    let text = fold_many0(piece, String::new, |text, piece| text + &piece);
    delimited(tag("\""), text, tag("\"")).parse(input)
}

/// The server escapes only quotes, backslashes and control characters, so no surrogate is met.
fn escaped(input: &str) -> Parsed<'_, char> {
    let code = |digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?);
    alt((
        value('"', tag("\"")),
        value('\\', tag("\\")),
        value('\x08', tag("b")),
        value('\x0c', tag("f")),
        value('\n', tag("n")),
        value('\r', tag("r")),
        value('\t', tag("t")),
        preceded(tag("u"), map_opt(take(4usize), code)),
    ))
    .parse(input)
}
