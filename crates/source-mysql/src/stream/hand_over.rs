//! Tells the database how much it has handed over.
//!
//! The log keeps no note of its readers. Without this, a state directory that came back from a backup would
//! read the same transactions again, and deliver them twice.

use std::time::{Duration, Instant};

use tjnl_model::Fault;
use tjnl_mysql_connect::Connection;

use crate::objects::{self, Registration};
use crate::position::Progress;
use crate::site::Site;

/// Each telling is a commit on the server.
const EVERY: Duration = Duration::from_secs(1);

pub(super) struct HandOver {
    /// What the journal has synced.
    synced: Counts,
    told: Counts,
    told_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
struct Counts {
    deliveries: u64,
    last_request: u64,
}

impl Counts {
    fn of(progress: &Progress) -> Self {
        Self { deliveries: progress.deliveries, last_request: progress.last_request }
    }
}

impl HandOver {
    pub(super) fn new(registration: &Registration, progress: &Progress) -> Self {
        let synced = Counts::of(progress);
        let told = Counts { deliveries: registration.handed_over, ..synced };
        Self { synced, told, told_at: Instant::now() }
    }

    /// Notes a position that the journal has synced.
    pub(super) fn note(&mut self, progress: &Progress) {
        self.synced = Counts::of(progress);
    }

    /// How many deliveries the database knows of.
    pub(super) fn told(&self) -> u64 {
        self.told.deliveries
    }

    pub(super) fn has_told(&self, progress: &Progress) -> bool {
        self.told == Counts::of(progress)
    }

    pub(super) fn tell_if_due(&mut self, sql: &mut Connection, site: &Site) -> Result<(), Fault> {
        if self.told_at.elapsed() >= EVERY { self.tell(sql, site) } else { Ok(()) }
    }

    pub(super) fn tell(&mut self, sql: &mut Connection, site: &Site) -> Result<(), Fault> {
        if self.told != self.synced {
            objects::hand_over(sql, site, self.synced.deliveries, self.synced.last_request)?;
            (self.told, self.told_at) = (self.synced, Instant::now());
        }
        Ok(())
    }
}
