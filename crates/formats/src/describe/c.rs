//! A C header of packed structures.

use tjnl_codec::fixed::{ByteOrder, Framing, ItemType, LayoutSet, SYSTEM_ITEMS};

use super::{Names, body_bytes, commented, encoding_notes, name_bytes, offsets, rows, table_title};

/// What every C compiler tells apart, less the longest prefix.
const MAX_NAME_BYTES: usize = 50;
const TABLE_ITEM_BYTES: usize = 38;

/// A `struct tjnl_t_TABLE` for each layout of the set, and macros that read its fields.
pub fn c_header(set: &LayoutSet) -> String {
    let framing = set.encoding().framing;
    let mut text = format!(
        "/* Fixed records of tjnl. Made by {}; do not edit.\n",
        tjnl_model::Remedy::DescribeLayout
    );
    encoding_notes(set).iter().for_each(|line| text += &format!(" * {line}\n"));
    text += &format!(
        " */\n#ifndef TJNL_LAYOUT_H\n#define TJNL_LAYOUT_H\n\n\
         #include <assert.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <string.h>\n\n\
         #define TJNL_BIG_ENDIAN {}\n#define TJNL_MAX_RECORD {}\n\n{}\n#pragma pack(push, 1)\n\n\
         struct tjnl_head {{\n    uint32_t length;\n    uint16_t count;\n",
        u8::from(framing.byte_order == ByteOrder::Big),
        set.head_bytes() + body_bytes(set),
        include_str!("prelude.h"),
    );
    SYSTEM_ITEMS.iter().for_each(|(name, item)| text += &(member(framing, *item, name) + "\n"));
    text += "};\n";

    let mut tables = Names::new(MAX_NAME_BYTES, '_');
    for (((layout, form), offset), number) in set.layouts().zip(offsets(set)).zip(1..) {
        let name = tables.identifier(&form.name, number);
        text += &format!(
            "\n/* {} */\n#define TJNL_TABLE_{} \"{}\"\nstruct tjnl_t_{name} {{\n    struct tjnl_head head;\n",
            table_title(layout.table()),
            name.to_uppercase(),
            literal(name_bytes(form)),
        );
        if offset > 0 {
            text += &format!("    uint8_t other_tables[{offset}];\n");
        }
        let (mut columns, mut members) = (Names::new(MAX_NAME_BYTES, '_'), Vec::new());
        for ((column, item), number) in layout.table().columns().iter().zip(&form.items).zip(1..) {
            members.push((columns.identifier(&column.name, number), item, commented(&column.name)));
        }
        for (prefix, which) in [("c", ""), ("o", "old ")].iter().take(rows(layout)) {
            for (name, item, comment) in &members {
                let member = member(framing, **item, &format!("{prefix}_{name}"));
                text += &format!("{member} /* {item}: {which}{comment} */\n");
            }
        }
        let bytes = set.head_bytes() + offset + layout.items_bytes();
        text +=
            &format!("}};\nstatic_assert(sizeof(struct tjnl_t_{name}) == {bytes}, \"padding\");\n");
    }
    text + "\n#pragma pack(pop)\n\n#endif\n"
}

fn member(framing: Framing, item: ItemType, name: &str) -> String {
    let prefix = if framing.tags { "uint8_t tag[3], validity;" } else { "uint16_t validity;" };
    let (count, bytes) = match item.is_varying() {
        true => ("uint16_t length; ", item.data_bytes() - 2),
        false => ("", item.data_bytes()),
    };
    let value = match item {
        ItemType::SmallInt => "int16_t value".to_owned(),
        ItemType::Integer => "int32_t value".to_owned(),
        ItemType::BigInt => "int64_t value".to_owned(),
        ItemType::Real => "float value".to_owned(),
        ItemType::Double => "double value".to_owned(),
        ItemType::Char(_) | ItemType::VarChar(_) => format!("char value[{bytes}]"),
        _ => format!("uint8_t value[{bytes}]"),
    };
    format!("    struct {{ {prefix} {count}{value}; }} {name};")
}

/// The table item with its padding. An octal escape ends after three digits, whatever follows it.
fn literal(mut bytes: Vec<u8>) -> String {
    bytes.resize(TABLE_ITEM_BYTES, b' ');
    let spell = |byte: u8| match byte.is_ascii_alphanumeric() || b" _.-".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("\\{byte:03o}"),
    };
    bytes.into_iter().map(spell).collect()
}
