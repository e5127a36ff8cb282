//! A queue that takes the place of one that has been distributed to.
//!
//! It holds no position, so it would start at the first transaction still in the journal, and deliver
//! again what its predecessor had. It goes on from where that one stopped instead, and starts with a gap
//! unless it is known that nothing was lost in between.

use tjnl_model::Fault;
use tjnl_queue::Producer;

use crate::SenderPosition;

/// What is known of the last queue of a name. Start from the default and set the fields.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Predecessor {
    /// The journal reader's position where it stopped, or the nearest that is kept.
    pub position: Vec<u8>,
    /// Whoever removed it accounted for all that it held.
    pub accounted_for: bool,
    /// The journal has deleted entries that it had not been sent.
    pub left_behind: bool,
}

impl Predecessor {
    /// Gives its position to the new queue's producer, which must have none. Returns the gaps that
    /// this puts into the queue. `origin` is the capturing system's name.
    pub fn hand_over(
        self,
        origin: &str,
        queue: &str,
        producer: &mut dyn Producer,
    ) -> Result<Vec<String>, Fault> {
        let mut gaps = Vec::new();
        if !self.accounted_for {
            gaps.push(format!(
                "the queue that system {origin} distributed to as {queue} has been replaced, and \
                 whatever it still held is lost"
            ));
        }
        if self.left_behind {
            gaps.push(format!(
                "system {origin} did not keep its journal for queue {queue} while it was not \
                 distributing to it, so the queue has missed changes"
            ));
        }
        gaps.iter().try_for_each(|gap| producer.note_gap(gap))?;
        producer.commit(&SenderPosition::new(self.position).to_bytes())?;
        Ok(gaps)
    }
}
