//! `columns`, `mask`, `mask_key` and `rows` of a capture definition.

use std::collections::BTreeMap;

use tjnl_model::Fault;
use tjnl_model::rules::{ColumnList, Condition, Literal, MaskKey, MaskRule, Rules};
use tjnl_model::scope::is_literal;
use toml::{Spanned, Value};

use super::text::Text;

pub(super) type Lists = BTreeMap<String, Spanned<Vec<String>>>;
/// A value may be a table, since TOML reads `users.email = "hash"` as one.
pub(super) type Masks = BTreeMap<Spanned<String>, Value>;
pub(super) type Filters = BTreeMap<Spanned<String>, BTreeMap<Spanned<String>, Value>>;

/// The four keys, as they are written.
pub(super) struct Written {
    pub(super) columns: Lists,
    pub(super) mask: Masks,
    /// Any value, since serde would quote one of the wrong type.
    pub(super) mask_key: Option<Spanned<Value>>,
    pub(super) rows: Filters,
}

impl Written {
    pub(super) fn check(self, text: &Text) -> Result<Rules, Fault> {
        let mut rules = Rules::default();
        for (table, names) in self.columns {
            let span = names.span();
            let mut list = ColumnList::new(&table, names.into_inner());
            if list.names.is_empty() {
                let problem =
                    format!("`columns` lists nothing for {table:?}; list the columns to take");
                return Err(text.error(span, problem));
            }
            list.origin = text.origin(span);
            rules.columns.push(list);
        }
        for (pattern, value) in &self.mask {
            let first = rules.masks.len();
            add_masks(pattern.get_ref(), value, &mut rules.masks)
                .map_err(|problem| text.error(pattern.span(), problem))?;
            rules.masks[first..].iter_mut().for_each(|it| it.origin = text.origin(pattern.span()));
            if self.mask_key.is_none() && rules.needs_key() {
                let problem = "the mask \"hash\" needs a key; add mask_key = \"${MASK_KEY}\" to this \
                               capture definition, and set that variable";
                return Err(text.error(pattern.span(), problem));
            }
        }
        for (table, conditions) in &self.rows {
            if conditions.is_empty() {
                let problem = "this filter of `rows` is empty; give a column and its value";
                return Err(text.error(table.span(), problem));
            }
            for (column, value) in conditions {
                let mut condition = condition(table.get_ref(), column.get_ref(), value)
                    .map_err(|problem| text.error(column.span(), problem))?;
                condition.origin = text.origin(column.span());
                rules.rows.push(condition);
            }
        }
        rules.key = self.mask_key.map(|written| key(&written, text)).transpose()?;
        Ok(rules)
    }
}

fn key(written: &Spanned<Value>, text: &Text) -> Result<MaskKey, Fault> {
    let Value::String(key) = written.get_ref() else {
        return Err(text.error(written.span(), "mask_key must be in quotes"));
    };
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if key.strip_prefix('$').is_some_and(is_name) {
        let problem = "mask_key looks like the name of a variable, which anybody could guess; to \
                       use that variable's value, put its name in braces, as in \"${MASK_KEY}\"";
        return Err(text.error(written.span(), problem));
    }
    let written = &Spanned::new(written.span(), key.clone());
    let key = text
        .expand(written)
        .and_then(|bytes| MaskKey::new(bytes).map_err(|error| text.error(written.span(), error)));
    match key {
        // A job that only extracts needs neither the variable nor the key in it.
        Err(fault) if written.get_ref().contains("${") => Ok(MaskKey::unknown(&fault)),
        key => key,
    }
}

fn add_masks(pattern: &str, value: &Value, masks: &mut Vec<MaskRule>) -> Result<(), String> {
    match value {
        Value::String(mask) => {
            // The text is not quoted, since it may be a key on the wrong line.
            let mask = mask.parse().map_err(|_| {
                format!(
                    "the value for {pattern:?} is not a mask; use \"hash\", \"null\", or \
                     \"last:N\" with N from 1 to 255"
                )
            })?;
            masks.push(MaskRule::new(pattern, mask));
            Ok(())
        }
        Value::Table(inner) if !inner.is_empty() => inner
            .iter()
            .try_for_each(|(name, value)| add_masks(&format!("{pattern}.{name}"), value, masks)),
        _ => Err(format!(
            "the mask of {pattern:?} must be \"hash\", \"null\" or \"last:N\", in quotes"
        )),
    }
}

fn condition(table: &str, column: &str, value: &Value) -> Result<Condition, String> {
    let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    if !is_literal(column) {
        return Err(format!("a filter needs the name of one column, and {column:?} has a *"));
    }
    if values.is_empty() {
        return Err(format!(
            "the list for {column:?} is empty, so no row would pass; give a value"
        ));
    }
    let literal = |value: &Value| match value {
        Value::Boolean(flag) => Ok(Literal::Bool(*flag)),
        Value::Integer(number) => Ok(Literal::Number(number.to_string())),
        Value::Float(number) if is_as_written(*number) => Ok(Literal::Number(number.to_string())),
        Value::Float(_) => {
            Err(format!("a value for {column:?} is too long a number; put it in quotes"))
        }
        Value::String(text) => Ok(Literal::Text(text.clone())),
        Value::Datetime(time) => Ok(Literal::Text(time.to_string())),
        Value::Array(_) | Value::Table(_) => Err(format!(
            "the filter on {column:?} must be a value or a list of values. If that is a table in a \
             schema, write \"{table}.{column}\" in quotes"
        )),
    };
    Ok(Condition::new(table, column, values.iter().map(literal).collect::<Result<Vec<_>, _>>()?))
}

/// TOML gives a fraction as a float, which keeps only so many digits.
fn is_as_written(number: f64) -> bool {
    let digits = number.abs().to_string().replace('.', "");
    number.is_finite() && digits.trim_matches('0').len() <= f64::DIGITS as usize
}
