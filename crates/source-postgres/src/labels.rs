//! Finds the enum labels in rows that their table's form does not have.
//!
//! A label that is added, used and renamed between two looks leaves no other trace.

use std::collections::HashSet;

use tjnl_model::Fault;

use crate::form::Form;
use crate::installation::Sql;
use crate::layout::FIRST_USER_OID;
use crate::ledger::Sighting;
use crate::pgoutput::{Field, Relation, Tuple};

/// The columns of one table that hold an enum, or arrays of one.
#[derive(Default)]
pub(crate) struct Labels(Vec<EnumColumn>);

struct EnumColumn {
    index: usize,
    type_oid: u32,
    /// How many arrays lie around a label.
    depth: u32,
    known: HashSet<Vec<u8>>,
}

impl Labels {
    pub(crate) fn of(
        sql: &mut dyn Sql,
        relation: &Relation,
        form: &Form,
        is_captured: impl Fn(usize) -> bool,
    ) -> Result<Self, Fault> {
        let mut columns = Vec::new();
        for (index, attribute) in relation.attributes.iter().enumerate() {
            if attribute.type_oid < FIRST_USER_OID || !is_captured(index) {
                continue;
            }
            let found = sql.rows(&format!(
                "WITH RECURSIVE chain(id, depth) AS (
                     SELECT {}::oid, 0
                     UNION ALL SELECT CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                                      depth + (typtype <> 'd')::int
                     FROM chain JOIN pg_type ON oid = id)
                 SELECT id, depth FROM chain JOIN pg_type ON oid = id AND typtype = 'e'",
                attribute.type_oid
            ))?;
            if let Some(row) = found.first() {
                let (type_oid, depth) = (row.parse(0)?, row.parse(1)?);
                let labels =
                    form.types.iter().filter(|t| t.oid == type_oid).flat_map(|t| &t.labels);
                let known = labels.map(|(label, _)| label.clone().into_bytes()).collect();
                columns.push(EnumColumn { index, type_oid, depth, known });
            }
        }
        Ok(Self(columns))
    }

    /// Gives each label of this row that is new to `found`, once.
    pub(crate) fn inspect(&mut self, mut row: Tuple<'_>, found: &mut dyn FnMut(Sighting)) {
        let mut next = 0;
        for column in &mut self.0 {
            if let Some(Field::Text(text)) = row.nth(column.index - next) {
                column.inspect(text, column.depth, found);
            }
            next = column.index + 1;
        }
    }
}

impl EnumColumn {
    fn inspect(&mut self, text: &[u8], depth: u32, found: &mut dyn FnMut(Sighting)) {
        if depth > 0 {
            elements(text).iter().for_each(|element| self.inspect(element, depth - 1, found));
        } else if !self.known.contains(text) {
            self.known.insert(text.to_vec());
            let label = String::from_utf8_lossy(text).into_owned();
            found(Sighting::Label { type_oid: self.type_oid, label });
        }
    }
}

/// The elements of an array's text that are not NULL, in any number of dimensions.
fn elements(array: &[u8]) -> Vec<Vec<u8>> {
    let (mut all, mut element, mut is_quoted) = (Vec::new(), Vec::new(), false);
    // Bounds, such as `[0:1]=`, may come first.
    let mut bytes = array.iter().copied().skip_while(|&byte| byte != b'{');
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => element.extend(bytes.next()),
            b'"' if is_quoted => {
                all.push(std::mem::take(&mut element));
                is_quoted = false;
            }
            b'"' => is_quoted = true,
            b'{' | b'}' | b',' if !is_quoted => {
                let bare = std::mem::take(&mut element);
                all.extend(Some(bare).filter(|bare| !bare.is_empty() && bare != b"NULL"));
            }
            _ => element.push(byte),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elements_are_found_through_bounds_quotes_and_dimensions() {
        let found = elements(br#"[0:1][1:3]={{a,NULL,"NULL"},{"","b\"\\,}",c}}"#);
        assert_eq!(found, [&b"a"[..], b"NULL", b"", br#"b"\,}"#, b"c"]);
    }
}
