//! The configuration that `init` writes.

use std::path::Path;

use anyhow::{Context, Result};
use clap::ValueEnum;
use tjnl_endpoint::passwords;
use tjnl_system::SystemName;

use crate::config::{Cascades, is_mysql, local_path, locate_source, locate_target};
use crate::formats::Format;

/// What the arguments say of a new configuration, but for its URLs.
pub(super) struct Template<'a> {
    /// Where it is written.
    pub(super) path: &'a Path,
    pub(super) system: SystemName,
    pub(super) tables: &'a [String],
    pub(super) cascades: Option<Cascades>,
    pub(super) dir: Option<&'a Path>,
    pub(super) format: Option<Format>,
    pub(super) schema: Option<&'a str>,
    pub(super) adopt: bool,
}

impl Template<'_> {
    /// The text, with the URLs as they are given.
    pub(super) fn text(&self, source: &str, target: Option<&str>) -> Result<String> {
        let Self { path, system, .. } = self;
        let located = locate_source(source).ok();
        let source_section = self.mysql_section(source);
        let source = self.url(source, located.as_ref().and_then(|it| it.file()))?;
        let tables: Vec<_> = self.tables.iter().map(|table| quoted(table)).collect();
        let tables = if tables.is_empty() { quoted("*") } else { tables.join(", ") };
        let update = match self.format.is_some_and(Format::needs_old_rows) {
            true => r#"update = "before-after"        # the format shows an update's old row too"#,
            false => r#"# update = "delete-insert"     # an update as the old row and the new"#,
        };
        let mut text = format!(
            r#"# One tjnl system. Paths are relative to this file, and ${{VAR}} is expanded in them and in URLs.
# A change takes effect when `tjnl run` next starts. Remove the # before a key to set it.
system = "{system}"
source = {source}
# state_dir = ".tjnl"          # the capture journal and the queues
# max_journal_size = "1GiB"    # from this size on, changes wait in the source; by default no cap
# max_batch_size = "64MiB"     # the most that one extraction takes
{source_section}
# What is captured. In a name, * stands for any characters.
[capture.main]
tables = [{tables}]
checkpoints = ["*"]            # the business checkpoints that end a batch, such as DAYEND
# exclude_columns = ["users.password"]
# mask = {{ "cards.number" = "last:4" }}
# on_table_change = "notify"   # only report what a migration does to rows; by default "resend"

# A queue that receives it. For a second reader, repeat the section with another queue.
[[distribute]]
queue = "QUE01"
capture = "main"
{update}
# layout = "fixed"             # records for COBOL and C
"#
        );
        let dir = self.dir.map(|dir| match tjnl_system::Storages::scheme_of(dir) {
            Some(_) => Ok(dir.to_string_lossy().into_owned()),
            None => relative_to(path, dir),
        });
        let dir = dir.transpose()?;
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
        Ok(text + &target.map_or(Ok(String::new()), |target| self.copy_sections(target))?)
    }

    fn mysql_section(&self, source: &str) -> String {
        let choice = self.cascades.and_then(|cascades| cascades.to_possible_value());
        let (off, word) = match &choice {
            Some(choice) => ("", choice.get_name()),
            None if is_mysql(source) => ("# ", "resend"),
            None => return String::new(),
        };
        format!(
            r#"
# Where the server does not log what a foreign key's cascade does to a child table, "resend" sends
# that table anew, and "ignore" leaves it to a target that has the same foreign keys.
[mysql]
{off}cascades = "{word}"
"#
        )
    }

    fn copy_sections(&self, target: &str) -> Result<String> {
        let located = locate_target(target, Path::new("")).ok();
        let target = self.url(target, located.as_ref().and_then(|it| it.file()))?;
        // Each message of a queue is taken once, so files and a copy need a queue each.
        let (queue, distribution) = match self.dir {
            Some(_) => ("QUE02", "\n[[distribute]]\nqueue = \"QUE02\"\ncapture = \"main\"\n"),
            None => ("QUE01", ""),
        };
        let schema = match self.schema {
            Some(schema) => format!("schema = {}", quoted(schema)),
            None => "# schema = \"copy\"              # on PostgreSQL; by default each table's own"
                .into(),
        };
        let off = if self.adopt { "" } else { "# " };
        Ok(format!(
            r#"{distribution}
# With this section `tjnl run` keeps a copy in step. Without it, `tjnl apply` does.
[[apply]]
queue = "{queue}"
target = {target}
{schema}
{off}adopt = true                 # write to tables that the target has already
"#
        ))
    }

    /// A URL as a TOML string. `file` is what it leads to, if that is a file.
    fn url(&self, url: &str, file: Option<&Path>) -> Result<String> {
        Ok(quoted(&match file.filter(|_| !url.contains("${")).zip(url.split_once(':')) {
            Some((file, (scheme, _))) => {
                format!("{}:{}", scheme.to_ascii_lowercase(), relative_to(self.path, file)?)
            }
            None => url.to_owned(),
        }))
    }
}

/// A URL as it may be written down: a password goes, unless it is a `${VARIABLE}`.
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
