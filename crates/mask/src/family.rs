//! The forms in which one table's changes are journaled, where its definitions differ in what they hide.

use tjnl_model::journal::JournalWrite;
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::{Fault, FaultKind, Table};

use crate::tag::{Description, Tag};
use crate::{Rendering, digests};

/// All for whom a journal is kept: a scope's definitions, and the queues that name them.
#[derive(Clone, Debug)]
pub struct Audience(Vec<Reader>);

#[derive(Clone, Debug)]
struct Reader {
    queue: Option<String>,
    definition: Definition,
    digest: u64,
}

/// The tables that a journal holds for one table of the source.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Family {
    /// The source's own columns, and who gets what of them. It never has a change.
    pub head: Table,
    /// Each change is journaled once for each of these.
    pub members: Vec<Member>,
}

/// One form of a table. Definitions that hide the same things share it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Member {
    /// What its changes are journaled under.
    pub table: Table,
    /// Makes them from the source's.
    pub rendering: Rendering,
    /// The queues that it is for, in upper case.
    pub queues: Vec<String>,
    /// Whether these queues must not get its rows.
    pub is_barred: bool,
}

/// The readers that share a member, and the columns that they take.
struct Group<'a> {
    rules: u64,
    kept: Vec<bool>,
    is_barred: bool,
    readers: Vec<&'a Reader>,
}

impl Audience {
    /// Fails if a definition needs a key that is not known.
    pub fn new<'a>(
        scope: &'a Scope,
        queues: impl IntoIterator<Item = (&'a str, &'a Definition)>,
    ) -> Result<Self, Fault> {
        let named = queues.into_iter().map(|(name, it)| (Some(name.to_ascii_uppercase()), it));
        let reader = |(queue, definition): (_, &Definition)| {
            let digest = digests::of_definition(definition)?;
            Ok(Reader { queue, definition: definition.clone(), digest })
        };
        let all = scope.definitions().map(|definition| (None, definition)).chain(named);
        all.map(reader).collect::<Result<_, Fault>>().map(Self)
    }

    /// The family of a table of the source, of which the scope takes `captured`. `None` if no rule bears
    /// on it, and no queue `is_barred` from its rows. The empty name stands for definitions with none.
    pub fn family(
        &self,
        table: &Table,
        captured: &Table,
        is_barred: impl Fn(&str) -> bool,
    ) -> Result<Option<Family>, Fault> {
        let is_plain = |it: &Reader| it.digest == 0 && !is_barred(it.queue_or_none());
        if self.0.iter().all(is_plain) {
            return Ok(None);
        }
        let groups = self.groups(table, is_barred)?;
        if groups.iter().all(|group| group.rules == 0 && !group.is_barred) {
            return Ok(None);
        }
        let renderings = groups.iter().map(|group| group.rendering(table));
        let renderings = renderings.collect::<Result<Vec<_>, _>>()?;
        let descriptions =
            groups.iter().zip(&renderings).map(|(group, it)| group.describe(table, it));
        let mut tag = Tag::new(descriptions.collect());
        let head = tag.put_on(captured, None);
        let member = |(place, (group, rendering)): (usize, (&Group<'_>, Rendering))| Member {
            table: tag.put_on(rendering.table(), Some(place)),
            queues: tag.members[place].queues.iter().cloned().collect(),
            is_barred: group.is_barred,
            rendering,
        };
        let members = groups.iter().zip(renderings).enumerate().map(member).collect();
        Ok(Some(Family { head, members }))
    }

    fn groups(
        &self,
        table: &Table,
        is_barred: impl Fn(&str) -> bool,
    ) -> Result<Vec<Group<'_>>, Fault> {
        let (schema, name, mut groups) = (table.schema(), table.name(), Vec::<Group<'_>>::new());
        // The scope has each queue's definition once more, without the queue.
        let is_any_barred = self.0.iter().map(Reader::queue_or_none).any(&is_barred);
        for reader in self.0.iter().filter(|it| it.definition.has_table(schema, name)) {
            let rules = digests::of_table(&reader.definition, table)?;
            let is_barred = reader.queue.as_deref().map_or(is_any_barred, &is_barred);
            let columns = table.columns().iter();
            let kept: Vec<_> =
                columns.map(|it| reader.definition.has_column(schema, name, &it.name)).collect();
            // Those with no rules share one member, from which each queue leaves out its own exclusions.
            let is_its = |it: &&mut Group<'_>| {
                (it.rules, it.is_barred) == (rules, is_barred) && (rules == 0 || it.kept == kept)
            };
            match groups.iter_mut().find(is_its) {
                Some(group) => {
                    group.kept.iter_mut().zip(kept).for_each(|(any, own)| *any |= own);
                    group.readers.push(reader);
                }
                None => groups.push(Group { rules, kept, is_barred, readers: vec![reader] }),
            }
        }
        Ok(groups)
    }
}

impl Reader {
    fn queue_or_none(&self) -> &str {
        self.queue.as_deref().unwrap_or_default()
    }
}

impl Family {
    /// Has a journal know its tables. The current form of their name is then `current`, if that is given,
    /// and otherwise the head if that is new.
    pub fn make_known(
        &self,
        journal: &mut dyn JournalWrite,
        current: Option<&Table>,
    ) -> Result<(), Fault> {
        self.members.iter().try_for_each(|member| journal.table(&member.table))?;
        match current {
            Some(current) => journal.current_table(current),
            None => journal.table(&self.head),
        }
    }

    /// Has a journal know it, as the current form of its name.
    pub fn make_current(&self, journal: &mut dyn JournalWrite) -> Result<(), Fault> {
        self.make_known(journal, Some(&self.head))
    }
}

impl Group<'_> {
    fn rendering(&self, table: &Table) -> Result<Rendering, Fault> {
        let definition = &self.readers[0].definition;
        if self.rules != 0 {
            return Rendering::new(definition, table);
        }
        let columns = || table.columns().iter().zip(&self.kept);
        if let Some((key, _)) = columns().find(|(column, kept)| column.key && !**kept) {
            let scope = Scope::new([definition.clone()]);
            let why = scope.key_left_out(table.schema(), table.name(), &key.name);
            return Err(Fault::new(FaultKind::Config, why));
        }
        let kept = (0..self.kept.len()).filter(|&index| self.kept[index]);
        Rendering::of_columns(table, kept.map(|index| (index, None)).collect())
    }

    fn describe(&self, table: &Table, rendering: &Rendering) -> Description {
        Description {
            queues: self.readers.iter().filter_map(|reader| reader.queue.clone()).collect(),
            definitions: self
                .readers
                .iter()
                .filter(|_| !self.is_barred)
                .map(|it| it.digest)
                .collect(),
            // No other queue may take a barred member for one that has the rows.
            rules: if self.is_barred { u64::MAX } else { self.rules },
            filter: digests::of_filter(&self.readers[0].definition.rules, table),
            masks: rendering.masked().map(|(name, it)| (name.to_owned(), it.to_string())).collect(),
        }
    }
}
