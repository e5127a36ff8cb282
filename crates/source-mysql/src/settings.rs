//! What the user chooses for a MySQL source.

use std::time::Duration;

/// The choices for a MySQL source. Start from the default and set what applies.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// What to do where the server does not log what a foreign key's action does to a child table.
    /// Without a choice, such a table is refused.
    pub cascades: Option<Cascades>,
    /// How long a running capture waits for a checkpoint before it sends such a table anew without one.
    /// The default is a minute. It waits at least ten times as long as the last snapshot took.
    pub cascade_delay: Option<Duration>,
}

/// What to do about the rows that a foreign key's action changes unseen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cascades {
    /// Send the child table anew by the next checkpoint after its parent has lost or changed a key.
    Resend,
    /// Send nothing. That suits a target which has the same foreign keys.
    Ignore,
}

impl Settings {
    /// Sets what to do about cascades that the server does not log.
    #[must_use]
    pub fn cascades(self, cascades: Cascades) -> Self {
        Self { cascades: Some(cascades), ..self }
    }
}
