//! The fixed layouts that are in force together: one for each table of a capture definition.
//!
//! The stored form is `"TJLS" | version u8 | omit invalid u8 | count u32 | layout ids`.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::BufMut;
use nom::Parser;
use nom::bytes::complete::take;
use nom::multi::length_count;
use nom::number::complete::le_u32;
use tjnl_model::{Operation, Value};

use super::head::Name;
use super::write::{write_blank, write_items};
use super::{Damage, Encoding, Form, Head, validity};
use crate::error::within_limit;
use crate::item::at;
use crate::parse::entirely;
use crate::table::flag;
use crate::{Error, Layout, LayoutId, RecordHead, Result};

const MAGIC: &[u8; 4] = b"TJLS";
const VERSION: u8 = 1;

/// The layouts that a message's fixed records are read under, named by their content. Immutable, and
/// cheap to clone.
#[derive(Clone, Debug)]
pub struct LayoutSet(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    id: LayoutId,
    stored: Vec<u8>,
    encoding: Encoding,
    omit_invalid: bool,
    slots: Vec<Slot>,
    by_name: HashMap<Name, usize>,
    by_id: HashMap<LayoutId, usize>,
}

/// A layout, and where its items lie among those of its record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub(crate) layout: Layout,
    pub(crate) name: Name,
    pub(super) items: Range<usize>,
    /// The length of all tables' items, where every record has them.
    pub(super) shared_bytes: Option<usize>,
}

impl Slot {
    /// The length of the items in its records.
    pub(crate) fn items_bytes(&self) -> usize {
        self.shared_bytes.unwrap_or(self.items.len())
    }
}

impl LayoutSet {
    /// The longest fixed record.
    pub const MAX_RECORD_BYTES: usize = 256 << 20;

    /// Joins fixed layouts of one encoding, each with a name of its own. Unless `omit_invalid`, every
    /// record holds the items of all of them, in this order.
    pub fn new(layouts: Vec<Layout>, omit_invalid: bool) -> Result<Self> {
        let forms = layouts.iter().map(Layout::form).collect::<Option<Vec<_>>>();
        let forms = forms.ok_or(Error::Malformed("a set holds a variable layout"))?;
        let encoding = forms.first().map(|form| form.encoding).unwrap_or_default();
        let shared_bytes = (!omit_invalid).then(|| layouts.iter().map(Layout::items_bytes).sum());
        let mut stored = [&MAGIC[..], &[VERSION, omit_invalid.into()]].concat();
        stored.put_u32_le(layouts.len() as u32);
        let (mut slots, mut by_name, mut by_id) = (Vec::new(), HashMap::new(), HashMap::new());
        let mut start = 0;
        for (index, (layout, form)) in layouts.iter().zip(forms).enumerate() {
            if form.encoding != encoding {
                return Err(Error::Malformed("a set mixes encodings"));
            }
            let (name, end) = (form.name_item(), start + layout.items_bytes());
            within_limit("fixed record", end, Self::MAX_RECORD_BYTES)?;
            if let Some(other) = by_name.insert(name, index) {
                return Err(Error::Setting(format!(
                    "tables {} and {} would both be named {:?} in records; give one an alias",
                    layouts[other].table(),
                    layout.table(),
                    form.name
                )));
            }
            by_id.insert(layout.id(), index);
            slots.push(Slot { layout: layout.clone(), name, items: start..end, shared_bytes });
            stored.put_slice(&layout.id().0);
            start = if omit_invalid { 0 } else { end };
        }
        let id = LayoutId::of(&stored);
        Ok(Self(Arc::new(Inner { id, stored, encoding, omit_invalid, slots, by_name, by_id })))
    }

    /// Reads the stored form. `layout` finds each layout that it names.
    pub fn parse<E: From<Error>>(
        bytes: &[u8],
        layout: impl FnMut(LayoutId) -> std::result::Result<Layout, E>,
    ) -> std::result::Result<Self, E> {
        match bytes.strip_prefix(MAGIC) {
            Some(&[version, ..]) if version > VERSION => {
                return Err(Error::Newer { what: "set of layouts", version }.into());
            }
            Some([VERSION, ..]) => {}
            _ => return Err(Error::damaged(0, "it is not a set of layouts").into()),
        }
        let id = take(8u8).map(|id| LayoutId(at(id, 0)));
        let (_, omit_invalid, ids) =
            entirely(bytes, |input| (take(5u8), flag, length_count(le_u32, id)).parse(input))?;
        let layouts = ids.into_iter().map(layout).collect::<std::result::Result<_, _>>()?;
        Ok(Self::new(layouts, omit_invalid)?)
    }

