//! Draws statements that fit the database as it is now.

use std::collections::HashMap;

use fastrand::Rng;

/// The forms of one database's statements. Each `{blank}` in them is filled from its catalog.
pub(crate) struct Grammar {
    /// For each blank, a query for what may fill it. A blank keeps its value throughout one form, so
    /// a query can depend on other blanks. `{n}` is a number that no form has had before.
    pub(crate) blanks: &'static [(&'static str, &'static str)],
    pub(crate) writes: &'static [&'static str],
    pub(crate) changes: &'static [&'static [&'static str]],
}

/// A session that can answer the queries of blanks.
pub(crate) trait Catalog {
    /// The values of a query's only column, sorted and without NULLs.
    fn choices(&mut self, query: &str) -> Vec<String>;
}

pub(crate) struct Generator {
    grammar: &'static Grammar,
    rng: Rng,
    /// Changes are dealt like cards, so that a short run meets each form once.
    deck: Vec<&'static str>,
    forms_drawn: u32,
    filled: HashMap<String, String>,
}

impl Generator {
    pub(crate) fn new(grammar: &'static Grammar, rng: Rng) -> Self {
        Self { grammar, rng, deck: Vec::new(), forms_drawn: 0, filled: HashMap::new() }
    }

    /// Statements that write rows. There are none if the form finds nothing to work on.
    pub(crate) fn write(&mut self, catalog: &mut impl Catalog) -> Vec<String> {
        let form = self.rng.choice(self.grammar.writes).unwrap();
        self.statements(catalog, form)
    }

    /// Statements that change the catalog, or likewise none.
    pub(crate) fn change(&mut self, catalog: &mut impl Catalog) -> Vec<String> {
        if self.deck.is_empty() {
            self.deck = self.grammar.changes.concat();
            self.rng.shuffle(&mut self.deck);
        }
        let form = self.deck.pop().unwrap();
        self.statements(catalog, form)
    }

    fn statements(&mut self, catalog: &mut impl Catalog, form: &str) -> Vec<String> {
        self.forms_drawn += 1;
        // An early choice may leave none for a later blank.
        let text = (0..4).find_map(|_| {
            self.filled = HashMap::from([("n".to_owned(), self.forms_drawn.to_string())]);
            self.fill(catalog, form)
        });
        let one_line = |sql: &str| sql.split_whitespace().collect::<Vec<_>>().join(" ");
        text.iter().flat_map(|text| text.split(';')).map(one_line).collect()
    }

    fn fill(&mut self, catalog: &mut impl Catalog, mut form: &str) -> Option<String> {
        let mut text = String::new();
        while let Some((before, rest)) = form.split_once('{') {
            let (blank, after) = rest.split_once('}').unwrap();
            text += before;
            text += &self.choose(catalog, blank)?;
            form = after;
        }
        Some(text + form)
    }

    fn choose(&mut self, catalog: &mut impl Catalog, blank: &str) -> Option<String> {
        if !self.filled.contains_key(blank) {
            let (_, query) =
                self.grammar.blanks.iter().find(|(name, _)| *name == blank).expect(blank);
            let query = self.fill(catalog, query)?;
            let choice = self.rng.choice(catalog.choices(&query))?;
            self.filled.insert(blank.to_owned(), choice);
        }
        Some(self.filled[blank].clone())
    }
}
