//! How far capture is behind, and what stands in its way.

use rusqlite::Connection;
use tjnl_model::Remedy;
use tjnl_model::admin::{Finding, Lag, Severity};
use tjnl_model::position::Standing;

use crate::error::Result;
use crate::objects::State;
use crate::pending_work::PendingWork;
use crate::position::SqlitePosition;
use crate::snapshot::Request;
use crate::survey::{self, Setup, Survey};
use crate::{log, tool_run};

/// Fills in `lag` as far as it can, and fails with a gap that it finds.
pub(crate) fn measure(
    db: &Connection,
    setup: &Setup,
    position: SqlitePosition,
    lag: &mut Lag,
) -> Result<()> {
    let names = &setup.names;
    let state = State::read_whole(db, names)?;
    lag.is_past_position = position.standing(&state) == Standing::Behind;
    position.check(db, names, &state)?;
    lag.pending_changes = Some(log::count_changes(db, names, position.row.seq)?);
    lag.snapshot_pending = !Request::pending(db, names, position.served)?.is_empty();
    log::check_dense(db, names, position.row.seq)?;
    let rows = (log::head(db, names)? - position.row.seq).unsigned_abs();
    if let Some(cap) = setup.max_log_rows.filter(|&cap| rows >= cap - cap / 10) {
        let message = format!(
            "the log table holds {rows} rows; past max_log_rows ({cap}) the application's writes fail"
        );
        lag.findings.push(Finding::new(Severity::Warning, message).operation(Remedy::Run));
    }
    let hold = PendingWork::read(db, setup, position.served)?.hold();
    lag.findings.extend(hold.map(|(_, fault)| Finding::new(Severity::Lack, fault.to_string())));
    if tool_run::running(db, setup)?.is_some() {
        let message = format!(
            "{} is running a migration tool, and capture waits for its end",
            Remedy::Migrate
        );
        lag.findings.push(Finding::new(Severity::Warning, message));
        return Ok(());
    }
    let survey = Survey::take(db, setup)?;
    lag.findings.extend(survey.exclusions.findings());
    lag.findings.extend(survey.uncaptured.iter().map(|change| {
        let message = format!("a table cannot be captured ({change}); leave it out of `tables`");
        Finding::new(Severity::Lack, message)
    }));
    survey::refuse_missed(&survey.missed(db, position.row.seq)?)
}
