//! Logs, which go to standard error, a line each.

use std::fmt::{Debug, Write as _};
use std::io::Write;

use clap::{Args, ValueEnum};
use serde_json::json;
use tjnl_model::stage::{Clock, SystemClock};
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::Context;
use tracing_subscriber::prelude::*;

use crate::output::{Colour, printable, utc};
use crate::progress;

#[derive(Args, Clone, Copy, Default)]
pub(crate) struct Logging {
    /// The least that is logged
    #[arg(long, global = true, env = "TJNL_LOG_LEVEL", value_name = "LEVEL")]
    #[arg(value_enum, default_value_t, ignore_case = true)]
    log_level: Least,
    /// The form of the log on standard error
    #[arg(long, global = true, env = "TJNL_LOG_FORMAT", value_name = "FORMAT")]
    #[arg(value_enum, default_value_t, ignore_case = true)]
    log_format: Form,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Least {
    Error,
    #[value(alias = "warn")]
    Warning,
    #[default]
    Info,
    Debug,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Form {
    #[default]
    Text,
    Json,
}

impl Logging {
    pub(crate) fn start(self) {
        let level = match self.log_level {
            Least::Error => Level::ERROR,
            Least::Warning => Level::WARN,
            Least::Info => Level::INFO,
            Least::Debug => Level::DEBUG,
        };
        if self.log_format == Form::Text && level >= Level::INFO {
            progress::allow();
        }
        // Drivers log queries and connection strings, so only our own crates are heard.
        let ours = Targets::new().with_target("tjnl", level);
        tracing_subscriber::registry().with(self.log_format.with_filter(ours)).init();
    }

    /// Says why a command failed.
    pub(crate) fn last_words(self, program: &str, message: &str) {
        self.log_format.write(Level::ERROR, Some(program), message);
    }
}

impl Form {
    /// As text, a line starts with `label`, or else with its level.
    fn write(self, level: Level, label: Option<&str>, message: &str) {
        let (name, colour) = match level {
            Level::ERROR => ("error", Colour::Bad),
            Level::WARN => ("warning", Colour::Doubtful),
            Level::INFO => ("info", Colour::None),
            _ => ("debug", Colour::None),
        };
        let line = match self {
            Self::Json => {
                let time = utc(SystemClock.now());
                let line = json!({"time": time, "level": name, "message": message}).to_string();
                tjnl_model::printable_json(&line).into_owned()
            }
            Self::Text if level == Level::INFO => printable(message),
            Self::Text => {
                let label = colour.paint(label.unwrap_or(name), &std::io::stderr());
                format!("{label}: {}", printable(message))
            }
        } + "\n";
        // A log that nobody reads any more must not stop the work.
        let _ = progress::aside(|| std::io::stderr().write_all(line.as_bytes()));
    }
}

impl<S: Subscriber> tracing_subscriber::Layer<S> for Form {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(message, "{value:?}"),
                name => write!(message, " {name}={value:?}"),
            };
        });
        self.write(*event.metadata().level(), None, &message);
    }
}
