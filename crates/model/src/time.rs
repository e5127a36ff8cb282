//! Dates and times over the whole range that databases store, which is wider than the years
//! ±9999 of the usual libraries, and includes infinities.
//!
//! The calendar is proleptic Gregorian with a year 0, so 44 BC is the year -43. Text is ISO 8601:
//! a year outside 0000 to 9999 has a sign, and a fraction has no trailing zeros.

use std::fmt;
use std::str::FromStr;

use crate::Invalid;

const NANOS_PER_SECOND: u64 = 1_000_000_000;
const SECONDS_PER_DAY: i64 = 86_400;
const DAYS_PER_400_YEARS: i64 = 146_097;
/// Counting years from 1 March puts the leap day last.
const DAYS_FROM_MARCH_0000_TO_1970: i64 = 719_468;

/// A calendar day, as days since 1970-01-01.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Date(pub i32);

/// A time of day from 00:00:00 to 24:00:00, to the nanosecond.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(u64);

/// A date and time to the nanosecond, counted from 1970-01-01T00:00:00.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp {
    seconds: i64,
    nanos: u32,
}

impl Date {
    /// Later than every day.
    pub const INFINITY: Self = Self(i32::MAX);
    /// Earlier than every day.
    pub const NEG_INFINITY: Self = Self(i32::MIN);

    /// The day with this year, month and day, if there is one.
    #[inline]
    pub fn from_civil(year: i32, month: u8, day: u8) -> Option<Self> {
        if !(1..=12).contains(&month) {
            return None;
        }
        let march_year = i64::from(year) - i64::from(month <= 2);
        let in_cycle = march_year.rem_euclid(400);
        let in_year = (153 * i64::from((month + 9) % 12) + 2) / 5 + i64::from(day) - 1;
        let days = march_year.div_euclid(400) * DAYS_PER_400_YEARS
            + (in_cycle * 365 + in_cycle / 4 - in_cycle / 100 + in_year)
            - DAYS_FROM_MARCH_0000_TO_1970;
        let date = Self(i32::try_from(days).ok()?);
        let exists = (1..=28).contains(&day) || civil(days) == (year.into(), month, day);
        (exists && date.is_finite()).then_some(date)
    }

    /// Its year, month and day.
    pub fn civil(self) -> (i32, u8, u8) {
        let (year, month, day) = civil(self.0.into());
        (year as i32, month, day)
    }

    /// Whether it is neither infinity.
    #[inline]
    pub fn is_finite(self) -> bool {
        self != Self::INFINITY && self != Self::NEG_INFINITY
    }

    /// Appends its text, such as `2026-01-31` or `-infinity`.
    pub fn write_iso(self, out: &mut Vec<u8>) {
        match self {
            Self::INFINITY => out.extend_from_slice(b"infinity"),
            Self::NEG_INFINITY => out.extend_from_slice(b"-infinity"),
            Self(days) => write_day(days.into(), out),
        }
    }
}

impl Time {
    /// The time this long after midnight, if that is at most a day.
    #[inline]
    pub fn from_nanos(nanos: u64) -> Option<Self> {
        (nanos <= SECONDS_PER_DAY as u64 * NANOS_PER_SECOND).then_some(Self(nanos))
    }

    /// Nanoseconds since midnight.
    #[inline]
    pub fn nanos(self) -> u64 {
        self.0
    }

    /// Appends its text, such as `23:59:00.25`.
    pub fn write_iso(self, out: &mut Vec<u8>) {
        let (seconds, mut fraction) = (self.0 / NANOS_PER_SECOND, self.0 % NANOS_PER_SECOND);
        let [[h0, h1], [m0, m1], [s0, s1]] =
            [seconds / 3600, seconds / 60 % 60, seconds % 60].map(|part| two_digits(part as u8));
        out.extend_from_slice(&[h0, h1, b':', m0, m1, b':', s0, s1]);
        if fraction != 0 {
            let mut width = 9;
            while fraction % 10 == 0 {
                fraction /= 10;
                width -= 1;
            }
            out.push(b'.');
            write_digits(fraction, width, out);
        }
    }
}

impl Timestamp {
    /// Later than every time.
    pub const INFINITY: Self = Self { seconds: i64::MAX, nanos: 0 };
    /// Earlier than every time.
    pub const NEG_INFINITY: Self = Self { seconds: i64::MIN, nanos: 0 };

    /// From whole seconds and the nanoseconds after them, which must be less than a second.
    #[inline]
    pub fn new(seconds: i64, nanos: u32) -> Option<Self> {
        (u64::from(nanos) < NANOS_PER_SECOND).then_some(Self { seconds, nanos })
    }

    /// From microseconds since 1970.
    #[inline]
    pub fn from_micros(micros: i64) -> Self {
        let nanos = micros.rem_euclid(1_000_000) as u32 * 1000;
        Self { seconds: micros.div_euclid(1_000_000), nanos }
    }

