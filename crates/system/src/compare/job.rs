//! A comparison: rounds, until every table has a verdict.

use std::time::Duration;

use tjnl_compare::TableReport;
use tjnl_model::scope::table_matches;
use tjnl_model::{Fault, FaultKind};
use tjnl_pipeline::Ending;

use super::round::{Findings, Round};
use super::sender::Sender;
use crate::config::Application;
use crate::faults::{failed, usage};
use crate::system::System;

/// So many rounds in a row may end with no new verdict.
const MAX_TRIES: u32 = 4;
/// Within this a running capture has noticed a table change.
const PAUSE: Duration = Duration::from_secs(1);

/// What to compare. The default is every table that this system sends. Set the fields that apply.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct CompareOptions {
    /// Table patterns. An empty list means every table.
    pub tables: Vec<String>,
    /// Another system that puts into the queue, whose tables are compared with its source instead.
    pub sender: Option<System>,
}

/// What a comparison found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Compared {
    /// Each table, by name.
    pub tables: Vec<TableReport>,
    /// The other systems that have tables in the copy. Those were not compared.
    pub other_systems: Vec<String>,
    /// The error at which the applier has stopped, if changes of these tables wait behind it. They count as
    /// applied in `tables`, but may never be.
    pub applier_error: Option<String>,
    /// The tables that [mending](System::mend) has sent anew or emptied, as they were found before.
    pub sent_anew: Vec<TableReport>,
    /// The tables that the copy has and the source does not.
    pub(super) gone: Vec<(Option<String>, String)>,
}

impl Compared {
    /// Whether every table that was compared is in step, and nothing keeps its changes from the copy.
    pub fn is_equal(&self) -> bool {
        self.applier_error.is_none() && self.tables.iter().all(TableReport::is_equal)
    }
}

impl System {
    /// Compares a copy with the source, while writers go on and whether or not a run is up.
    ///
    /// It never writes to the target: the changes that wait in the queue count as applied. Unless a run
    /// does, it captures and distributes what has committed.
    pub fn compare(
        &self,
        application: &Application,
        options: &CompareOptions,
    ) -> Result<Compared, Fault> {
        let sender = Sender::find(self, application, options.sender.as_ref())?;
        let (mut findings, mut tries) = (Findings::default(), 0);
        loop {
            tries += 1;
            let (is_last, before) = (tries == MAX_TRIES, findings.reports.len());
            let round = Round {
                system: self,
                application,
                sender: &sender,
                patterns: &options.tables,
                is_last,
            };
            match round.run(&mut findings) {
                Ok(true) => break,
                Ok(false) => {}
                Err(fault) if fault.kind() == FaultKind::Transient && !is_last => {
                    tracing::info!("{fault}; trying again");
                }
                Err(fault) => return Err(fault),
            }
            if findings.reports.len() > before {
                tries = 0;
            }
            if self.poll(Some(PAUSE), &mut || Ok(false))? == Ending::Stopped {
                return Err(failed("stopped"));
            }
        }
        let tables: Vec<_> = findings.reports.into_values().collect();
        let is_idle = |pattern: &&String| {
            !tables.iter().any(|it| table_matches(pattern, it.schema.as_deref(), &it.table))
        };
        if let Some(pattern) = options.tables.iter().find(is_idle) {
            return Err(usage(format!(
                "{pattern:?} matches no table of queue {}",
                application.queue
            )));
        }
        let other_systems = findings.other_systems.into_iter().collect();
        let changes_wait = tables.iter().any(|it| it.waiting_changes > 0);
        let applier_error = findings.applier_error.filter(|_| changes_wait);
        Ok(Compared {
            tables,
            other_systems,
            applier_error,
            sent_anew: Vec::new(),
            gone: findings.gone,
        })
    }
}