    /// The name under which a queue keeps the set with this id.
    pub fn attachment_name(id: LayoutId) -> String {
        format!("layoutset-{id}")
    }

    /// What journal headers call it.
    pub fn id(&self) -> LayoutId {
        self.0.id
    }

    /// The stored form.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0.stored
    }

    /// The encoding of all its layouts.
    pub fn encoding(&self) -> Encoding {
        self.0.encoding
    }

    /// Whether a record holds only the items of its own table.
    pub fn omit_invalid(&self) -> bool {
        self.0.omit_invalid
    }

    /// Its layouts, in order.
    pub fn layouts(&self) -> impl Iterator<Item = (&Layout, &Form)> {
        self.0.slots.iter().map(|slot| (&slot.layout, slot.form()))
    }

    /// Whether this layout is one of them.
    pub fn contains(&self, layout: LayoutId) -> bool {
        self.0.by_id.contains_key(&layout)
    }

    /// The layout of a record of this set.
    pub fn layout_of(&self, record: &[u8]) -> Result<&Layout> {
        Ok(&self.find(record)?.1.layout)
    }

    /// How many bytes of a record come before its columns.
    pub fn head_bytes(&self) -> usize {
        Head::bytes(self.0.encoding.framing)
    }

    /// Appends a record of `values`: one for each column, or none for a truncate. Returns the first item
    /// that had to be marked damaged.
    pub fn write_record(
        &self,
        out: &mut Vec<u8>,
        head: &RecordHead,
        values: &[Value<'_>],
    ) -> Result<Option<Damage>> {
        self.write_rows(out, head, values, &[])
    }

    /// As [`write_record`](Self::write_record), for an update under a layout
    /// [with old rows](Layout::with_old_rows).
    pub fn write_update(
        &self,
        out: &mut Vec<u8>,
        head: &RecordHead,
        old: &[Value<'_>],
        new: &[Value<'_>],
    ) -> Result<Option<Damage>> {
        if old.len() != new.len() {
            return Err(Error::Arity { values: old.len(), columns: new.len() });
        }
        self.write_rows(out, head, new, old)
    }

    fn write_rows(
        &self,
        out: &mut Vec<u8>,
        head: &RecordHead,
        values: &[Value<'_>],
        old: &[Value<'_>],
    ) -> Result<Option<Damage>> {
        let Inner { encoding, omit_invalid, ref slots, ref by_id, .. } = *self.0;
        let &own = by_id.get(&head.layout).ok_or(Error::NoLayout(head.layout))?;
        let has_columns = head.operation != Operation::Truncate;
        let columns = slots[own].layout.valid_columns(head.operation);
        let width = if has_columns { slots[own].form().items.len() } else { 0 };
        if (values.len(), old.len()) != (width, columns - width) {
            return Err(Error::Arity { values: values.len() + old.len(), columns });
        }
        let (start, mut damage) = (out.len(), None);
        Head::write(out, encoding, &slots[own].name, head, columns)?;
        for index in if omit_invalid { own..own + 1 } else { 0..slots.len() } {
            let slot = &slots[index];
            for row in &[values, old][..1 + usize::from(slot.layout.has_old_rows())] {
                if index == own && !row.is_empty() {
                    damage = damage.or(write_items(out, slot.layout.table(), slot.form(), row));
                } else if has_columns || !omit_invalid {
                    for item in &slot.form().items {
                        write_blank(out, encoding, *item, validity::INVALID);
                    }
                }
            }
        }
        encoding.framing.set_length(&mut out[start..]);
        Ok(damage)
    }

    pub(crate) fn slots(&self) -> &[Slot] {
        &self.0.slots
    }

    pub(crate) fn find(&self, record: &[u8]) -> Result<(Head, &Slot)> {
        let head = Head::parse(record, self.0.encoding.framing);
        let head = head.ok_or_else(|| Error::damaged(0, "a record lacks its system items"))?;
        match self.0.by_name.get(&head.name) {
            Some(&index) => Ok((head, &self.0.slots[index])),
            None => Err(Error::damaged(0, "a record names a table that its layouts lack")),
        }
    }
}

impl Slot {
    pub(crate) fn form(&self) -> &Form {
        self.layout.form().expect("a set holds only fixed layouts")
    }
}
