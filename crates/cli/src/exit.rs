//! How a command ends: its last words and its exit status.

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use tjnl_endpoint::passwords;
use tjnl_fs::RealFs;
use tjnl_model::{Fault, FaultKind};

use crate::first_process;
use crate::logging::Logging;
use crate::output::{PipeClosed, printable};

/// A command that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Done {
    Ok,
    NothingToExtract,
    /// A check that has printed what it found wrong.
    Unhealthy,
}

/// An error in the arguments or the configuration, which exits with 2.
pub(crate) fn usage(message: impl ToString) -> Fault {
    Fault::new(FaultKind::Config, message.to_string())
}

/// The error for a source, a store or a format whose cargo feature is off.
#[allow(dead_code, reason = "with every feature on, nothing calls it")]
pub(crate) fn not_built(feature: &str) -> Fault {
    usage(format!(
        "this tjnl was built without the `{feature}` feature; rebuild it with that feature"
    ))
}

/// Ends the program for its arguments, or with its help.
pub(crate) fn refuse(error: &clap::Error) -> ! {
    let message = error.to_string();
    let safe = printable(&passwords::remove_from_message(&message));
    if safe == message || !error.use_stderr() {
        error.exit()
    }
    let _ = std::io::stderr().write_all(safe.as_bytes());
    std::process::exit(error.exit_code())
}

pub(crate) fn conclude(
    program: &str,
    logging: Logging,
    command: impl FnOnce() -> Result<Done>,
) -> ExitCode {
    logging.start();
    tjnl_model::set_wording(crate::remedies::wording);
    if let Some(status) = first_process::supervise() {
        return status;
    }
    RealFs.raise_open_file_limit();
    let error = match command() {
        Ok(Done::Ok) => return ExitCode::SUCCESS,
        Ok(Done::NothingToExtract) => return ExitCode::from(3),
        Ok(Done::Unhealthy) => return ExitCode::FAILURE,
        Err(error) if error.is::<PipeClosed>() => return ExitCode::SUCCESS,
        Err(error) => error,
    };
    logging.last_words(program, &passwords::remove_from_message(&format!("{error:#}")));
    ExitCode::from(if kind(&error) == FaultKind::Config { 2 } else { 1 })
}

fn kind(error: &anyhow::Error) -> FaultKind {
    let in_queue = error.downcast_ref::<tjnl_queue::Error>().map(|error| error.kind().into());
    error.downcast_ref().map(Fault::kind).or(in_queue).unwrap_or(FaultKind::Failed)
}
