//! The forms that one table has in a directory of batches, and the columns that they come to.

use std::collections::{BTreeSet, HashMap};

use tjnl_codec::Layout;
use tjnl_model::Table;

use super::types::Type;
use crate::flat::{self, Sheet};

pub(super) struct History<'a> {
    pub(super) layouts: Vec<&'a Layout>,
    /// One for each name of a file, in the order of their last rows.
    pub(super) forms: Vec<Form<'a>>,
    /// The columns of all the forms, by name: first those of the newest.
    pub(super) columns: Vec<Column<'a>>,
    /// The indexes of the forms that are the newest of a system.
    pub(super) newest: BTreeSet<usize>,
    /// A feed's layouts have the columns that an input happens to use, so no column ever goes.
    pub(super) is_fed: bool,
    /// What our columns' names start with.
    pub(super) prefix: String,
}

pub(super) struct Form<'a> {
    pub(super) layout: &'a Layout,
    pub(super) sheet: Sheet,
    /// The place of each column among the form's own, by name.
    pub(super) places: HashMap<&'a str, usize>,
}

pub(super) struct Column<'a> {
    pub(super) name: &'a str,
    /// A type that holds its values in every form.
    pub(super) wide_type: Type,
    /// Its type in the table's present rows, if they have it.
    pub(super) present_type: Option<Type>,
}

impl<'a> History<'a> {
    /// `layouts` are in the order of their last rows. Only a database reports that a table `is_altered`.
    pub(super) fn new(layouts: Vec<&'a Layout>, is_altered: bool) -> Self {
        let id = |layout: &Layout| (layout.table().id(), layout.has_old_rows());
        let mut forms = Vec::<Form<'_>>::new();
        for layout in &layouts {
            forms.retain(|form| id(form.layout) != id(layout));
            let names = layout.table().columns().iter().map(|column| column.name.as_str());
            forms.push(Form { layout, sheet: Sheet::of(layout), places: names.zip(0..).collect() });
        }
        // The truncate of a name that has gone may know no columns, and is then no form of its rows.
        let mut by_system = HashMap::new();
        for layout in &layouts {
            if !layout.table().columns().is_empty() || !by_system.contains_key(layout.origin()) {
                by_system.insert(layout.origin(), id(layout));
            }
        }
        let place = |wanted| forms.iter().position(|form| id(form.layout) == wanted);
        let newest = by_system.into_values().filter_map(place).collect();

        let all_columns = || layouts.iter().flat_map(|layout| layout.table().columns());
        let is_fed = !is_altered && all_columns().all(|column| column.source_type.is_empty());
        let prefix = flat::prefix(all_columns());
        let columns = columns(&forms, &newest, is_fed);
        Self { layouts, forms, columns, newest, is_fed, prefix }
    }

    pub(super) fn table(&self) -> &'a Table {
        self.layouts[0].table()
    }

    pub(super) fn has_old_rows(&self) -> bool {
        self.layouts.iter().any(|layout| layout.has_old_rows())
    }

    pub(super) fn has_several_systems(&self) -> bool {
        self.layouts.iter().any(|layout| layout.origin() != self.layouts[0].origin())
    }

    /// The indexes of the forms that lack this column.
    pub(super) fn forms_without(&self, name: &str) -> Vec<usize> {
        (0..self.forms.len()).filter(|&form| !self.forms[form].places.contains_key(name)).collect()
    }
}

fn columns<'a>(forms: &[Form<'a>], newest: &BTreeSet<usize>, is_fed: bool) -> Vec<Column<'a>> {
    let (mut columns, mut places) = (Vec::<Column<'_>>::new(), HashMap::new());
    let older = (0..forms.len()).filter(|form| !newest.contains(form));
    for form in newest.iter().copied().chain(older) {
        for column in forms[form].layout.table().columns() {
            let (name, own) = (column.name.as_str(), Type::of(column.column_type));
            let place = *places.entry(name).or_insert(columns.len());
            if place == columns.len() {
                columns.push(Column { name, wide_type: own, present_type: None });
            }
            let Column { wide_type, present_type, .. } = &mut columns[place];
            *wide_type = wide_type.join(own);
            if is_fed || newest.contains(&form) {
                *present_type = Some(present_type.map_or(own, |other| other.join(own)));
            }
        }
    }
    columns
}
