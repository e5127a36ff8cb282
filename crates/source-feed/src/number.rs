//! Numbers as their decimal digits, so that none is rounded on its way into a column.

use std::fmt::{LowerExp, Write};
use std::num::FpCategory;
use std::str::FromStr;

/// The most zeros that an exponent may stand for, and the widest decimal column.
pub(crate) const MAX_DIGITS: i64 = 1000;

/// `[+-]digits[.digits][e[+-]digits]`.
pub(crate) struct Number<'a> {
    negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Number<'a> {
    pub(crate) fn parse(text: &'a str) -> Option<Self> {
        let split = |bytes: &'a [u8]| {
            bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count())
        };
        let (whole, rest) = split(text.strip_prefix(['-', '+']).unwrap_or(text).as_bytes());
        let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split);
        let exponent: i32 = match rest {
            [] => 0,
            [b'e' | b'E', digits @ ..] => text[text.len() - digits.len()..].parse().ok()?,
            _ => return None,
        };
        let negative = text.starts_with('-');
        let number = Self { negative, whole, fraction, exponent: exponent.into() };
        (whole.len() + fraction.len() > 0).then_some(number)
    }

    /// The places after the point that it was written with, unless its exponent is too large.
    pub(crate) fn written_scale(&self) -> Option<i64> {
        (self.exponent.abs() <= MAX_DIGITS).then(|| self.fraction.len() as i64 - self.exponent)
    }

    /// Whether `decimal(precision,scale)` holds it exactly.
    pub(crate) fn fits(&self, precision: i64, scale: i64) -> bool {
        self.places().is_none_or(|(high, low)| low >= -scale && high < precision - scale)
    }

    /// Appends it with `scale` places after the point, which must be enough.
    pub(crate) fn write(&self, scale: i64, out: &mut String) {
        let places = self.places();
        if self.negative && places.is_some() {
            out.push('-');
        }
        let high = places.map_or(0, |(high, _)| high.max(0));
        for place in (-scale.max(0)..=high).rev() {
            if place == -1 {
                out.push('.');
            }
            out.push(char::from(self.digit(place)));
        }
    }

    pub(crate) fn integer(&self) -> Option<i64> {
        let places = self.fits(19, 0).then_some((0..19).rev())?;
        let size = places.fold(0, |n, place| n * 10 + i128::from(self.digit(place) - b'0'));
        i64::try_from(if self.negative { -size } else { size }).ok()
    }

    /// The powers of ten of its first and last digits that are not 0.
    fn places(&self) -> Option<(i64, i64)> {
        let digits = || self.whole.iter().chain(self.fraction);
        let leading = digits().position(|&digit| digit != b'0')? as i64;
        let trailing = digits().rev().position(|&digit| digit != b'0')? as i64;
        let (whole, fraction) = (self.whole.len() as i64, self.fraction.len() as i64);
        Some((self.exponent + whole - 1 - leading, self.exponent - fraction + trailing))
    }

    fn digit(&self, place: i64) -> u8 {
        let digit = match place - self.exponent {
            up @ 0.. => self.whole.iter().nth_back(up as usize),
            down => self.fraction.get((-down - 1) as usize),
        };
        digit.copied().unwrap_or(b'0')
    }

    fn same_digits(&self, text: &str) -> bool {
        Number::parse(text).is_some_and(|other| {
            let same = |(high, low)| (low..=high).all(|at| self.digit(at) == other.digit(at));
            self.places() == other.places() && self.places().is_none_or(same)
        })
    }
}

pub(crate) trait Float: FromStr + LowerExp + Copy {
    /// Any number of this many digits survives the trip through a normal float.
    const SAFE_DIGITS: i64;
    fn category(self) -> FpCategory;
}

impl Float for f32 {
    const SAFE_DIGITS: i64 = Self::DIGITS as i64;
    fn category(self) -> FpCategory {
        self.classify()
    }
}

impl Float for f64 {
    const SAFE_DIGITS: i64 = Self::DIGITS as i64;
    fn category(self) -> FpCategory {
        self.classify()
    }
}

/// The float that gives back every digit of `text`, if there is one.
pub(crate) fn float<F: Float>(text: &str, spare: &mut String) -> Option<F> {
    let float: F = text.parse().ok()?;
    let Some(number) = Number::parse(text) else { return special(text).map(|_| float) };
    let Some((high, low)) = number.places() else { return Some(float) };
    if high - low < F::SAFE_DIGITS && float.category() == FpCategory::Normal {
        return Some(float);
    }
    // Programs print a float either as briefly as tells it apart, or to a set number of digits.
    let mut prints_as = |printed: std::fmt::Arguments<'_>| {
        spare.clear();
        spare.write_fmt(printed).is_ok() && number.same_digits(spare)
    };
    let decimals = (high - low).min(MAX_DIGITS) as usize;
    (prints_as(format_args!("{float:e}")) || prints_as(format_args!("{float:.decimals$e}")))
        .then_some(float)
}

/// The model's spelling of a value that is not a finite number.
pub(crate) fn special(text: &str) -> Option<&'static str> {
    let spellings = [
        ("nan", "NaN"),
        ("inf", "Infinity"),
        ("infinity", "Infinity"),
        ("-inf", "-Infinity"),
        ("-infinity", "-Infinity"),
    ];
    spellings.iter().find(|(given, _)| given.eq_ignore_ascii_case(text)).map(|&(_, ours)| ours)
}
