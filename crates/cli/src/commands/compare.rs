//! `tjnl compare`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::{Map, Value, json};
use tjnl_model::{count, printable};
use tjnl_system::{
    Application, CompareOptions, Compared, Difference, KeyValue, Mismatch, TableReport,
};

use super::apply::CopyArgs;
use crate::exit::Done;
use crate::global::Global;
use crate::host;
use crate::output::unless_closed;

#[derive(Args)]
pub(crate) struct Compare {
    #[command(flatten)]
    copy: CopyArgs,
    /// Compare only this table, or those that match a pattern with *. May be repeated
    #[arg(long = "table", value_name = "TABLE")]
    tables: Vec<String>,
    /// Compare the tables of another system that puts into the queue, which has this configuration
    #[arg(long, value_name = "FILE")]
    sender: Option<PathBuf>,
    /// Send the tables that differ anew, apply them, and compare them again
    #[arg(long)]
    mend: bool,
}

impl Compare {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let (system, output) = (host::open(global)?, global.output());
        let application = self.copy.application(&system)?;
        let mut options = CompareOptions::default();
        options.tables = self.tables;
        options.sender = (self.sender)
            .map(|file| {
                host::open(&Global {
                    config: Some(file),
                    system: None,
                    queue_store: None,
                    ..global.clone()
                })
            })
            .transpose()?;
        let found = system.compare(&application, &options)?;
        if found.is_equal() || !self.mend {
            let advice = match found.applier_error {
                Some(_) => {
                    "; --mend applies the queue, and sends anew any table that cannot be applied"
                }
                None if found.is_equal() => "",
                None => "; --mend sends them anew",
            };
            let text = text(&application, &found) + advice;
            unless_closed(output.result(&text, &as_json(&application, &found)))?;
            return Ok(if found.is_equal() { Done::Ok } else { Done::Unhealthy });
        }
        if !output.json {
            unless_closed(output.result(&(text(&application, &found) + "; mending\n"), &()))?;
        }
        let mended = system.mend(&application, &options, &found)?;
        let sent: Vec<_> =
            mended.sent_anew.iter().map(|it| printable(&it.qualified_name())).collect();
        let sent = if sent.is_empty() {
            String::new()
        } else {
            format!("sent anew: {}\n", sent.join(", "))
        };
        let outcome = if mended.is_equal() { "" } else { "; mending has not put that right" };
        let text = sent + &text(&application, &mended) + outcome;
        unless_closed(output.result(&text, &as_json(&application, &mended)))?;
        Ok(if mended.is_equal() { Done::Ok } else { Done::Unhealthy })
    }
}

/// A line for each table, what differs under it, and the verdict.
pub(crate) fn text(Application { target, .. }: &Application, compared: &Compared) -> String {
    let names: Vec<_> = compared.tables.iter().map(|it| printable(&it.qualified_name())).collect();
    let width = names.iter().map(|name| name.chars().count()).fold("table".len(), usize::max);
    let line = |name: &str, figures: [String; 5]| {
        format!("{name:width$}{}", figures.map(|figure| format!(" {figure:>10}")).concat())
    };
    let mut lines =
        vec![line("table", ["source", "copy", "missing", "extra", "altered"].map(str::to_owned))];
    for (name, it) in names.iter().zip(&compared.tables) {
        let figures = [it.source_rows, it.copy_rows, it.missing, it.extra, it.altered];
        lines.push(line(name, figures.map(|figure| figure.to_string())));
        lines.extend(it.problem.iter().map(|problem| format!("  {}", printable(problem))));
        lines.extend(it.differences.iter().map(|difference| format!("  {}", describe(difference))));
        if it.repeated_rows_in_flux > 0 {
            let rows = count(it.repeated_rows_in_flux, "repeated row");
            lines.push(format!(
                "  {rows} could be counted only roughly, since equal rows were written during the \
                 comparison"
            ));
        }
    }
    let waiting: u64 = compared.tables.iter().map(|it| it.waiting_changes).sum();
    if waiting > 0 {
        lines.push(format!("{} in the queue counted as applied", count(waiting, "change")));
    }
    lines.extend(compared.other_systems.iter().map(|system| {
        format!("the tables of system {} are left out; --sender compares those", printable(system))
    }));
    let error = compared.applier_error.as_ref();
    lines.extend(error.map(|error| format!("applying has failed: {}", printable(error))));
    let all = count(compared.tables.len() as u64, "table");
    lines.push(match compared.tables.iter().filter(|it| !it.is_equal()).count() {
        0 if error.is_some() => {
            format!("{target} is not in step: changes wait, and the applier has stopped")
        }
        0 => format!("{target} is in step with the source, in {all}"),
        differing => format!("{target} differs from the source in {differing} of {all}"),
    });
    lines.join("\n")
}

fn describe(Difference { mismatch, key, columns, .. }: &Difference) -> String {
    let key: Vec<_> =
        key.iter().map(|(name, value)| format!("{name} = {}", json_value(value))).collect();
    let columns =
        if columns.is_empty() { String::new() } else { format!(": {}", columns.join(", ")) };
    printable(&format!("{:7} {}{columns}", word(*mismatch), key.join(", ")))
}

fn as_json(application: &Application, compared: &Compared) -> Value {
    json!({
        "queue": application.queue.as_str(),
        "target": application.target.to_string(),
        "equal": compared.is_equal(),
        "applier_error": compared.applier_error,
        "tables": compared.tables.iter().map(json_table).collect::<Value>(),
        "mended": compared.sent_anew.iter().map(json_table).collect::<Value>(),
        "other_systems": compared.other_systems,
    })
}

fn json_table(report: &TableReport) -> Value {
    let difference = |Difference { mismatch, key, columns, .. }: &Difference| {
        let key: Map<_, _> =
            key.iter().map(|(name, value)| (name.clone(), json_value(value))).collect();
        json!({"kind": word(*mismatch), "key": key, "columns": columns})
    };
    json!({
        "schema": report.schema,
        "table": report.table,
        "equal": report.is_equal(),
        "source_rows": report.source_rows,
        "copy_rows": report.copy_rows,
        "missing": report.missing,
        "extra": report.extra,
        "altered": report.altered,
        "waiting_changes": report.waiting_changes,
        "repeated_rows_in_flux": report.repeated_rows_in_flux,
        "problem": report.problem,
        "differences": report.differences.iter().map(difference).collect::<Value>(),
    })
}

fn json_value(value: &KeyValue) -> Value {
    match value {
        KeyValue::Null => Value::Null,
        KeyValue::Bool(flag) => json!(flag),
        KeyValue::Int(number) => json!(number),
        KeyValue::Text(text) => json!(text),
    }
}

fn word(mismatch: Mismatch) -> &'static str {
    match mismatch {
        Mismatch::Missing => "missing",
        Mismatch::Extra => "extra",
        Mismatch::Altered => "altered",
    }
}
