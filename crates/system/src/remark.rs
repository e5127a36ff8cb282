//! What a source has to tell the operator.

use std::fmt;

use serde::Serialize;
use tjnl_model::admin::{Finding, Severity};

/// A source's [`Finding`], as results give it.
#[derive(Clone, Debug, Serialize)]
pub struct Remark {
    severity: &'static str,
    message: String,
    remedy: Option<String>,
}

impl From<&Finding> for Remark {
    fn from(finding: &Finding) -> Self {
        let severity = match finding.severity {
            Severity::Note => "note",
            Severity::Warning => "warning",
            _ => "error",
        };
        Self { severity, message: finding.message.clone(), remedy: finding.remedy.clone() }
    }
}

impl Remark {
    /// Whether it stands in the way of capture.
    pub fn is_error(&self) -> bool {
        self.severity == "error"
    }

    /// Whether `text` says all that its message does.
    pub(crate) fn is_part_of(&self, text: &str) -> bool {
        text.contains(&self.message)
    }

    /// Its message, with its remedy on a line that can be copied.
    pub(crate) fn with_remedy(&self) -> String {
        let remedy = self.remedy.iter().flat_map(|remedy| remedy.lines());
        remedy.fold(self.message.clone(), |text, line| format!("{text}\n    {line}"))
    }

    /// Logs it at the level of its severity.
    pub fn log(&self) {
        match self.severity {
            "error" => tracing::error!("{}", self.with_remedy()),
            "warning" => tracing::warn!("{}", self.with_remedy()),
            _ => tracing::info!("{self}"),
        }
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.severity, self.with_remedy())
    }
}
