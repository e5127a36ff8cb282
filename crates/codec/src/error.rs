//! Why bytes could not be read or written.

use tjnl_model::{Fault, FaultKind};

use crate::{Layout, LayoutId};

/// The result of parsing or writing.
pub type Result<T> = std::result::Result<T, Error>;

/// Why bytes could not be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The input breaks the format.
    #[error("damaged at offset {offset}: {problem}")]
    Damaged {
        /// Where, from the start of the input.
        offset: u64,
        /// What is wrong there.
        problem: &'static str,
    },
    /// A later release wrote the input.
    #[error(
        "a {what} has format version {version}, which is newer than this program; upgrade the program"
    )]
    Newer {
        /// What was being read.
        what: &'static str,
        /// Its version.
        version: u8,
    },
    /// A value, record or name is over its limit.
    #[error("a {what} of {bytes} bytes is over the limit of {limit}{}", shorter(what))]
    TooLong {
        /// What was being written.
        what: &'static str,
        /// Its size.
        bytes: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// A row does not have one value for each column.
    #[error("a row of {values} values does not fit a table of {columns} columns")]
    Arity {
        /// How many values it has.
        values: usize,
        /// How many it needs.
        columns: usize,
    },
    /// A value breaks the rule of its kind.
    #[error("a value cannot be stored: {0}")]
    Malformed(&'static str),
    /// A setting is out of its range, or two conflict. The text says what to do.
    #[error("{0}")]
    Setting(String),
    /// A record names a layout that was not given.
    #[error("a record names layout {0}, which is not known")]
    NoLayout(LayoutId),
    /// A fixed record fits none of the layouts that were given.
    #[error("the fixed record at offset {offset} fits no known layout")]
    NoFixedLayout {
        /// Where it starts.
        offset: u64,
    },
    /// A fixed record fits more than one of the layouts that were given.
    #[error("the fixed record at offset {offset} fits both layout {} and layout {}", described(&layouts[0]), described(&layouts[1]))]
    Ambiguous {
        /// Where it starts.
        offset: u64,
        /// Two that it fits.
        layouts: Box<[Layout; 2]>,
    },
    /// Reading a file failed.
    #[error("cannot be read: {0}")]
    Io(#[from] std::io::Error),
}

impl Error {
    pub(crate) fn damaged(offset: usize, problem: &'static str) -> Self {
        Self::Damaged { offset: offset as u64, problem }
    }

    /// The same error, for input that starts `base` bytes into something larger.
    pub(crate) fn offset_by(self, base: u64) -> Self {
        match self {
            Self::Damaged { offset, problem } => Self::Damaged { offset: base + offset, problem },
            other => other,
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let setting = matches!(error, Error::Setting(_));
        Self::new(if setting { FaultKind::Config } else { FaultKind::Failed }, error)
    }
}

fn shorter(what: &str) -> &'static str {
    match what {
        "value" | "change" | "record" => "; leave its largest column out, with exclude_columns",
        "fixed record" => "; give narrower widths, or choose the variable layout",
        _ => "",
    }
}

fn described(layout: &Layout) -> String {
    let columns: Vec<_> = layout.table().columns().iter().map(|c| c.name.as_str()).collect();
    let code_set = layout.form().map(|form| form.encoding.code_set).unwrap_or_default();
    format!(
        "{} ({} of {} in {code_set}: {columns:?})",
        layout.id(),
        layout.table(),
        layout.origin()
    )
}

pub(crate) fn within_limit(what: &'static str, bytes: usize, limit: usize) -> Result<()> {
    if bytes > limit {
        return Err(Error::TooLong { what, bytes, limit });
    }
    Ok(())
}
