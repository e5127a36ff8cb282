//! Exact sums of decimal numbers.
//!
//! Digits are added where they stand, in groups of 18, and carries wait until the sum is printed. So
//! adding a value takes time for its own digits only, however long or fine the sum has become.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};

const GROUP_DIGITS: i64 = 18;
const GROUP: i128 = 10i128.pow(GROUP_DIGITS as u32);

/// An exact number, as `[-]digits[.digits]`. A sum has as many decimal places as its finest value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Amount(String);

impl Amount {
    /// The longest text that is summed. PostgreSQL's longest `numeric` has 147,455 digits.
    pub const MAX_VALUE_BYTES: usize = 200_000;
    /// The greatest exponent, of either sign, that a value which is summed may be written with.
    pub const MAX_EXPONENT: u32 = 1000;

    /// Its digits.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn add(&mut self, other: &Self) {
        let mut sum = Accumulator::default();
        let numbers = [&*self, other].into_iter().filter_map(|amount| Number::parse(&amount.0));
        numbers.for_each(|number| sum.add(&number));
        *self = sum.amount();
    }
}

impl Default for Amount {
    fn default() -> Self {
        Self("0".to_owned())
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl TryFrom<String> for Amount {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match Number::parse(&text).is_some() && !text.contains(['e', 'E', '+']) {
            true => Ok(Self(text)),
            false => Err("a sum is not a decimal number"),
        }
    }
}

/// `[+-]digits[.digits][e[+-]digits]`.
pub(super) struct Number<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    pub(super) exponent: i32,
}

impl<'a> Number<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        let digits = |bytes: &'a [u8]| {
            let count = bytes.iter().take_while(|byte| byte.is_ascii_digit()).count();
            (count > 0).then(|| bytes.split_at(count))
        };
        let (whole, rest) = digits(text.strip_prefix(['-', '+']).unwrap_or(text).as_bytes())?;
        let (fraction, rest) = rest.strip_prefix(b".").map_or(Some((&[][..], rest)), digits)?;
        let exponent = match rest {
            [] => 0,
            [b'e' | b'E', exponent @ ..] => text[text.len() - exponent.len()..].parse().ok()?,
            _ => return None,
        };
        Some(Self { is_negative: text.starts_with('-'), whole, fraction, exponent })
    }
}

/// A sum under way. A group has room for more additions than a count of rows can tell.
#[derive(Clone, Debug, Default)]
pub(super) struct Accumulator {
    /// Both start at the decimal point.
    whole: Vec<i128>,
    fraction: Vec<i128>,
    scale: usize,
}

impl Accumulator {
    pub(super) fn add_integer(&mut self, number: i64) {
        *self.group(0) += i128::from(number);
    }

    pub(super) fn add(&mut self, number: &Number<'_>) {
        let sign = if number.is_negative { -1 } else { 1 };
        // The power of ten of the last digit that has been taken.
        let mut place = number.whole.len() as i64 + i64::from(number.exponent);
        let mut taken = 0u64;
        for digit in number.whole.iter().chain(number.fraction) {
            taken = taken * 10 + u64::from(digit - b'0');
            place -= 1;
            if place % GROUP_DIGITS == 0 {
                *self.group(place / GROUP_DIGITS) += sign * i128::from(std::mem::take(&mut taken));
            }
        }
        let rest = taken * 10u64.pow(place.rem_euclid(GROUP_DIGITS) as u32);
        *self.group(place.div_euclid(GROUP_DIGITS)) += sign * i128::from(rest);
        self.scale = self.scale.max(usize::try_from(-place).unwrap_or(0));
    }

    pub(super) fn amount(&self) -> Amount {
        let (sign, groups) = match self.carried(1) {
            Some(groups) => ("", groups),
            None => ("-", self.carried(-1).unwrap_or_default()),
        };
        let mut digits = String::new();
        groups.iter().rev().for_each(|group| _ = write!(digits, "{group:018}"));
        let point = digits.len() - self.fraction.len() * GROUP_DIGITS as usize;
        let whole = digits[..point].trim_start_matches('0');
        let whole = if whole.is_empty() { "0" } else { whole };
        Amount(match self.scale {
            0 => format!("{sign}{whole}"),
            scale => format!("{sign}{whole}.{}", &digits[point..point + scale]),
        })
    }

    /// The groups of the sum times `sign`, the least first, or `None` if that is negative.
    fn carried(&self, sign: i128) -> Option<Vec<i128>> {
        let (mut groups, mut carry) = (Vec::new(), 0);
        // Two more groups take whatever the highest one carries.
        for group in self.fraction.iter().rev().chain(&self.whole).chain(&[0, 0]) {
            let sum = sign * group + carry;
            groups.push(sum.rem_euclid(GROUP));
            carry = sum.div_euclid(GROUP);
        }
        (carry == 0).then_some(groups)
    }

    fn group(&mut self, index: i64) -> &mut i128 {
        let (groups, index) = match index {
            0.. => (&mut self.whole, index as usize),
            _ => (&mut self.fraction, (-1 - index) as usize),
        };
        if groups.len() <= index {
            groups.resize(index + 1, 0);
        }
        &mut groups[index]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> String {
        let mut sum = Accumulator::default();
        values.into_iter().for_each(|text| sum.add(&Number::parse(text.as_ref()).unwrap()));
        sum.amount().0
    }

    #[test]
    fn a_sum_is_exact_and_as_fine_as_its_finest_value() {
        for (values, expected) in [
            (&[][..], "0"),
            (&["0.1", "0.2"], "0.3"),
            (&["9.50", "-9.5"], "0.00"),
            (&["-0.0"], "0.0"),
            (&["1", "-1.000000000000000000001"], "-0.000000000000000000001"),
            (
                &["999999999999999999.999999999999999999", "1e-18"],
                "1000000000000000000.000000000000000000",
            ),
            (&["1e20", "+1.5E-3", "-007"], "99999999999999999993.0015"),
            (&["-1e18", "-1e36"], "-1000000000000000001000000000000000000"),
        ] {
            assert_eq!(sum(values), expected, "{values:?}");
        }
    }

    #[test]
    fn the_longest_numeric_of_postgresql_carries_through() {
        let nines = format!("{}.{}", "9".repeat(131_072), "9".repeat(16_383));
        let least = format!("0.{}1", "0".repeat(16_382));
        assert_eq!(sum([nines, least]), format!("1{}.{}", "0".repeat(131_072), "0".repeat(16_383)));
    }

    #[test]
    fn sums_agree_with_integer_arithmetic() {
        let mut random = fastrand::Rng::with_seed(19);
        for _ in 0..200 {
            let (mut found, mut expected) = (Accumulator::default(), 0i128);
            for _ in 0..random.usize(1..40) {
                let (units, exponent) = (random.i64(..), random.u32(0..17));
                found.add(&Number::parse(&format!("{units}e{exponent}")).unwrap());
                found.add_integer(units);
                expected += i128::from(units) * (10i128.pow(exponent) + 1);
            }
            assert_eq!(found.amount().0, expected.to_string());
        }
    }

    #[test]
    fn other_text_is_no_number() {
        for text in ["", "-", ".5", "5.", "1e", "1,000", "0x10", "NaN", "1 2", "--1", "1é", "1eé"]
        {
            assert!(Number::parse(text).is_none(), "{text:?}");
        }
    }
}
