//! Short names for rules, which a journal stores to notice that they have changed. Each is 0 where there
//! is no rule, and none depends on the order in which rules were written.

use ring::digest::{SHA256, digest};
use serde_json::{Value as Json, json};
use tjnl_model::rules::{ColumnList, Condition, Literal, Mask, Rules};
use tjnl_model::scope::Definition;
use tjnl_model::{Fault, Table};

/// All that a definition hides of any table.
pub(crate) fn of_definition(definition: &Definition) -> Result<u64, Fault> {
    let rules = &definition.rules;
    if rules.is_empty() {
        return Ok(0);
    }
    let masks = rules.masks.iter().map(|rule| json!(["mask", rule.pattern, rule.mask.to_string()]));
    let lists = rules.columns.iter().map(|it| json!([it.table, list(it)]));
    let conditions = rules.rows.iter().map(|it| json!([it.table, condition(it)]));
    let exclusions = definition.exclude_columns.iter().map(|pattern| json!(["exclude", pattern]));
    let key = key(rules, rules.needs_key())?;
    Ok(of_all(masks.chain(lists).chain(conditions).chain(exclusions).chain(key)))
}

/// What its rules do to this table.
pub(crate) fn of_table(definition: &Definition, table: &Table) -> Result<u64, Fault> {
    let (schema, name, rules) = (table.schema(), table.name(), &definition.rules);
    let names = table.columns().iter().map(|column| column.name.as_str());
    let masked =
        names.filter_map(|column| Some((column, rules.mask_of((schema, name, column))?.mask)));
    let masked: Vec<_> = masked.filter(|(it, _)| definition.has_column(schema, name, it)).collect();
    let key = key(rules, masked.iter().any(|(_, mask)| *mask == Mask::Hash))?;
    let masks = masked.iter().map(|(column, mask)| json!(["mask", column, mask.to_string()]));
    let lists = rules.lists_for(schema, name).map(list);
    Ok(of_all(
        masks.chain(lists).chain(rules.conditions_for(schema, name).map(condition)).chain(key),
    ))
}

/// Which rows of this table they take.
pub(crate) fn of_filter(rules: &Rules, table: &Table) -> u64 {
    of_all(rules.conditions_for(table.schema(), table.name()).map(condition))
}

fn key(rules: &Rules, is_used: bool) -> Result<Option<Json>, Fault> {
    is_used.then(|| Ok(json!(["key", rules.key()?.fingerprint()?]))).transpose()
}

fn list(list: &ColumnList) -> Json {
    json!(["columns", of_all(list.names.iter().map(|name| json!(name)))])
}

fn condition(condition: &Condition) -> Json {
    let literal = |literal: &Literal| match literal {
        Literal::Bool(flag) => json!(flag),
        Literal::Number(digits) => json!([digits]),
        Literal::Text(text) => json!(text),
    };
    json!(["rows", condition.column, of_all(condition.values.iter().map(literal))])
}

fn of_all(parts: impl Iterator<Item = Json>) -> u64 {
    let mut lines: Vec<_> = parts.map(|part| part.to_string()).collect();
    if lines.is_empty() {
        return 0;
    }
    lines.sort_unstable();
    let hash = digest(&SHA256, lines.join("\n").as_bytes());
    u64::from_be_bytes(std::array::from_fn(|index| hash.as_ref()[index])).max(1)
}