    /// That time on that day.
    #[inline]
    pub fn from_parts(date: Date, time: Time) -> Self {
        Self {
            seconds: i64::from(date.0) * SECONDS_PER_DAY + (time.0 / NANOS_PER_SECOND) as i64,
            nanos: (time.0 % NANOS_PER_SECOND) as u32,
        }
    }

    /// Parses a finite time with no zone, from bytes that need not be known to be text.
    #[inline]
    pub fn from_ascii(text: &[u8]) -> Option<Self> {
        // The shortest day has ten characters.
        let is_separator = |byte: &u8| matches!(byte, b'T' | b't' | b' ');
        let split = 10 + text.get(10..)?.iter().position(is_separator)?;
        Some(Self::from_parts(parse_day(&text[..split])?, parse_time(&text[split + 1..])?))
    }

    /// Whole seconds since 1970, rounded down.
    #[inline]
    pub fn seconds(self) -> i64 {
        self.seconds
    }

    /// Nanoseconds after [`seconds`](Self::seconds).
    #[inline]
    pub fn nanos(self) -> u32 {
        self.nanos
    }

    /// Microseconds since 1970, rounded down and saturating.
    #[inline]
    pub fn micros(self) -> i64 {
        let micros = i128::from(self.seconds) * 1_000_000 + i128::from(self.nanos / 1000);
        micros.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// Whether it is neither infinity.
    #[inline]
    pub fn is_finite(self) -> bool {
        self != Self::INFINITY && self != Self::NEG_INFINITY
    }

    /// Appends its text with no zone, such as `2026-01-31T23:59:00`.
    pub fn write_iso(self, out: &mut Vec<u8>) {
        match self {
            Self::INFINITY => Date::INFINITY.write_iso(out),
            Self::NEG_INFINITY => Date::NEG_INFINITY.write_iso(out),
            Self { seconds, nanos } => {
                write_day(seconds.div_euclid(SECONDS_PER_DAY), out);
                out.push(b'T');
                let in_day = seconds.rem_euclid(SECONDS_PER_DAY) as u64;
                Time(in_day * NANOS_PER_SECOND + u64::from(nanos)).write_iso(out);
            }
        }
    }

    /// Takes `self` as UTC, and appends the local time at that offset, then `Z` or the offset.
    pub fn write_iso_zoned(self, offset_seconds: i32, out: &mut Vec<u8>) {
        if !self.is_finite() {
            return self.write_iso(out);
        }
        Self { seconds: self.seconds.saturating_add(offset_seconds.into()), ..self }.write_iso(out);
        if offset_seconds == 0 {
            return out.push(b'Z');
        }
        let offset = u64::from(offset_seconds.unsigned_abs());
        out.push(if offset_seconds < 0 { b'-' } else { b'+' });
        write_digits(offset / 3600, 2, out);
        out.push(b':');
        write_digits(offset / 60 % 60, 2, out);
        if offset % 60 != 0 {
            out.push(b':');
            write_digits(offset % 60, 2, out);
        }
    }

    /// Parses a time that ends in `Z` or an offset, to UTC and the offset in seconds.
    pub fn parse_zoned(text: &str) -> Result<(Self, i32), Invalid> {
        let parse = || {
            if let Some(infinite) = infinity(text, Self::INFINITY, Self::NEG_INFINITY) {
                return Some((infinite, 0));
            }
            let (local, zone) = text.split_at(text.rfind(['Z', 'z', '+', '-'])?);
            let (local, offset) =
                (Self::from_ascii(local.trim_end().as_bytes())?, parse_offset(zone)?);
            Some((Self { seconds: local.seconds - i64::from(offset), ..local }, offset))
        };
        parse().ok_or_else(|| expected(text, "a time with a zone, like 2026-01-31T23:59:00Z"))
    }
}

impl FromStr for Date {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        parse_day(text.as_bytes())
            .or_else(|| infinity(text, Self::INFINITY, Self::NEG_INFINITY))
            .ok_or_else(|| expected(text, "a date like 2026-01-31"))
    }
}

impl FromStr for Time {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        parse_time(text.as_bytes()).ok_or_else(|| expected(text, "a time like 23:59:00"))
    }
}

impl FromStr for Timestamp {
    type Err = Invalid;

    /// A space may stand for the `T`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        Self::from_ascii(text.as_bytes())
            .or_else(|| infinity(text, Self::INFINITY, Self::NEG_INFINITY))
            .ok_or_else(|| expected(text, "a time with no zone, like 2026-01-31T23:59:00"))
    }
}

macro_rules! display_as_iso {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let mut text = Vec::new();
                self.write_iso(&mut text);
                f.pad(&String::from_utf8_lossy(&text))
            }
        }
    )*};
}
display_as_iso!(Date, Time, Timestamp);

