//! Dates and times.
//!
//! The server stores days that no calendar has, such as `0000-00-00`, `2020-00-00` and `2021-02-31`.
//! Those travel as the text that it prints, and so does every TIME.

use tjnl_model::Value;
use tjnl_model::time::{Date, Time, Timestamp};

use crate::parse::{big, little};
use crate::row::{Form, Row};

/// The server's packed form has the microseconds in this many bits, below the other parts.
const MICROS_BITS: u32 = 24;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Day {
    year: u32,
    month: u8,
    day: u8,
}

/// A time of day, or the span of a TIME.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clock {
    is_negative: bool,
    hours: u32,
    minutes: u32,
    seconds: u32,
    micros: u32,
}

/// The bytes that hold this many decimal places of a second.
pub(crate) fn fraction_bytes(digits: u8) -> usize {
    usize::from(digits.div_ceil(2))
}

/// The microseconds in a unit of a fraction of this many bytes.
fn fraction_unit(bytes: usize) -> u64 {
    [0, 10_000, 100, 1][bytes]
}

/// Turns `whole` bytes and a fraction into the packed form. They are one big-endian number, offset by
/// half its range, so a negative time borrows from its seconds.
fn repack(stored: &[u8], whole: usize) -> Option<i64> {
    let fraction_bytes = stored.len().checked_sub(whole)?;
    let number = (big(stored) as i64).wrapping_sub(1 << (8 * stored.len() - 1));
    let (size, fraction_bits) = (number.unsigned_abs(), 8 * fraction_bytes);
    let micros = (size & ((1 << fraction_bits) - 1)) * fraction_unit(fraction_bytes);
    let packed = i64::try_from((size >> fraction_bits) << MICROS_BITS | micros).ok()?;
    Some(packed * number.signum())
}

impl Day {
    /// Reads a DATE of the log.
    pub(crate) fn logged(stored: &[u8]) -> Self {
        let number = little(stored) as u32;
        Self { year: number >> 9, month: (number >> 5 & 15) as u8, day: (number & 31) as u8 }
    }

    /// Reads `2026-01-31`.
    pub(crate) fn printed(text: &[u8]) -> Option<Self> {
        let &[ref year @ .., b'-', m0, m1, b'-', d0, d1] = text else { return None };
        let (month, day) = (number(&[m0, m1])? as u8, number(&[d0, d1])? as u8);
        Some(Self { year: number(year)?, month, day })
    }

    fn date(self) -> Option<Date> {
        Date::from_civil(self.year as i32, self.month, self.day)
    }

    pub(crate) fn write(self, out: &mut Vec<u8>) {
        write_number(self.year, 4, out);
        for part in [self.month, self.day] {
            out.push(b'-');
            write_number(part.into(), 2, out);
        }
    }

    pub(crate) fn push_to(self, row: &mut Row<'_>) {
        match self.date() {
            Some(date) => row.push(Value::Date(date)),
            None => row.make(Form::Text, |out| self.write(out)),
        }
    }
}

impl Clock {
    /// Reads a TIME of the log.
    pub(crate) fn logged(stored: &[u8]) -> Option<Self> {
        Self::packed(repack(stored, 3)?)
    }

    pub(crate) fn packed(packed: i64) -> Option<Self> {
        let size = packed.unsigned_abs();
        let whole = u32::try_from(size >> MICROS_BITS).ok()?;
        let (hours, minutes, seconds) = (whole >> 12, whole >> 6 & 63, whole & 63);
        let micros = (size & ((1 << MICROS_BITS) - 1)) as u32;
        Self { is_negative: packed < 0, hours, minutes, seconds, micros }.checked()
    }

    fn checked(self) -> Option<Self> {
        (self.minutes < 60 && self.seconds < 60 && self.micros < 1_000_000).then_some(self)
    }

