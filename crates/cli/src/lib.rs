//! The commands `tjnl`, `tjnlgetmsg` and `tjnlckpt`: configuration, arguments and output.
//!
//! This library exists only so that the three programs share their code. To embed tjnl, use the
//! `tjnl-*` crates.

mod args;
mod attachments;
mod batches;
mod commands;
mod config;
mod exit;
mod first_process;
mod formats;
mod global;
mod help;
mod host;
mod logging;
mod original;
mod output;
mod progress;
mod remedies;
mod signals;

use std::process::ExitCode;

use clap::{FromArgMatches, Parser};

#[doc(hidden)]
pub fn tjnl() -> ExitCode {
    let cli = args::command().try_get_matches().and_then(|it| args::Cli::from_arg_matches(&it));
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