#[inline]
fn civil(days: i64) -> (i64, u8, u8) {
    let days = days + DAYS_FROM_MARCH_0000_TO_1970;
    // Small numbers with no sign are much quicker to divide.
    let in_cycle = days.rem_euclid(DAYS_PER_400_YEARS) as u32;
    let year = (in_cycle - in_cycle / 1460 + in_cycle / 36_524 - in_cycle / 146_096) / 365;
    let in_year = in_cycle - (365 * year + year / 4 - year / 100);
    let from_march = (5 * in_year + 2) / 153;
    let day = in_year - (153 * from_march + 2) / 5 + 1;
    let (month, year) =
        if from_march < 10 { (from_march + 3, year) } else { (from_march - 9, year + 1) };
    (days.div_euclid(DAYS_PER_400_YEARS) * 400 + i64::from(year), month as u8, day as u8)
}

fn write_day(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil(days);
    let ([m0, m1], [d0, d1]) = (two_digits(month), two_digits(day));
    if let Ok(year @ ..=9999) = u16::try_from(year) {
        let ([y0, y1], [y2, y3]) = (two_digits((year / 100) as u8), two_digits((year % 100) as u8));
        return out.extend_from_slice(&[y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1]);
    }
    out.push(if year < 0 { b'-' } else { b'+' });
    write_digits(year.unsigned_abs(), 4, out);
    out.extend_from_slice(&[b'-', m0, m1, b'-', d0, d1]);
}

#[inline]
fn two_digits(number: u8) -> [u8; 2] {
    [b'0' + number / 10, b'0' + number % 10]
}

#[inline]
fn write_digits(mut number: u64, min_width: usize, out: &mut Vec<u8>) {
    let mut digits = [b'0'; 20];
    let mut start = digits.len();
    while number > 0 {
        start -= 1;
        digits[start] += (number % 10) as u8;
        number /= 10;
    }
    out.extend_from_slice(&digits[start.min(digits.len() - min_width)..]);
}

#[inline]
fn number(digits: &[u8]) -> Option<u32> {
    let valid = (1..=9).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    valid.then(|| digits.iter().fold(0, |n, digit| n * 10 + u32::from(digit - b'0')))
}

#[inline]
fn parse_day(text: &[u8]) -> Option<Date> {
    let &[ref year @ .., b'-', m0, m1, b'-', d0, d1] = text else {
        return None;
    };
    let (sign, year) = match year {
        [b'-', digits @ ..] => (-1, digits),
        [b'+', digits @ ..] | digits => (1, digits),
    };
    let year = number(year).filter(|_| year.len() >= 4)? as i32;
    Date::from_civil(sign * year, number(&[m0, m1])? as u8, number(&[d0, d1])? as u8)
}

#[inline]
fn parse_time(text: &[u8]) -> Option<Time> {
    let &[h0, h1, b':', m0, m1, ref rest @ ..] = text else {
        return None;
    };
    let (second, nanos) = match rest {
        [] => (0, 0),
        &[b':', s0, s1] => (number(&[s0, s1])?, 0),
        &[b':', s0, s1, b'.', ref fraction @ ..] => {
            (number(&[s0, s1])?, number(fraction)? * 10u32.pow(9 - fraction.len() as u32))
        }
        _ => return None,
    };
    let minute = number(&[m0, m1]).filter(|&minute| minute < 60 && second < 60)?;
    let seconds = number(&[h0, h1])? * 3600 + minute * 60 + second;
    Time::from_nanos(u64::from(seconds) * NANOS_PER_SECOND + u64::from(nanos))
}

fn parse_offset(text: &str) -> Option<i32> {
    let (sign, hours, minutes, seconds) = match *text.as_bytes() {
        [b'Z' | b'z'] => return Some(0),
        [sign, a, b] => (sign, [a, b], *b"00", *b"00"),
        [sign, a, b, b':', c, d] | [sign, a, b, c, d] => (sign, [a, b], [c, d], *b"00"),
        [sign, a, b, b':', c, d, b':', e, f] => (sign, [a, b], [c, d], [e, f]),
        _ => return None,
    };
    let below = |digits: [u8; 2], limit| number(&digits).filter(|&n| n < limit);
    let offset = (below(hours, 24)? * 3600 + below(minutes, 60)? * 60 + below(seconds, 60)?) as i32;
    match sign {
        b'+' => Some(offset),
        b'-' => Some(-offset),
        _ => None,
    }
}

fn infinity<T>(text: &str, positive: T, negative: T) -> Option<T> {
    if text.eq_ignore_ascii_case("infinity") {
        Some(positive)
    } else {
        text.eq_ignore_ascii_case("-infinity").then_some(negative)
    }
}

fn expected(text: &str, what: &str) -> Invalid {
    let start: String = text.chars().take(60).collect();
    Invalid(format!("{start:?} is not {what}"))
}
