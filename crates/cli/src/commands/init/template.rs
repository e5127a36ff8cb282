//! The configuration that `init` writes.

use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::Init;
use crate::config::{SystemName, local_path};
use crate::formats::Format;
use crate::passwords;
use crate::sources::SourceUrl;

impl Init {
    /// The text for the file at `path`, with `source` as it is given.
    pub(super) fn template(
        &self,
        path: &Path,
        system: &SystemName,
        source: &str,
    ) -> Result<String> {
        let source = match SourceUrl::parse(source, Path::new("")) {
            Ok(SourceUrl::Sqlite(file)) if !source.contains("${") => {
                format!("sqlite:{}", relative_to(path, &file)?)
            }
            _ => source.to_owned(),
        };
        let source = quoted(&source);
        let tables: Vec<_> = self.tables.iter().map(|table| quoted(table)).collect();
        let tables = if tables.is_empty() { quoted("*") } else { tables.join(", ") };
        let mut text = format!(
            r#"# One tjnl system. Paths are relative to this file, and ${{VAR}} is expanded in them and in URLs.
# A change takes effect when `tjnl run` next starts. Remove the # before a key to set it.
system = "{system}"
source = {source}
# state_dir = ".tjnl"          # the capture journal and the queues
# max_journal_size = "1GiB"    # from this size on, changes wait in the source; by default no cap
# max_batch_size = "64MiB"     # the most that one extraction takes

# What is captured. In a name, * stands for any characters.
[capture.main]
tables = [{tables}]
checkpoints = ["*"]            # the business checkpoints that end a batch, such as DAYEND
# exclude_columns = ["users.password"]
# on_table_change = "notify"   # only report what a migration does to rows; by default "resend"

# A queue that receives it. For a second reader, repeat the section with another queue.
[[distribute]]
queue = "QUE01"
capture = "main"
# update = "delete-insert"     # an update as the old row and the new
# layout = "fixed"             # records for COBOL and C
"#
        );
        let dir = self.dir.as_ref().map(|dir| relative_to(path, dir)).transpose()?;
        let off = if dir.is_some() { "" } else { "# " };
        let dir = quoted(&dir.as_deref().unwrap_or("out").replace("${", "$${"));
        let format = self.format.unwrap_or(Format::Jsonl).to_possible_value();
        let format = format.as_ref().map_or("", |value| value.get_name());
        text += &format!(
            r#"
# With this section `tjnl run` makes the files. Without it, `tjnl extract` does.
{off}[[extract]]
{off}queue = "QUE01"
{off}dir = {dir}
{off}format = "{format}"
{off}whole = true                 # never cut a transaction
{off}every = "5s"                 # sooner at a limit or a checkpoint
"#
        );
        Ok(text)
    }
}

/// The source as it may be written down: a password goes, unless it is a `${VARIABLE}`.
pub(super) fn storable(source: &str) -> String {
    passwords::remove(source, |password| !passwords::is_variable(password))
}

/// A path from the command line, as the configuration at `config` must give it.
fn relative_to(config: &Path, path: &Path) -> Result<String> {
    let (config, absolute) = (std::path::absolute(config)?, std::path::absolute(path)?);
    let inside = config.parent().and_then(|dir| absolute.strip_prefix(dir).ok());
    let path = match inside {
        Some(inside) if path.is_relative() && inside.as_os_str().is_empty() => Path::new("."),
        Some(inside) if path.is_relative() => inside,
        _ => &absolute,
    };
    // What looks like a URL is a folder only if its path says so.
    let path = local_path(path.to_owned()).unwrap_or_else(|_| Path::new(".").join(path));
    Ok(path.to_str().with_context(|| format!("{path:?} is not UTF-8"))?.to_owned())
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}
