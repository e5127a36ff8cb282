//! Which types hold the values of which, and how the server can be brought from one to another.

use tjnl_mysql_connect::Flavor;

use crate::declaration::{INDEX_BYTES, decimal};
use crate::kind::{Kind, Size, UNICODE};

/// No number or time has a longer text.
const PLAIN_CHARACTERS: u64 = 100;

/// Whether `wide` takes every value that `narrow` does.
pub(crate) fn holds(wide: &Kind, narrow: &Kind) -> bool {
    use Kind::*;
    match (wide, narrow) {
        (Unknown, _) => false,
        _ if wide == narrow => true,
        (Integer { .. } | Bit(_), Integer { .. } | Bit(_) | Year) => {
            let ((low, high), (least, most)) = (range(wide), range(narrow));
            low <= least && most <= high
        }
        (Decimal { whole, scale }, _) => {
            digits(narrow).is_some_and(|(before, after)| before <= *whole && after <= *scale)
        }
        (Float { is_double: true, decimals: None }, Float { .. }) => true,
        (DateTime(digits), DateTime(fewer) | Timestamp(fewer))
        | (Timestamp(digits), Timestamp(fewer))
        | (Time(digits), Time(fewer)) => fewer <= digits,
        (Labels { is_set, labels, charset }, Labels { is_set: was_set, labels: fewer, .. }) => {
            is_set == was_set && labels.starts_with(fewer) && narrow.charset() == Some(charset)
        }
        (Text { size, charset }, Text { size: smaller, charset: same }) if charset == same => {
            has_space(*size, *smaller, 4)
        }
        (Text { size, charset }, _) if charset == UNICODE && is_text(narrow) => {
            has_space(*size, text_size(narrow), 4)
        }
        (Bytes(Size::Fixed(_)), _) => false,
        (Bytes(size), Bytes(smaller)) => has_space(*size, *smaller, 1),
        (Bytes(size), Opaque(_)) => *size == Size::LARGEST,
        (Loose { size, is_binary }, _) if *is_binary || !narrow.has_bytes() => {
            let each = if *is_binary && !narrow.has_bytes() { 4 } else { 1 };
            *size == Size::LARGEST || length(narrow).is_some_and(|it| it * each <= size.limit())
        }
        _ => false,
    }
}

/// A type that holds the values of both. It has a bound if they do, so that their indexes can stay.
pub(crate) fn join(one: &Kind, other: &Kind) -> Kind {
    use Kind::*;
    if let Some(wide) = [one, other].into_iter().find(|it| holds(it, one) && holds(it, other)) {
        return wide.clone();
    }
    let size = |each: u64| match length(one).zip(length(other)).map(|(a, b)| a.max(b)) {
        Some(length) if length * each <= INDEX_BYTES => Size::Varying(length as u32),
        _ => Size::LARGEST,
    };
    let exact = digits(one).zip(digits(other)).and_then(|((a, b), (c, d))| {
        decimal(i32::from(a.max(c)) + i32::from(b.max(d)), b.max(d).into())
    });
    match (one, other) {
        (Float { .. }, Float { .. }) => Kind::DOUBLE,
        (DateTime(a) | Timestamp(a), DateTime(b) | Timestamp(b)) => DateTime(*a.max(b)),
        (Bytes(_) | Opaque(_), Bytes(_) | Opaque(_)) => Bytes(size(1)),
        _ if is_text(one) && is_text(other) => Kind::unicode(size(4)),
        _ if one.has_bytes() || other.has_bytes() => Loose { size: Size::LARGEST, is_binary: true },
        _ => exact.unwrap_or(Loose { size: size(4), is_binary: false }),
    }
}

/// The next type on the way from one to another. Altering a column straight away would print a FLOAT
/// with six digits, take a BIT for bytes and the year 0 for 2000, and copy text without converting it.
/// On its way to an unsigned integer, MySQL reads a decimal as a signed one, and MariaDB a text.
pub(crate) fn next_towards(from: &Kind, to: &Kind, flavor: Flavor) -> Kind {
    use Kind::*;
    let is_widest = *to == Kind::UNSIGNED || *to == Bit(64);
    let text = Loose { size: Size::LARGEST, is_binary: false };
    match (from, to) {
        (Float { is_double: false, .. } | Float { decimals: Some(_), .. }, Loose { .. }) => {
            Kind::DOUBLE
        }
        (Decimal { .. }, _) if is_widest && flavor == Flavor::MySql => {
            Loose { size: Size::Varying(PLAIN_CHARACTERS as u32), is_binary: false }
        }
        (Loose { is_binary: false, .. }, _) if is_widest && flavor == Flavor::MariaDb => {
            Decimal { whole: 20, scale: 0 }
        }
        (Bit(_) | Year, Loose { .. } | Decimal { .. })
        | (Loose { is_binary: false, .. } | Decimal { .. }, Bit(_) | Year) => Kind::UNSIGNED,
        (Loose { is_binary: false, .. }, _) | (_, Loose { is_binary: false, .. }) => to.clone(),
        (Loose { .. }, other) | (other, Loose { .. }) if !other.has_bytes() => text,
        _ => to.clone(),
    }
}

/// The least and the greatest value of an integer type.
pub(crate) fn range(kind: &Kind) -> (i128, i128) {
    match *kind {
        Kind::Integer { bytes, is_unsigned: true } => (0, (1 << (8 * bytes)) - 1),
        Kind::Integer { bytes, .. } => (-1 << (8 * bytes - 1), (1 << (8 * bytes - 1)) - 1),
        Kind::Bit(bits) => (0, (1 << bits) - 1),
        _ => (0, 2155),
    }
}

/// Those of an exact number, before the point and after it.
fn digits(kind: &Kind) -> Option<(u8, u8)> {
    match *kind {
        Kind::Decimal { whole, scale } => Some((whole, scale)),
        Kind::Integer { .. } | Kind::Bit(_) | Kind::Year => {
            Some((range(kind).1.ilog10() as u8 + 1, 0))
        }
        _ => None,
    }
}

fn is_text(kind: &Kind) -> bool {
    matches!(
        kind,
        Kind::Text { .. } | Kind::Labels { .. } | Kind::Json | Kind::Uuid | Kind::Address(_)
    )
}

/// The most characters in a value's text, or the most bytes.
fn length(kind: &Kind) -> Option<u64> {
    match kind {
        Kind::Text { size, .. } | Kind::Bytes(size) | Kind::Loose { size, .. } => {
            (!matches!(size, Size::Large(_))).then(|| size.limit())
        }
        Kind::Labels { is_set, labels, .. } => {
            let lengths = labels.iter().map(|label| label.chars().count() as u64 + 1);
            if *is_set { Some(lengths.sum()) } else { lengths.max() }
        }
        Kind::Json | Kind::Opaque(_) | Kind::Unknown => None,
        _ => Some(PLAIN_CHARACTERS),
    }
}

fn text_size(kind: &Kind) -> Size {
    length(kind).map_or(Size::LARGEST, |length| Size::Varying(length as u32))
}

fn has_space(size: Size, smaller: Size, character_bytes: u64) -> bool {
    match (size, smaller) {
        (Size::Fixed(_), Size::Varying(_))
        | (Size::Fixed(_) | Size::Varying(_), Size::Large(_)) => false,
        (Size::Large(_), Size::Fixed(_) | Size::Varying(_)) => {
            smaller.limit() * character_bytes <= size.limit()
        }
        _ => smaller.limit() <= size.limit(),
    }
}
