//! What commands ask of the database, perhaps while another process captures.

use tjnl_model::Checkpoint;
use tjnl_model::admin::SnapshotRequest;

use crate::database::{Database, Fingerprint};
use crate::discrepancies::OperatorAnswer;
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::review::explain;
use crate::sql::{OUTDATED, Script, capture};

/// How many times a script may wait for the application's locks, for two seconds each time.
const ATTEMPTS: u32 = 30;

pub(crate) fn checkpoint(database: &mut Database, checkpoint: &Checkpoint) -> Result<()> {
    // What has changed is sent anew first. Failing that, capture will call the table stale.
    let settled = match follow_and_settle(database, OperatorAnswer::None, |_| Ok(())) {
        Ok((plan, fingerprint)) => plan.discrepancies.is_empty().then_some(fingerprint),
        Err(error) => {
            tracing::warn!(
                "capture could not catch up with table changes before the checkpoint, so a \
                 changed table may be stale there: {error}"
            );
            None
        }
    };
    let issue = capture::checkpoint(&database.schema, checkpoint);
    database.connection.execute(&format!("BEGIN TRANSACTION;\n{issue}"))?;
    if settled.is_some() && settled == Some(database.fingerprint()?) {
        database.connection.execute(&capture::vouch(&database.schema))?;
    }
    database.connection.execute("COMMIT TRANSACTION;")
}

pub(crate) fn snapshot(database: &mut Database, request: &SnapshotRequest) -> Result<()> {
    // A snapshot for one queue is a transaction of its own, and makes nothing good for the others.
    let queue = request.only_queue.as_deref();
    let answer =
        if queue.is_some() { OperatorAnswer::None } else { OperatorAnswer::Snapshot(request) };
    let (plan, _) = follow_and_settle(database, answer, |plan| check_request(request, plan))?;
    if queue.is_some() {
        let wanted =
            plan.current.iter().filter(|(_, l)| request.has_table(Some(&l.schema), &l.name));
        let script = wanted.map(|(id, l)| capture::snapshot(&database.schema, *id, l, queue));
        let script = Script(script.collect());
        run_patiently(database, &script)?;
    }
    Ok(())
}

pub(crate) fn accept(database: &mut Database) -> Result<()> {
    follow_and_settle(database, OperatorAnswer::Accept, |_| Ok(())).map(drop)
}

/// Follows the tables for a command, as capture would, and gives the operator's answer to what is
/// owed. `check` may refuse the plan before anything is done. Gives the last plan, and the
/// fingerprint of the tables that it was made for.
fn follow_and_settle(
    database: &mut Database,
    answer: OperatorAnswer<'_>,
    check: impl Fn(&Plan) -> Result<()>,
) -> Result<(Plan, Fingerprint)> {
    for _ in 0..ATTEMPTS {
        let fingerprint = database.fingerprint()?;
        let (review, mut plan) = database.follow(true)?;
        if let Some(hold) = review.secrecy_hold(&database.schema) {
            return Err(Error::Held(hold));
        }
        let has_other_scope = database.has_other_scope(&review);
        if has_other_scope && (plan.renews_triggers || !review.ledger.discrepancies.is_empty()) {
            return Err(Error::Unfollowed);
        }
        check(&plan)?;
        // Triggers are renewed in a transaction of their own, which locks readers out too.
        if !plan.renews_triggers {
            plan.settle(&database.schema, &database.owner.scope, answer);
        }
        let script = match has_other_scope {
            true => std::mem::take(&mut plan.script),
            false => database.script(&review, &plan)?,
        };
        match run_patiently(database, &script) {
            Err(error) if error.is_outdated() => {}
            Err(error) if plan.renews_triggers => return Err(explain(error, &review.layouts)),
            outcome => {
                outcome?;
                plan.news.iter().for_each(|news| tracing::warn!("{news}"));
                if !plan.renews_triggers {
                    return Ok((plan, fingerprint));
                }
            }
        }
    }
    Err(Error::Refused(OUTDATED.into()))
}

/// Refuses a request that names no table, or no queue.
fn check_request(request: &SnapshotRequest, plan: &Plan) -> Result<()> {
    let captured = plan.current.iter().map(|(_, layout)| (&layout.schema, &layout.name));
    let names = captured.chain(
        plan.discrepancies.iter().map(|discrepancy| (&discrepancy.schema, &discrepancy.table)),
    );
    let names = names.map(|(schema, name)| (Some(schema.as_str()), name.as_str()));
    if let Some(pattern) = request.unmatched(names) {
        return Err(Error::Config(format!(
            "no captured table matches {pattern:?}; check `tables`"
        )));
    }
    let is_name = |name: &str| name.len() < 256 && name.bytes().all(|b| b.is_ascii_graphic());
    match request.only_queue.as_deref().filter(|queue| queue.is_empty() || !is_name(queue)) {
        Some(queue) => Err(Error::Config(format!("{queue:?} is not the name of a queue"))),
        None => Ok(()),
    }
}

/// Runs a script that locks the application's tables. A transaction that has written to one of them
/// is waited for, and is let by if it then wants one that the script holds.
pub(crate) fn run_patiently(database: &mut Database, script: &Script) -> Result<()> {
    if script.0.is_empty() {
        return Ok(());
    }
    let batch = script.batch();
    for attempt in 0..ATTEMPTS {
        match database.connection.execute(&batch) {
            Err(error) if error.is_contention() && attempt == 0 => {
                tracing::info!("waiting for open transactions on the captured tables to end");
            }
            Err(error) if error.is_contention() => {}
            outcome => return outcome,
        }
    }
    Err(Error::Locked)
}
