//! Debezium's envelope, whose decimals may be bytes that only their column's scale makes a number.

use std::borrow::Cow;
use std::io::BufRead;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use num_bigint::{BigInt, Sign};
use serde::Deserialize;
use serde_json::value::RawValue;
use tjnl_extractor::Manifest;
use tjnl_model::ColumnType;

use crate::error::{Error, Result};
use crate::forms::{Forms, Summed};
use crate::jsonl::{self, Images, each_line};
use crate::number::Cell;
use crate::sheet::{Sheet, operation};

pub(crate) const FORMAT: &str = "debezium";
/// Debezium gives every amount of `money` these decimal places.
const MONEY_SCALE: i64 = 2;

#[derive(Deserialize)]
struct Line<'a> {
    op: &'a str,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    #[serde(borrow)]
    source: Source<'a>,
}

#[derive(Deserialize)]
struct Source<'a> {
    /// The system.
    #[serde(borrow)]
    name: Cow<'a, str>,
    schema: Option<String>,
    #[serde(borrow)]
    table: Cow<'a, str>,
    /// The `seq`.
    lsn: u64,
}

/// A value of a column that has no scale of its own.
#[derive(Deserialize)]
struct WithScale {
    scale: i64,
    value: String,
}

pub(crate) fn read(
    input: impl BufRead,
    manifest: &Manifest,
    forms: &Forms,
    sheet: &mut Sheet<'_>,
) -> Result<()> {
    let is_precise = manifest.format_option("decimal_handling").is_none_or(|it| it == "precise");
    let cell = if is_precise { precise_cell } else { jsonl::cell };
    each_line(input, |text| {
        let Line { op, before, after, source } = serde_json::from_str(text)?;
        let (Source { name, schema, table, lsn }, operation) = (source, operation(op)?);
        let form = forms.of_row(&name, (schema.as_deref(), &table), lsn)?;
        let mut images = Images::new(operation, before, after);
        sheet.add(form, (operation, lsn), |summed, side| {
            images.value(summed, side)?.map_or(Ok(Cell::LeftOut), |json| {
                mysql_cell(json, summed).unwrap_or_else(|| cell(json, summed))
            })
        })
    })
}

/// MySQL's BIT is a number that is written as bytes, and its TIME is text that is written as a number.
fn mysql_cell(json: &str, summed: &Summed) -> Option<Result<Cell>> {
    let bits = || {
        let bytes = STANDARD.decode(serde_json::from_str::<String>(json)?);
        let bytes = bytes.map_err(|_| Error::Malformed("a bit string is not base64"))?;
        Ok(Cell::scaled(BigInt::from_bytes_le(Sign::Plus, &bytes), 0))
    };
    match summed.column.source_type.split('(').next()? {
        "mysql bit" | "mariadb bit" if json.starts_with('"') => Some(bits()),
        "mysql time" | "mariadb time" if json != "null" => Some(Ok(Cell::LeftOut)),
        _ => None,
    }
}

fn precise_cell(json: &str, summed: &Summed) -> Result<Cell> {
    let text = || serde_json::from_str::<String>(json);
    match summed.column.column_type {
        _ if json == "null" => Ok(Cell::Null),
        // MySQL's BIGINT UNSIGNED is a decimal that is written as a plain number.
        ColumnType::Decimal(_, scale) if json.starts_with('"') => unscaled(&text()?, scale.into()),
        ColumnType::Numeric => {
            let WithScale { scale, value } = serde_json::from_str(json)?;
            unscaled(&value, scale)
        }
        // An amount that is not in dollars stays the server's text.
        _ if summed.is_money => {
            unscaled(&text()?, MONEY_SCALE).or_else(|_| jsonl::cell(json, summed))
        }
        _ => jsonl::cell(json, summed),
    }
}

fn unscaled(base64: &str, scale: i64) -> Result<Cell> {
    let bytes = STANDARD.decode(base64).map_err(|_| Error::Malformed("a decimal is not base64"))?;
    Ok(Cell::scaled(BigInt::from_signed_bytes_be(&bytes), scale))
}
