//! Values as numbers, and their sums, in integers of any size.

use std::collections::BTreeMap;
use std::fmt;

use num_bigint::{BigInt, Sign};
use tjnl_extractor::{Amount, money_as_decimal};

/// What a row holds for a column.
#[derive(Clone, Debug)]
pub(crate) enum Cell {
    Null,
    Number(Decimal),
    Unchanged,
    NotSupplied,
    /// Anything else.
    LeftOut,
}

/// A count of units of the last of `scale` decimal places.
#[derive(Clone, Debug)]
pub(crate) struct Decimal {
    units: BigInt,
    scale: i64,
}

/// A sum for each scale, so that adding a number never has to move the point of a long one.
#[derive(Clone, Debug, Default)]
pub(crate) struct Total(BTreeMap<i64, BigInt>);

impl Cell {
    pub(crate) fn scaled(units: impl Into<BigInt>, scale: i64) -> Self {
        match scale.unsigned_abs() <= Amount::MAX_VALUE_BYTES as u64 {
            true => Self::Number(Decimal { units: units.into(), scale }),
            false => Self::LeftOut,
        }
    }

    /// A float, as the shortest decimal that gives it back.
    pub(crate) fn of_float(number: impl serde::Serialize) -> Self {
        serde_json::to_string(&number).map_or(Self::LeftOut, |text| Self::of_text(&text, false))
    }

    pub(crate) fn of_text(text: &str, is_money: bool) -> Self {
        let within_limit = |text: &str| {
            let text = text.trim_matches(' ');
            (text.len() <= Amount::MAX_VALUE_BYTES).then(|| Decimal::parse(text)).flatten()
        };
        let as_money = || within_limit(&is_money.then(|| money_as_decimal(text)).flatten()?);
        within_limit(text).or_else(as_money).map_or(Self::LeftOut, Self::Number)
    }
}

impl Decimal {
    fn parse(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = exponent.parse::<i32>().ok()?;
        let unsigned = mantissa.strip_prefix(['-', '+']).unwrap_or(mantissa);
        let (whole, fraction) =
            unsigned.split_once('.').map_or((unsigned, None), |(a, b)| (a, Some(b)));
        let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit());
        if !is_digits(whole)
            || !fraction.is_none_or(is_digits)
            || exponent.unsigned_abs() > Amount::MAX_EXPONENT
        {
            return None;
        }
        let fraction = fraction.unwrap_or_default();
        let digits: Vec<_> = whole.bytes().chain(fraction.bytes()).map(|it| it - b'0').collect();
        let sign = if mantissa.starts_with('-') { Sign::Minus } else { Sign::Plus };
        let units = BigInt::from_radix_be(sign, &digits, 10)?;
        Some(Self { units, scale: fraction.len() as i64 - i64::from(exponent) })
    }
}

impl Total {
    pub(crate) fn add(&mut self, number: Decimal) {
        *self.0.entry(number.scale).or_default() += number.units;
    }

    /// Whether it is this number, however many zeros either ends in.
    pub(crate) fn is(&self, amount: &Amount) -> bool {
        let Some(Decimal { units, scale }) = Decimal::parse(amount.as_str()) else { return false };
        let mut difference = self.clone();
        difference.add(Decimal { units: -units, scale });
        difference.value().units.sign() == Sign::NoSign
    }

    /// Its scale is not negative.
    fn value(&self) -> Decimal {
        let mut sum = Decimal { units: BigInt::ZERO, scale: 0 };
        let power = |exponent: i64| BigInt::from(10).pow(exponent as u32);
        for (&scale, units) in &self.0 {
            let finer = scale.max(sum.scale);
            sum.units = sum.units * power(finer - sum.scale) + units * power(finer - scale);
            sum.scale = finer;
        }
        sum
    }
}

impl fmt::Display for Total {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Decimal { units, scale } = self.value();
        let (digits, scale) = (units.magnitude().to_string(), scale as usize);
        let mut digits = "0".repeat((scale + 1).saturating_sub(digits.len())) + &digits;
        if scale > 0 {
            digits.insert(digits.len() - scale, '.');
        }
        write!(f, "{}{digits}", if units.sign() == Sign::Minus { "-" } else { "" })
    }
}
