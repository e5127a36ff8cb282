//! Which of a journal's tables are a queue's, given that its rules may have changed since capture.
//!
//! A queue takes at most one member of a family, and never gets more than its present rules allow.

use tjnl_model::scope::Definition;
use tjnl_model::{Fault, Table};

use crate::tag::{Description, Tag};
use crate::{Rendering, digests};

/// A queue, as a journal knows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient {
    queue: String,
    digest: u64,
}

/// What a queue gets of the changes that bear one table of the journal.
#[derive(Clone, Debug)]
pub enum Share {
    /// None, since they are for others.
    Nothing,
    /// All that the rendering lets through. It does nothing unless the rules have changed.
    Rows {
        /// What is left to do.
        rendering: Box<Rendering>,
        /// Whether they go on from what the queue has been sent of the table. If not, a replay is wrong
        /// until the table has been sent anew.
        is_continuous: bool,
    },
    /// Only truncates, since capture kept no form of the rows that the present rules can be applied to.
    Missed {
        /// Whether they were captured for this queue, and it is not a new one.
        is_owed: bool,
    },
}

/// How a queue's rules for a table differ from those that capture last had.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Difference {
    /// They are the same, and only the queue is new.
    pub is_new_queue: bool,
    /// Changes that were captured before cannot be sent under them.
    pub misses_changes: bool,
    /// The table had a filter, and has none.
    pub is_unfiltered: bool,
    /// The columns that had a mask, and are sent without one.
    pub unmasked: Vec<String>,
}

impl Recipient {
    /// Fails if the definition needs a key that is not known.
    pub fn new(queue: &str, definition: &Definition) -> Result<Self, Fault> {
        Ok(Self::with_digest(queue, digests::of_definition(definition)?))
    }

    /// As it was when it gave this [digest](Self::digest).
    pub fn with_digest(queue: &str, digest: u64) -> Self {
        Self { queue: queue.to_ascii_uppercase(), digest }
    }

    /// Names its rules, and may be stored. With the filters, it decides which changes the queue gets.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// Its share of a table of the journal that the definition takes.
    pub fn share(&self, definition: &Definition, table: &Table) -> Result<Share, Fault> {
        let tag = Tag::of(table)?;
        if let Some(place) = tag.place {
            match self.choose(&tag, definition, table) {
                Some(chosen) if chosen == place => {}
                None if place == 0 => {
                    return Ok(Share::Missed {
                        is_owed: tag.members.iter().any(|it| self.is_in(it)),
                    });
                }
                _ => return Ok(Share::Nothing),
            }
        }
        let rendering = Box::new(Rendering::new(definition, table)?);
        let is_current =
            tag.own().map_or(0, |own| own.rules) == digests::of_table(definition, table)?;
        let is_as_captured = tag.own().is_some_and(|own| self.is_in(own))
            && !rendering.alters_rows()
            && rendering.kept_columns().is_none();
        Ok(Share::Rows { rendering, is_continuous: is_current || is_as_captured })
    }

    /// How the definition differs from what the current form of a table in the journal was made for.
    pub fn difference(
        &self,
        definition: &Definition,
        head: &Table,
    ) -> Result<Option<Difference>, Fault> {
        let (tag, rules) = (Tag::of(head)?, digests::of_table(definition, head)?);
        if tag.members.is_empty() {
            return Ok((rules != 0).then(Difference::default));
        }
        let chosen = self.choose(&tag, definition, head).map(|place| &tag.members[place]);
        let Some(own) = tag.members.iter().find(|member| self.is_in(member)) else {
            let is_new_queue = chosen.is_some_and(|member| member.rules == rules);
            let difference = Difference { is_new_queue, ..Difference::default() };
            return Ok((rules != 0 || !is_new_queue).then_some(difference));
        };
        let misses_changes = chosen.is_none();
        Ok((own.rules != rules)
            .then(|| Difference { misses_changes, ..loosening(definition, head, &[own]) }))
    }

    /// As [`difference`](Self::difference), for a definition that has no queue. It may have been any of
    /// those that capture last had.
    pub fn difference_from_all(
        &self,
        definition: &Definition,
        head: &Table,
    ) -> Result<Option<Difference>, Fault> {
        let tag = Tag::of(head)?;
        let is_known = tag.members.iter().any(|member| member.definitions.contains(&self.digest));
        let difference = loosening(definition, head, &tag.members.iter().collect::<Vec<_>>());
        Ok((!is_known && difference != Difference::default()).then_some(difference))
    }

    /// Whether a table of the journal was made for its rules, among others.
    pub fn is_known_to(&self, head: &Table) -> bool {
        let is_its = |member: &Description| member.definitions.contains(&self.digest);
        Tag::of(head).is_ok_and(|tag| tag.members.iter().any(is_its))
    }

    /// The place of the best member for it. Every table of one family gives the same.
    fn choose(&self, tag: &Tag, definition: &Definition, table: &Table) -> Option<usize> {
        let filter = digests::of_filter(&definition.rules, table);
        let find = |is_it: &dyn Fn(&Description) -> bool| tag.members.iter().position(is_it);
        // A filter can be added to rows that had none, provided that it reads no masked column.
        let can_be_filtered = |member: &Description| {
            let is_read =
                |it: &String| definition.rules.filters_on((table.schema(), table.name(), it));
            member.filter == 0 && !member.masks.keys().any(is_read)
        };
        find(&|member| self.is_in(member) && member.filter == filter)
            .or_else(|| find(&|member| member.definitions.contains(&self.digest)))
            .or_else(|| find(&|member| member.rules == 0))
            .or_else(|| find(&|member| self.is_in(member) && can_be_filtered(member)))
    }

    fn is_in(&self, member: &Description) -> bool {
        member.queues.contains(&self.queue)
    }
}

/// What some of these members hid, and the definition does not.
fn loosening(definition: &Definition, head: &Table, members: &[&Description]) -> Difference {
    let (schema, name, rules) = (head.schema(), head.name(), &definition.rules);
    let is_unmasked = |column: &&String| {
        definition.has_column(schema, name, column)
            && rules.mask_of((schema, name, column)).is_none()
    };
    Difference {
        is_unfiltered: members.iter().any(|it| it.filter != 0)
            && digests::of_filter(rules, head) == 0,
        unmasked: members
            .iter()
            .flat_map(|it| it.masks.keys())
            .filter(is_unmasked)
            .cloned()
            .collect(),
        ..Difference::default()
    }
}
