//! The commands `tjnl`, `tjnlgetmsg` and `tjnlckpt`: configuration, arguments and output.
//!
//! This library exists only so that the three programs share their code. To embed tjnl, use the
//! `tjnl-*` crates.

mod addresses;
mod announcement;
mod args;
mod attachments;
mod commands;
mod config;
mod exit;
mod findings;
mod formats;
mod gap;
mod help;
mod logging;
mod open_files;
mod original;
mod output;
mod overflows;
mod passwords;
mod progress;
mod queue_stages;
mod request;
mod signals;
mod sources;
mod stages;
mod stores;
mod succession;
mod system;
mod vitals;

use std::process::ExitCode;

use clap::{FromArgMatches, Parser};

#[doc(hidden)]
pub fn tjnl() -> ExitCode {
    let cli = help::command().try_get_matches().and_then(|it| args::Cli::from_arg_matches(&it));
    let cli = cli.unwrap_or_else(|error| exit::refuse(&error));
    exit::conclude("tjnl", cli.global.logging, || cli.command.run(&cli.global))
}

#[doc(hidden)]
pub fn tjnlgetmsg() -> ExitCode {
    let command = original::GetMsg::try_parse().unwrap_or_else(|error| exit::refuse(&error));
    exit::conclude("tjnlgetmsg", command.global.logging, || command.run())
}

#[doc(hidden)]
pub fn tjnlckpt() -> ExitCode {
    let command = original::Ckpt::try_parse().unwrap_or_else(|error| exit::refuse(&error));
    exit::conclude("tjnlckpt", command.global.logging, || command.run())
}
