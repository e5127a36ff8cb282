//! What stays known of the checkpoints that a queue has passed and no longer lists.

use serde::{Deserialize, Serialize};

/// For each length of id, the lowest and the highest that has been forgotten. Dates and counters rise,
/// so a new one is known not to be among them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Forgotten {
    ranges: Vec<[String; 2]>,
    /// Some were forgotten before ranges were kept.
    any: bool,
}

impl Forgotten {
    pub(crate) fn any() -> Self {
        Self { any: true, ..Self::default() }
    }

    pub(crate) fn add(&mut self, id: String) {
        match self.ranges.iter_mut().find(|[lowest, _]| lowest.len() == id.len()) {
            Some([lowest, _]) if id < *lowest => *lowest = id,
            Some([_, highest]) if id > *highest => *highest = id,
            Some(_) => {}
            None => self.ranges.push([id.clone(), id]),
        }
    }

    pub(crate) fn may_hold(&self, id: &str) -> bool {
        let holds = |[lowest, highest]: &[String; 2]| {
            lowest.len() == id.len() && (lowest.as_str()..=highest.as_str()).contains(&id)
        };
        self.any || self.ranges.iter().any(holds)
    }
}
