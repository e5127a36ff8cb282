//! Layouts as data.

use serde_json::{Value, json};
use tjnl_codec::Layout;
use tjnl_codec::fixed::{Framing, ItemType, LayoutSet, SYSTEM_ITEMS};

use super::{body_bytes, offsets, order_name};
use crate::flat;

/// A record's length and count.
const PREFIX_BYTES: usize = 6;

/// A JSON document of the tables and their columns. If they are the layouts of a fixed `set`, it also
/// gives each item's type, and where its validity and its data lie from the start of the record.
pub fn json(layouts: &[Layout], set: Option<&LayoutSet>) -> String {
    let mut tables: Vec<_> = layouts.iter().map(table).collect();
    let mut document = json!({"layout": if set.is_some() { "fixed" } else { "variable" }});
    if let Some(set) = set {
        let (encoding, mut offset) = (set.encoding(), PREFIX_BYTES);
        document["tags"] = encoding.framing.tags.into();
        document["byte_order"] = order_name(encoding.framing.byte_order).into();
        document["code_set"] = encoding.code_set.to_string().into();
        document["time_zone_minutes"] = encoding.zone_minutes.into();
        document["omit_invalid"] = set.omit_invalid().into();
        document["system_items"] = Value::from_iter(SYSTEM_ITEMS.map(|(name, item)| {
            let mut described = json!({"name": name});
            place(&mut described, encoding.framing, item, &mut offset);
            described
        }));
        for ((table, (_, form)), start) in tables.iter_mut().zip(set.layouts()).zip(offsets(set)) {
            let mut offset = set.head_bytes() + start;
            for (index, item) in form.items.iter().enumerate() {
                place(&mut table["columns"][index], encoding.framing, *item, &mut offset);
            }
            let shared = set.head_bytes() + body_bytes(set);
            table["record_name"] = form.name.clone().into();
            table["record_bytes"] = if set.omit_invalid() { offset } else { shared }.into();
        }
    }
    document["tables"] = tables.into();
    format!("{document:#}\n")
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
        "file": flat::file_stem(table),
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
