//! The processes of a simulated system: its stages, and the people and programs around them.

use super::scenario::{Scenario, Way};

/// A process. The number is that of its route, or the machine that it looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Actor {
    /// Gives commands while nothing else runs: at first, and after an upheaval or a gap.
    Operator,
    Capture,
    Distribute(usize),
    Transmit(usize),
    Extract(usize),
    Watch(usize),
    /// Takes batches again.
    Again(usize),
    /// Sweeps, and asks for the status.
    Monitor(usize),
    /// Makes, uses and deletes a queue.
    Delete,
}

impl Actor {
    pub(super) fn all(scenario: &Scenario) -> Vec<Self> {
        let mut all = vec![Self::Operator, Self::Capture];
        for (index, route) in scenario.routes.iter().enumerate() {
            all.extend([Self::Distribute(index), Self::Extract(index), Self::Watch(index)]);
            all.extend(scenario.takes_again.then_some(Self::Again(index)));
            all.extend((route.way == Way::Transmit).then_some(Self::Transmit(index)));
        }
        all.extend([0, 1].map(Self::Monitor).into_iter().filter(|_| scenario.monitored));
        all.extend((scenario.deletions > 0).then_some(Self::Delete));
        all
    }

    /// The machines whose loss of power ends it.
    pub(super) fn machines(self, scenario: &Scenario) -> [bool; 2] {
        let only = |machine| [machine == 0, machine == 1];
        match self {
            Self::Operator | Self::Transmit(_) => [true; 2],
            Self::Capture | Self::Delete => only(0),
            Self::Distribute(_) => [true, scenario.routes.iter().any(|r| r.way == Way::Shared)],
            Self::Extract(route) | Self::Watch(route) | Self::Again(route) => {
                only(scenario.routes[route].machine())
            }
            Self::Monitor(machine) => only(machine),
        }
    }

    /// Distributors share one, in which the journal learns what all of them have acknowledged.
    pub(super) fn shares_process(self, other: Self) -> bool {
        self == other || matches!((self, other), (Self::Distribute(_), Self::Distribute(_)))
    }
}
