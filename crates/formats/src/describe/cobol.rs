//! A COBOL copybook, which is valid in both the fixed and the free source format.

use tjnl_codec::fixed::{ByteOrder, Form, Framing, ItemType, LayoutSet, validity};
use tjnl_model::{Column, Table};

use super::{Names, body_bytes, commented, encoding_notes, name_bytes, table_title};

/// COBOL's limit of 30, less the longest prefix.
const MAX_NAME_BYTES: usize = 25;
const COMMENT_BYTES: usize = 72 - 9;

const GUIDE: [&str; 6] = [
    "A table's items are the group T-table, where IS-table is true.",
    "C-column holds the data, L-column its length in bytes if it",
    "varies, and V-column its validity, in hex: 00 valid, FF NULL,",
    "FE not this record's, FD damaged, FC unchanged, FB not",
    "supplied, and for a decimal FA NaN, F9 infinity, F8 minus",
    "infinity. Binary items use their whole range: do not truncate.",
];

/// The record `TJNL-RECORD`, which any record of the set can be read into.
pub fn copybook(set: &LayoutSet) -> String {
    let mut book = Copybook { text: String::new(), framing: set.encoding().framing };
    book.comment(&format!(
        "Fixed records of tjnl. Made by {}; do not edit.",
        tjnl_model::Remedy::DescribeLayout
    ));
    encoding_notes(set).iter().map(String::as_str).chain(GUIDE).for_each(|line| book.comment(line));

    let mut names = Names::new(MAX_NAME_BYTES, '-');
    let names: Vec<_> = (set.layouts().zip(1..))
        .map(|((_, form), number)| names.identifier(&form.name, number).to_uppercase())
        .collect();
    book.head(set, &names);
    if set.omit_invalid() && body_bytes(set) > 0 {
        book.entry(1, "05  TJNL-ITEMS", &format!("PIC X({})", body_bytes(set)));
    }
    for ((layout, form), name) in set.layouts().zip(&names).filter(|(l, _)| !l.1.items.is_empty()) {
        book.comment(&table_title(layout.table()));
        let clause = if set.omit_invalid() { "REDEFINES TJNL-ITEMS" } else { "" };
        if layout.has_old_rows() {
            // The two groups have the same names inside, so `C-TOTAL OF T-ORDERS` stays the new value.
            book.entry(1, &format!("05  R-{name}"), clause);
            for group in ["T", "O"] {
                book.entry(1, &format!("07  {group}-{name}"), "");
                book.row(layout.table(), form);
            }
        } else {
            book.entry(1, &format!("05  T-{name}"), clause);
            book.row(layout.table(), form);
        }
    }
    book.text
}

struct Copybook {
    text: String,
    framing: Framing,
}

impl Copybook {
    fn head(&mut self, set: &LayoutSet, names: &[String]) {
        let prefix = format!("PIC X({})", self.framing.prefix_bytes());
        self.entry(0, "01  TJNL-RECORD", "");
        self.entry(1, "05  TJNL-LENGTH", &self.binary("9(9)"));
        self.entry(1, "05  TJNL-COUNT", &self.binary("9(4)"));
        self.entry(1, "05  FILLER", &prefix);
        self.entry(1, "05  TJNL-TABLE", "PIC X(38)");
        for ((_, form), name) in set.layouts().zip(names) {
            self.entry(
                2,
                &format!("88  IS-{name}"),
                &format!("VALUE {}", literal(name_bytes(form))),
            );
        }
        self.entry(1, "05  FILLER", &prefix);
        self.entry(1, "05  TJNL-OPERATION", &self.binary("S9(4)"));
        for (name, code) in ["INSERT", "UPDATE", "DELETE", "TRUNCATE", "SNAPSHOT"].iter().zip(1..) {
            self.entry(2, &format!("88  TJNL-{name}"), &format!("VALUE {code}"));
        }
        self.entry(1, "05  FILLER", &prefix);
        self.entry(1, "05  TJNL-TIME", "PIC X(16)");
        self.entry(1, "05  FILLER", &prefix);
        self.entry(1, "05  TJNL-TRANSACTION", &self.binary("9(18)"));
    }