    pub(crate) fn write(self, digits: u8, out: &mut Vec<u8>) {
        out.extend(self.is_negative.then_some(b'-'));
        write_number(self.hours, 2, out);
        for part in [self.minutes, self.seconds] {
            out.push(b':');
            write_number(part, 2, out);
        }
        if digits > 0 {
            out.push(b'.');
            write_number(self.micros / 10u32.pow(6 - u32::from(digits)), digits.into(), out);
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Moment {
    pub(crate) day: Day,
    clock: Clock,
}

impl Moment {
    /// Reads a DATETIME of the log.
    pub(crate) fn logged(stored: &[u8]) -> Option<Self> {
        Self::packed(repack(stored, 5)?)
    }

    pub(crate) fn packed(packed: i64) -> Option<Self> {
        const CLOCK_BITS: u32 = 17 + MICROS_BITS;
        let day = u32::try_from(packed >> CLOCK_BITS).ok()?;
        let months = day >> 5;
        let day = Day { year: months / 13, month: (months % 13) as u8, day: (day & 31) as u8 };
        Some(Self { day, clock: Clock::packed(packed & ((1 << CLOCK_BITS) - 1))? })
    }

    /// Reads `2026-01-31 23:59:00.25`.
    pub(crate) fn printed(text: &[u8]) -> Option<Self> {
        let (day, clock) = text.split_at_checked(10)?;
        let &[b' ', h0, h1, b':', m0, m1, b':', s0, s1, ref fraction @ ..] = clock else {
            return None;
        };
        let micros = match fraction {
            [] => 0,
            [b'.', digits @ ..] => number(digits)? * 10u32.pow(6 - digits.len() as u32),
            _ => return None,
        };
        let (hours, minutes, seconds) =
            (number(&[h0, h1])?, number(&[m0, m1])?, number(&[s0, s1])?);
        let clock = Clock { is_negative: false, hours, minutes, seconds, micros }.checked()?;
        Some(Self { day: Day::printed(day)?, clock })
    }

    fn timestamp(self) -> Option<Timestamp> {
        let Clock { hours: hours @ ..24, minutes, seconds, micros, .. } = self.clock else {
            return None;
        };
        let seconds = u64::from(hours * 3600 + minutes * 60 + seconds);
        let time = Time::from_nanos((seconds * 1_000_000 + u64::from(micros)) * 1000)?;
        Some(Timestamp::from_parts(self.day.date()?, time))
    }

    pub(crate) fn write(self, digits: u8, out: &mut Vec<u8>) {
        self.day.write(out);
        out.push(b' ');
        self.clock.write(digits, out);
    }

    /// Adds it as the value that `make` gives, or as text if no calendar has its day.
    #[inline]
    pub(crate) fn push_to<'a>(
        self,
        row: &mut Row<'a>,
        digits: u8,
        make: impl FnOnce(Timestamp) -> Value<'a>,
    ) {
        match self.timestamp() {
            Some(timestamp) => row.push(make(timestamp)),
            None => row.make(Form::Text, |out| self.write(digits, out)),
        }
    }
}

pub(crate) fn in_utc<'a>(timestamp: Timestamp) -> Value<'a> {
    Value::TimestampTz(timestamp, 0)
}

/// Adds a TIMESTAMP of the log. Its seconds have no sign: MariaDB 11.5 goes on to the year 2106.
pub(crate) fn push_timestamp(row: &mut Row<'_>, stored: &[u8], digits: u8) -> Option<()> {
    let (seconds, fraction) = stored.split_at_checked(4)?;
    let nanos = u32::try_from(big(fraction) * fraction_unit(fraction.len()) * 1000).ok()?;
    match (big(seconds), nanos) {
        (0, 0) => Moment::default().push_to(row, digits, in_utc),
        (seconds, _) => row.push(in_utc(Timestamp::new(seconds as i64, nanos)?)),
    }
    Some(())
}

/// Reads one to six digits.
fn number(digits: &[u8]) -> Option<u32> {
    let add = |number: u32, digit: &u8| Some(number * 10 + char::from(*digit).to_digit(10)?);
    (1..=6).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))?
}

fn write_number(number: u32, min_width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.extend(std::iter::repeat_n(b'0', min_width.saturating_sub(digits.len())));
    out.extend_from_slice(digits);
}
