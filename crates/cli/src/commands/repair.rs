//! `tjnl repair`, and `tjnl verify` for the store.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use clap::Args;
use tjnl_model::connector::Intake;
use tjnl_model::count;
use tjnl_repair::{Problem, Remedy, Repaired};
use tjnl_system::System;

use crate::exit::Done;
use crate::global::Global;
use crate::host;
use crate::output::unless_closed;

#[derive(Args)]
pub(crate) struct Repair {}

impl Repair {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let (system, output) = (host::open(global)?, global.output());
        let mut steps = 0;
        system.repair(&mut |step| {
            steps += 1;
            // A repair must not stop half-way because nobody reads this. The gaps say it again.
            let _ = output.result(&describe(&step), &step);
        })?;
        if steps == 0 {
            tracing::info!("nothing needed repair");
        }
        let left = system.verify()?.problems;
        if !left.is_empty() {
            tracing::info!("next: {}", ways_on(&system, &left));
        }
        Ok(Done::Ok)
    }
}

pub(crate) fn verify_store(global: &Global) -> Result<Done> {
    let system = host::open(global)?;
    let report = system.verify()?;
    let mut lines: Vec<_> = report.problems.iter().map(ToString::to_string).collect();
    lines.extend(report.losses.iter().map(|loss| format!("a repair gives up: {loss}")));
    let journal = match report.transactions {
        Some(transactions) => format!("{} in the journal", count(transactions, "transaction")),
        None => "no journal".to_owned(),
    };
    lines.push(format!(
        "{}: {journal}, {} waiting in {}",
        if report.problems.is_empty() { "the store is intact" } else { "readable" },
        count(report.messages, "message"),
        count(report.queues, "queue"),
    ));
    unless_closed(global.output().result(&lines.join("\n"), &report))?;
    if !report.problems.is_empty() {
        let problems = count(report.problems.len() as u64, "problem");
        bail!("the store has {problems}; to go on: {}", ways_on(&system, &report.problems));
    }
    Ok(Done::Ok)
}

fn describe(step: &Repaired) -> String {
    let mut lines = vec![format!("repaired {}", step.repaired)];
    lines.extend(step.losses.iter().map(|loss| format!("lost: {loss}")));
    lines.extend(step.kept.iter().map(|path| format!("the damaged files are kept as {path:?}")));
    lines.join("\n  ")
}

/// The commands, in the order in which to run them.
fn ways_on(system: &System, problems: &[Problem]) -> String {
    let is_database =
        system.source().is_ok_and(|source| matches!(source.intake(), Intake::Database(_)));
    let needs = |remedy| problems.iter().any(|problem| problem.remedy == remedy);
    if needs(Remedy::Repair) {
        return "stop `tjnl run`, then `tjnl repair`".to_owned();
    }
    let mut commands = Vec::new();
    if needs(Remedy::Restart) {
        let snapshot = if is_database { " --snapshot" } else { "" };
        commands.push(format!("`tjnl init --restart{snapshot}`"));
    }
    let gaps = problems.iter().filter(|problem| problem.remedy == Remedy::AcceptGap);
    for queue in gaps.filter_map(|problem| problem.queue.as_ref()).collect::<BTreeSet<_>>() {
        commands.push(format!("`tjnl queue accept-gap {queue}`"));
        let is_ours = |name: &str| name.eq_ignore_ascii_case(queue.as_str());
        let is_ours = system.config().distributions.iter().any(|it| is_ours(it.queue.as_str()));
        if is_ours && is_database && !needs(Remedy::Restart) {
            commands.push(format!("`tjnl snapshot --queue {queue}`"));
        }
    }
    commands.join(", then ")
}
