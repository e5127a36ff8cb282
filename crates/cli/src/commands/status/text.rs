//! A report for people.

use indicatif::HumanBytes;
use tjnl_model::count;
use tjnl_model::stage::{Clock, SystemClock};
use tjnl_system::status::{Capture, Condition, Disk, Queue, Report, Stage, Target, Time, span};

use crate::output::{Colour, printable};

/// The verdict and the problems, and with `in_full` all the rest.
pub(super) fn render(report: &Report, in_full: bool) -> String {
    let mut page = Page(String::new());
    let verdict = match report.healthy {
        true => Colour::Good.paint("healthy", &std::io::stdout()),
        false => Colour::Bad.paint("unhealthy", &std::io::stdout()),
    };
    page.0 += &format!("system {}: {verdict}\n", report.system);
    report.problems.iter().for_each(|text| page.remark("problem", Colour::Bad, text));
    if !in_full {
        return page.0;
    }
    report.warnings.iter().for_each(|text| page.remark("warning", Colour::Doubtful, text));
    let stages = |queue: Option<&str>, page: &mut Page, wanted: fn(&str) -> bool| {
        let here = report.stages.iter().filter(|stage| stage.id.queue.as_deref() == queue);
        here.filter(|stage| wanted(stage.id.stage)).for_each(|stage| page.stage(stage));
    };
    if let Some(source) = &report.source {
        page.heading(&format!("source {source}"));
        stages(None, &mut page, |stage| stage == "capture");
        match &report.capture {
            Some(capture) => page.capture(capture),
            None => page.row("journal", [Some("cannot be read".to_owned())]),
        }
    }
    for queue in &report.queues {
        page.heading(&format!("queue {}", queue.name));
        stages(Some(&queue.name), &mut page, |_| true);
        page.queue(queue, report.targets.iter().find(|target| target.queue == queue.name));
    }
    page.heading("storage");
    stages(None, &mut page, |stage| stage == "sweep");
    report.disks.iter().for_each(|disk| page.disk(disk));
    page.0
}

struct Page(String);

impl Page {
    fn heading(&mut self, text: &str) {
        self.0 += &format!("\n{}\n", printable(text));
    }

    fn remark(&mut self, label: &str, colour: Colour, text: &str) {
        let label = colour.paint(label, &std::io::stdout());
        self.0 += &format!("  {label}: {}\n", indented(text));
    }

    /// A line of those of `parts` that are there, if any is.
    fn row<const N: usize>(&mut self, label: &str, parts: [Option<String>; N]) {
        let parts: Vec<_> = parts.into_iter().flatten().collect();
        if !parts.is_empty() {
            self.0 += &format!("  {label:<15} {}\n", indented(&parts.join(", ")));
        }
    }

    fn stage(&mut self, stage: &Stage) {
        let state = match stage.since {
            _ if stage.state == Condition::Stopped && !stage.is_standing => "on demand".to_owned(),
            Some(since) => {
                format!("{} for {}", stage.state.word(), span(since.age_seconds(SystemClock.now())))
            }
            None => stage.state.word().to_owned(),
        };
        let far = stage.id.remote_queue.as_ref().zip(stage.id.address.as_ref());
        self.row(stage.id.stage, [Some(state), far.map(|(queue, at)| format!("{queue} at {at}"))]);
        // In these two states it stands among the problems.
        if !matches!(stage.state, Condition::Retrying | Condition::Failed) {
            let error = stage.last_error_time.zip(stage.last_error.as_ref());
            self.row("last error", [error.map(|(time, text)| format!("{}: {text}", ago(time)))]);
        }
    }

    fn capture(&mut self, capture: &Capture) {
        let waiting = [
            capture.pending_changes.map(|n| format!("{} waiting", count(n, "change"))),
            capture.pending_bytes.map(|n| format!("{} behind", HumanBytes(n))),
            capture.retained_bytes.map(|n| format!("{} retained", HumanBytes(n))),
            capture
                .log_expires_in_seconds
                .map(|n| format!("the needed log expires in {}", span(n))),
            capture.snapshot_pending.then(|| "a snapshot is pending".to_owned()),
            capture.error.as_ref().map(|_| "cannot be read".to_owned()),
        ];
        self.row("database", waiting);
        let cap = capture.journal_max_bytes.map(|cap| format!(" of {}", HumanBytes(cap)));
        let size = format!("{}{}", HumanBytes(capture.journal_bytes), cap.unwrap_or_default());
        let last = format!("up to transaction {}", capture.last_transaction_id);
        self.row("journal", [Some(size), Some(last)]);
        for finding in capture.findings.iter().filter(|finding| !finding.is_error()) {
            self.0 += &format!("  {}\n", indented(&finding.to_string()));
        }
    }

    fn queue(&mut self, queue: &Queue, target: Option<&Target>) {
        if queue.error.is_some() {
            return self.row("in the queue", [Some("cannot be read".to_owned())]);
        }
        let oldest = |age: Option<u64>| age.map(|age| format!("the oldest for {}", span(age)));
        let size = |bytes| HumanBytes(bytes).to_string();
        let waiting = queue.undistributed_bytes.map(size);
        self.row("in the journal", [waiting, oldest(queue.undistributed_age_seconds)]);
        let (messages, bytes) = (Some(count(queue.messages, "message")), Some(size(queue.bytes)));
        self.row("in the queue", [messages, bytes, oldest(queue.oldest_age_seconds)]);
        let totals =
            format!("{} in {}", count(queue.records, "record"), count(queue.batches, "batch"));
        let totals = (queue.batches > 0).then_some(totals);
        if let Some(target) = target {
            let lag = match (target.lag_bytes, target.lag_seconds) {
                (Some(1..), Some(seconds)) => format!("{} behind", span(seconds)),
                _ => "nothing waits".to_owned(),
            };
            self.row("target", [Some(target.target.clone()), Some(lag)]);
            let last = target.last_applied_time.map(|time| format!("the last {}", ago(time)));
            self.row("applied", [totals, last]);
        } else {
            self.row("extracted", [totals]);
            let last_batch = queue.last_batch.as_deref().map(tjnl_model::printable);
            self.row("last batch", [last_batch, queue.last_batch_time.map(ago)]);
        }
        let checkpoint =
            queue.last_checkpoint.as_ref().map(|name| match &queue.last_checkpoint_id {
                Some(id) => format!("{name} ({id})"),
                None => name.clone(),
            });
        self.row("last checkpoint", [checkpoint, queue.last_checkpoint_time.map(ago)]);
    }

    fn disk(&mut self, disk: &Disk) {
        let used = disk.used_bytes.map(|bytes| format!("{} used", HumanBytes(bytes)));
        let free = disk.free_bytes.map(|bytes| format!("{} free", HumanBytes(bytes)));
        self.row("disk", [Some(tjnl_model::printable(&disk.path)), used, free]);
    }
}

fn ago(time: Time) -> String {
    format!("{} ago", span(time.age_seconds(SystemClock.now())))
}

fn indented(text: &str) -> String {
    printable(text).replace('\n', "\n  ")
}
