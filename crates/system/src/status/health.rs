//! What in a report is a problem.

use std::time::Duration;

use tjnl_model::{Remedy, count};

use super::report::{Capture, Queue, Report, Stage};
use super::words::{size, span};
use crate::vitals::Condition;

/// What is healthy. Start from the default and set the fields that apply.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HealthLimits {
    /// A stage that is stopped is no problem, as where cron starts it.
    pub allow_stopped: bool,
    /// The longest that anything may wait in the journal, or in a queue.
    pub max_age: Option<Duration>,
    /// The most changes that may wait in the database.
    pub max_pending_changes: Option<u64>,
    /// The most of the database's log that capture may have yet to read.
    pub max_pending_bytes: Option<u64>,
    /// The most that the database may keep for capture.
    pub max_retained_bytes: Option<u64>,
    /// The most of the journal that may wait for a queue.
    pub max_undistributed_bytes: Option<u64>,
    /// The most messages that a queue may hold.
    pub max_messages: Option<u64>,
    /// The least that must be free on each disk that the system writes to. The default is 16 MiB.
    pub min_free_bytes: u64,
}

impl Default for HealthLimits {
    fn default() -> Self {
        Self {
            allow_stopped: false,
            max_age: None,
            max_pending_changes: None,
            max_pending_bytes: None,
            max_retained_bytes: None,
            max_undistributed_bytes: None,
            max_messages: None,
            min_free_bytes: 16 << 20,
        }
    }
}

impl HealthLimits {
    pub(super) fn problems(&self, report: &Report) -> Vec<String> {
        let mut problems: Vec<_> = report.stages.iter().filter_map(trouble).collect();
        let stopped = report.stages.iter().filter(|stage| {
            stage.is_standing && stage.state == Condition::Stopped && !self.allow_stopped
        });
        let stopped: Vec<_> = stopped.map(|stage| stage.id.title.as_str()).collect();
        if !stopped.is_empty() {
            problems.push(format!("not running: {}; start {}", stopped.join(", "), Remedy::Run));
        }
        for (place, error) in errors(report) {
            // A stage has often met it first.
            if !problems.iter().any(|problem| problem.contains(&error)) {
                let names_it = error.starts_with(&format!("{place} "));
                problems.push(if names_it { error } else { format!("{place}: {error}") });
            }
        }
        problems
            .extend(report.capture.iter().flat_map(|capture| self.of_capture(capture)).flatten());
        problems.extend(report.queues.iter().flat_map(|queue| self.of_queue(queue)).flatten());
        for disk in &report.disks {
            if let Some(free) = disk.free_bytes.filter(|&free| free < self.min_free_bytes) {
                let (free, least) = (size(free), size(self.min_free_bytes));
                let path = tjnl_model::printable(&disk.path);
                problems.push(format!("the disk of {path} has {free} free, under {least}"));
            }
        }
        problems
    }

    fn of_capture(&self, capture: &Capture) -> [Option<String>; 4] {
        let changes = |number| count(number, "change");
        [
            (capture.journal_full && !capture.running)
                .then(|| "the journal is full, and waits to be distributed".to_owned()),
            over(
                "waiting in the source",
                capture.pending_changes,
                self.max_pending_changes,
                changes,
            ),
            bytes_over("waiting in the source", capture.pending_bytes, self.max_pending_bytes),
            bytes_over("retained by the source", capture.retained_bytes, self.max_retained_bytes),
        ]
    }

    fn of_queue(&self, queue: &Queue) -> [Option<String>; 4] {
        let (name, max_age) = (&queue.name, self.max_age.map(|age| age.as_secs()));
        let (waiting, held) =
            (format!("waiting in the journal for {name}"), format!("in queue {name}"));
        [
            bytes_over(&waiting, queue.undistributed_bytes, self.max_undistributed_bytes),
            over(&format!("the oldest {waiting}"), queue.undistributed_age_seconds, max_age, span),
            over(&held, Some(queue.messages), self.max_messages, |number| count(number, "message")),
            over(&format!("the oldest {held}"), queue.oldest_age_seconds, max_age, span),
        ]
    }
}

fn trouble(Stage { id, state, last_error, .. }: &Stage) -> Option<String> {
    let (title, error) = (&id.title, last_error.as_deref().unwrap_or_default());
    match state {
        Condition::Blocked => Some(format!("{title} is blocked: {}", id.role.obstacle())),
        Condition::Retrying => Some(format!("{title} is retrying: {error}")),
        Condition::Failed => Some(format!("{title} has failed: {error}")),
        Condition::Running | Condition::Stopped => None,
    }
}

/// What the status met itself, and where.
fn errors(report: &Report) -> Vec<(String, String)> {
    let source = report.capture.iter().flat_map(|capture| {
        let findings = capture.findings.iter().filter(|finding| finding.is_error());
        capture.error.clone().into_iter().chain(findings.map(|finding| finding.with_remedy()))
    });
    let stores =
        [("the journal", &report.journal_error), ("the queue store", &report.queue_store_error)];
    let stores = stores.into_iter().filter_map(|(place, e)| Some((place.to_owned(), e.clone()?)));
    let queues = report.queues.iter();
    let queues = queues.filter_map(|q| Some((format!("queue {}", q.name), q.error.clone()?)));
    source.map(|error| ("the source".to_owned(), error)).chain(stores).chain(queues).collect()
}

fn over(
    what: &str,
    amount: Option<u64>,
    limit: Option<u64>,
    words: impl Fn(u64) -> String,
) -> Option<String> {
    let (amount, limit) = amount.zip(limit).filter(|(amount, limit)| amount > limit)?;
    Some(format!("{what}: {}, over {}", words(amount), words(limit)))
}

fn bytes_over(what: &str, bytes: Option<u64>, limit: Option<u64>) -> Option<String> {
    over(what, bytes, limit, size)
}
