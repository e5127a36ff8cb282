//! The arguments of `tjnl`.

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::commands::*;
use crate::exit::Done;
use crate::global::Global;
use crate::help;

/// Turns a database's committed changes into files that batch jobs can trust: whole transactions, in
/// order, exactly once, cut at business checkpoints.
#[derive(Parser)]
#[command(name = "tjnl", version, after_help = AFTER_HELP)]
pub(crate) struct Cli {
    #[command(flatten)]
    pub(crate) global: Global,
    #[command(subcommand)]
    pub(crate) command: Command,
}

const AFTER_HELP: &str = "\
Example:
  tjnl init sqlite:shop.db
  tjnl run --once
  tjnl extract QUE01 -f day1.jsonl

Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 nothing to extract or apply.";

/// The arguments of `tjnl`, with the examples.
pub(crate) fn command() -> clap::Command {
    help::with_examples(Cli::command(), "tjnl ")
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Do the whole job on a sample SQLite database
    #[cfg(feature = "sqlite")]
    Demo(demo::Demo),
    /// Start capture, and write tjnl.toml
    Init(init::Init),
    /// Run capture, distribution, transmission, and scheduled extraction and applying
    Run(run::Run),
    /// Capture from JSON Lines
    Feed(feed::Feed),
    /// Issue a business checkpoint, after all that has committed
    Checkpoint(checkpoint::Issue),
    /// Take transactions from a queue into files
    Extract(extract::Extract),
    /// List the batches that a queue has delivered, and whether each can be had again
    Batches(batches::Batches),
    /// Apply a queue's transactions to a copy in another database
    Apply(apply::Apply),
    /// Compare a queue's copy with the source, while both are in use
    Compare(compare::Compare),
    /// Print a journal file as JSON Lines, or as tables
    Cat(cat::Cat),
    /// Check the store for damage, or batches against their manifests
    Verify(verify::Verify),
    /// Go on from damage to the store, without what `verify` says is lost
    Repair(repair::Repair),
    /// Describe a queue's records as a copybook, a C header, SQL or JSON
    Layout(layout::Describe),
    /// Show whether the system is healthy, and how far behind it is
    Status(status::Status),
    /// Send the existing rows of tables down the stream
    Snapshot(snapshot::Snapshot),
    /// Let capture go on past the table changes that hold it, without sending the tables anew
    Accept(accept::Accept),
    /// Change a SQLite schema with no gap in capture
    #[cfg(feature = "sqlite")]
    Migrate(migrate::Migrate),
    /// Stop capture, and remove all that init put in the database
    Detach(detach::Detach),
    /// Create, inspect and use queues
    #[command(subcommand)]
    Queue(queue::Command),
    /// Name the places that queues send to
    #[command(subcommand)]
    Address(address::Command),
    /// Make or drop the management tables of a queue store in PostgreSQL
    #[cfg(feature = "postgres")]
    #[command(subcommand)]
    Store(store::Command),
    /// Print the script with which a shell completes tjnl's arguments
    Completions(manual::Completions),
    /// Write the manual pages into a directory
    Man(manual::Man),
}

impl Command {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        match self {
            #[cfg(feature = "sqlite")]
            Self::Demo(command) => command.run(global),
            Self::Init(command) => command.run(global),
            Self::Run(command) => command.run(global),
            Self::Feed(command) => command.run(global),
            Self::Checkpoint(command) => command.run(global),
            Self::Extract(command) => command.run(global),
            Self::Batches(command) => command.run(global),
            Self::Apply(command) => command.run(global),
            Self::Compare(command) => command.run(global),
            Self::Cat(command) => command.run(global),
            Self::Verify(command) => command.run(global),
            Self::Repair(command) => command.run(global),
            Self::Layout(command) => command.run(global),
            Self::Status(command) => command.run(global),
            Self::Snapshot(command) => command.run(global),
            Self::Accept(command) => command.run(global),
            #[cfg(feature = "sqlite")]
            Self::Migrate(command) => command.run(global),
            Self::Detach(command) => command.run(global),
            Self::Queue(command) => command.run(global),
            Self::Address(command) => command.run(global),
            #[cfg(feature = "postgres")]
            Self::Store(command) => command.run(global),
            Self::Completions(script) => script.run(global, command()),
            Self::Man(pages) => pages.run(global, command()),
        }
    }
}

#[cfg(all(test, feature = "postgres", feature = "sqlite"))]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses() {
        for line in help::EXAMPLES.lines() {
            let words = line.split_whitespace().take_while(|word| !["#", "<", ">"].contains(word));
            if let Err(error) = command().try_get_matches_from(words) {
                panic!("{line}: {error}");
            }
        }
    }
}
