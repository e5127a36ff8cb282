//! Layouts as data.

use serde_json::{Value, json};
use tjnl_codec::Layout;
use tjnl_codec::fixed::{Framing, ItemType, LayoutSet, SYSTEM_ITEMS};

use super::{body_bytes, offsets, order_name};
use crate::flat::Sheet;

/// A record's length and count.
const PREFIX_BYTES: usize = 6;

/// A JSON document of the tables of variable layouts, and of their columns.
pub fn json(layouts: &[Layout]) -> String {
    let tables = Value::from_iter(layouts.iter().map(table));
    text(&json!({"layout": "variable", "tables": tables}))
}

/// As [`json()`], with each item's type, and where its validity and its data lie from the start of the
/// record.
pub fn fixed_json(set: &LayoutSet) -> String {
    let (encoding, mut offset) = (set.encoding(), PREFIX_BYTES);
    let system_items = SYSTEM_ITEMS.map(|(name, item)| {
        let mut described = json!({"name": name});
        place(&mut described, encoding.framing, item, &mut offset);
        described
    });
    let shared_bytes = set.head_bytes() + body_bytes(set);
    let tables = set.layouts().zip(offsets(set)).map(|((layout, form), start)| {
        let (mut table, mut offset) = (table(layout), set.head_bytes() + start);
        for (index, item) in form.items.iter().enumerate() {
            place(&mut table["columns"][index], encoding.framing, *item, &mut offset);
        }
        for (index, item) in form.items.iter().enumerate().filter(|_| layout.has_old_rows()) {
            place(&mut table["columns"][index]["old"], encoding.framing, *item, &mut offset);
        }
        table["record_name"] = form.name.clone().into();
        table["record_bytes"] = if set.omit_invalid() { offset } else { shared_bytes }.into();
        table
    });
    let document = json!({
        "layout": "fixed",
        "tags": encoding.framing.tags,
        "byte_order": order_name(encoding.framing.byte_order),
        "code_set": encoding.code_set.to_string(),
        "time_zone_minutes": encoding.zone_minutes,
        "omit_invalid": set.omit_invalid(),
        "system_items": system_items,
        "tables": Value::from_iter(tables),
    });
    text(&document)
}

fn text(document: &Value) -> String {
    tjnl_model::printable_json(&format!("{document:#}\n")).into_owned()
}

fn table(layout: &Layout) -> Value {
    let table = layout.table();
    let columns = table.columns().iter().map(|column| {
        json!({
            "name": column.name,
            "type": column.column_type.to_string(),
            "key": column.key,
            "source_type": column.source_type,
        })
    });
    json!({
        "id": layout.id().to_string(),
        "system": layout.origin(),
        "schema": table.schema(),
        "table": table.name(),
        "file": Sheet::of(layout).stem,
        "old_rows": layout.has_old_rows(),
        "columns": Value::from_iter(columns),
    })
}

fn place(described: &mut Value, framing: Framing, item: ItemType, offset: &mut usize) {
    described["item"] = item.to_string().into();
    described["code"] = item.code().into();
    described["validity_offset"] = (*offset + if framing.tags { 3 } else { 0 }).into();
    described["offset"] = (*offset + framing.prefix_bytes()).into();
    described["bytes"] = item.data_bytes().into();
    *offset += framing.item_bytes(item);
}