    fn row(&mut self, table: &Table, form: &Form) {
        let mut names = Names::new(MAX_NAME_BYTES, '-');
        for ((column, item), number) in table.columns().iter().zip(&form.items).zip(1..) {
            self.item(&names.identifier(&column.name, number).to_uppercase(), column, *item);
        }
    }

    fn item(&mut self, name: &str, column: &Column, item: ItemType) {
        self.comment(&format!("  {item}: {}", commented(&column.name)));
        if self.framing.tags {
            self.entry(2, "10  FILLER", "PIC X(3)");
        }
        self.entry(2, &format!("10  V-{name}"), if self.framing.tags { "PIC X" } else { "PIC XX" });
        for (condition, code) in [("OK", validity::VALID), ("NULL", validity::NULL)] {
            let bytes = self.framing.byte_order.arrange([code, 0]);
            let value = if self.framing.tags { hex(&[code]) } else { hex(&bytes) };
            self.entry(3, &format!("88  {condition}-{name}"), &format!("VALUE {value}"));
        }
        if item.is_varying() {
            self.entry(2, &format!("10  L-{name}"), &self.binary("9(4)"));
        }
        let picture = match item {
            ItemType::SmallInt => self.binary("S9(4)"),
            ItemType::Integer => self.binary("S9(9)"),
            ItemType::BigInt => self.binary("S9(18)"),
            ItemType::Real => "COMP-1".to_owned(),
            ItemType::Double => "COMP-2".to_owned(),
            ItemType::Packed(precision, scale) => format!("{} COMP-3", digits(precision, scale)),
            ItemType::Zoned(precision, scale) => {
                format!("{} SIGN LEADING SEPARATE", digits(precision, scale))
            }
            _ => format!("PIC X({})", item.data_bytes() - if item.is_varying() { 2 } else { 0 }),
        };
        self.entry(2, &format!("10  C-{name}"), &picture);
    }

    /// COMP is big-endian, and COMP-5 has the order of the machine.
    fn binary(&self, picture: &str) -> String {
        let usage = if self.framing.byte_order == ByteOrder::Big { "COMP" } else { "COMP-5" };
        format!("PIC {picture} {usage}")
    }

    /// Puts the clause on a line of its own where it would pass column 72.
    fn entry(&mut self, depth: usize, name: &str, clause: &str) {
        let start = format!("{:indent$}{name}", "", indent = 7 + 4 * depth);
        let line = format!("{start:43} {clause}");
        let line = match line.trim_end() {
            short if short.len() < 72 => short.to_owned(),
            _ => format!("{start}\n{:23}{clause}", ""),
        };
        self.text += &(line + ".\n");
    }

    fn comment(&mut self, text: &str) {
        self.text += &format!("      *> {}\n", &text[..text.floor_char_boundary(COMMENT_BYTES)]);
    }
}

fn digits(precision: u8, scale: u8) -> String {
    match (precision - scale, scale) {
        (whole, 0) => format!("PIC S9({whole})"),
        (0, places) => format!("PIC SV9({places})"),
        (whole, places) => format!("PIC S9({whole})V9({places})"),
    }
}

fn literal(bytes: Vec<u8>) -> String {
    match bytes.iter().all(|byte| matches!(byte, b' ' | b'!' | b'#'..=b'~')) {
        _ if bytes.is_empty() => "SPACES".to_owned(),
        true => format!("\"{}\"", String::from_utf8_lossy(&bytes)),
        false => bytes.chunks(19).map(hex).collect::<Vec<_>>().join(&format!("\n{:27}& ", "")),
    }
}

fn hex(bytes: &[u8]) -> String {
    format!("X\"{}\"", bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>())
}
