//! All of our T-SQL, as functions that return text.
//!
//! Whatever comes from outside passes through [`name`] or [`literal`].

pub(crate) mod capture;
pub(crate) mod catalog;
pub(crate) mod install;
pub(crate) mod read;
pub(crate) mod view;

#[cfg(test)]
mod syntax;

use std::fmt;

/// Every system's schema and triggers start with this.
pub(crate) const PREFIX: &str = "tjnl_";

/// How the error starts that a script raises if the database has changed since it was planned.
pub(crate) const OUTDATED: &str = "the tables changed while tjnl was following them; try again";

/// The schema that holds one system's objects. It prints quoted.
#[derive(Clone, Debug)]
pub(crate) struct Schema(String);

impl Schema {
    pub(crate) fn of_system(system: &str) -> Self {
        Self(format!("{PREFIX}{system}"))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The unquoted name of a layout's trigger, which lives in the schema of its table.
    pub(crate) fn trigger(&self, layout: i64) -> String {
        format!("{}_{layout}", self.0)
    }

    pub(crate) fn owns_trigger(&self, name: &str) -> bool {
        name.rsplit_once('_').is_some_and(|(system, _)| system.eq_ignore_ascii_case(&self.0))
    }

    /// The table of a layout's rows.
    fn rows(&self, layout: i64) -> String {
        format!("{self}.rows_{layout}")
    }
}

impl fmt::Display for Schema {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&name(&self.0))
    }
}

pub(crate) fn name(name: &str) -> String {
    format!("[{}]", name.replace(']', "]]"))
}

pub(crate) fn qualified(schema: &str, object: &str) -> String {
    format!("{}.{}", name(schema), name(object))
}

/// `text` must hold no backslash before a line break, which T-SQL would drop.
pub(crate) fn literal(text: &str) -> String {
    format!("N'{}'", text.replace('\'', "''"))
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// Statements that take effect together or not at all.
#[derive(Debug, Default)]
pub(crate) struct Script(pub(crate) Vec<String>);

impl Script {
    /// One batch, so that no client can carry on after a part has failed. Each statement is a batch
    /// of its own inside it, as `CREATE TRIGGER` and its kin must be.
    pub(crate) fn batch(&self) -> String {
        let steps = list(self.0.iter().map(|sql| format!("EXEC ({});", literal(sql))), "\n\n");
        format!(
            "{SESSION}\n\nBEGIN TRY\nBEGIN TRANSACTION;\n\n{steps}\n\nCOMMIT TRANSACTION;\nEND TRY\n\
             BEGIN CATCH\n    IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION;\n    THROW;\nEND CATCH;\n"
        )
    }
}

/// Others queue behind a session that waits for a table lock, so ours waits briefly; and in a
/// deadlock it is ours that loses.
pub(crate) const SESSION: &str = "\
SET NOCOUNT ON;
SET XACT_ABORT ON;
SET IMPLICIT_TRANSACTIONS OFF;
SET ANSI_NULLS ON;
SET ANSI_PADDING ON;
SET ANSI_WARNINGS ON;
SET ARITHABORT ON;
SET CONCAT_NULL_YIELDS_NULL ON;
SET QUOTED_IDENTIFIER ON;
SET NUMERIC_ROUNDABORT OFF;
SET TEXTSIZE 2147483647;
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET DEADLOCK_PRIORITY LOW;
SET LOCK_TIMEOUT 2000;";
