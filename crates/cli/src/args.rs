//! The arguments of `tjnl`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Parser, Subcommand};

use crate::commands::*;
use crate::config::SystemName;
use crate::exit::Done;
use crate::logging::Logging;
use crate::output::Output;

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

Exit status: 0 done, 1 failed, 2 bad usage or configuration, 3 nothing to extract.";

/// What every command takes.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Global {
    /// The configuration [default: ./tjnl.toml, then /etc/tjnl/SYSTEM.toml]
    #[arg(long, global = true, env = "TJNL_CONFIG", value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
    /// The system's name [default: the configuration's, or TRM001]
    #[arg(short, long, global = true)]
    pub(crate) system: Option<SystemName>,
    /// Use the queues in this store, with no configuration [env, if there is none: TJNL_QUEUE_STORE]
    #[arg(long, global = true, value_name = "URL")]
    pub(crate) queue_store: Option<String>,
    /// Give the result as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) logging: Logging,
}

impl Global {
    pub(crate) fn output(&self) -> Output {
        Output { json: self.json }
    }
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Do the whole job on a sample SQLite database
    #[cfg(feature = "sqlite")]
    Demo(demo::Demo),
    /// Start capture, and write tjnl.toml
    Init(init::Init),
    /// Run capture, distribution, transmission and scheduled extraction
    Run(run::Run),
    /// Capture from JSON Lines
    Feed(feed::Feed),
    /// Issue a business checkpoint, after all that has committed
    Checkpoint(checkpoint::Issue),
    /// Take transactions from a queue into files
    Extract(extract::Extract),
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
            Self::Completions(command) => command.run(global),
            Self::Man(command) => command.run(global),
        }
    }
}
