//! What a source has to tell the operator.

use serde::Serialize;
use tjnl_model::admin::{Finding, Severity};

/// A finding as results give it.
#[derive(Serialize)]
pub(crate) struct Remark {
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

/// A finding for people, with its remedy on a line that can be copied.
pub(crate) fn describe(remark: &Remark) -> String {
    let remedy = remark.remedy.iter().flat_map(|remedy| remedy.lines());
    remedy.fold(format!("{}: {}", remark.severity, remark.message), |text, line| {
        format!("{text}\n    {line}")
    })
}
