//! A report in Prometheus's text format. A figure that is not known has no sample.

use tjnl_model::printable;
use tjnl_system::status::{Capture, Condition, Disk, Queue, Report, Stage, Target, Time};

type Labels<'a> = Vec<(&'static str, &'a str)>;
/// A name without its `tjnl_`, what it means, and its value for one subject.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<u64>);

const SYSTEM: &[Metric<Report>] = &[
    ("healthy", "1 if tjnl status finds no problem.", |r| Some(r.healthy.into())),
    ("journal_up", "1 if the journal can be read.", |r| Some(r.journal_error.is_none().into())),
    ("queue_store_up", "1 if the queue store answers.", |r| {
        Some(r.queue_store_error.is_none().into())
    }),
];

const STAGE: &[Metric<Stage>] =
    &[("stage_last_error_timestamp_seconds", "When the stage first met its last error.", |s| {
        seconds(s.last_error_time)
    })];

const CAPTURE: &[Metric<Capture>] = &[
    ("source_up", "1 if the source answers.", |c| Some(c.error.is_none().into())),
    ("source_pending_changes", "Changes that wait in the database.", |c| c.pending_changes),
    ("source_pending_bytes", "Log that capture has yet to read.", |c| c.pending_bytes),
    ("source_retained_bytes", "What the database keeps for capture.", |c| c.retained_bytes),
    (
        "source_log_expires_in_seconds",
        "Until the database may delete log that capture needs.",
        |c| c.log_expires_in_seconds,
    ),
    ("journal_bytes", "The size of the capture journal.", |c| Some(c.journal_bytes)),
    ("journal_max_bytes", "The cap on the capture journal.", |c| c.journal_max_bytes),
];

const ANY_QUEUE: &[Metric<Queue>] =
    &[("queue_up", "1 if the queue can be read.", |q| Some(q.error.is_none().into()))];

const READABLE_QUEUE: &[Metric<Queue>] = &[
    ("queue_messages", "Messages that are not consumed.", |q| Some(q.messages)),
    ("queue_bytes", "The size of the messages that are not consumed.", |q| Some(q.bytes)),
    ("queue_oldest_age_seconds", "The age of the oldest message, or 0.", |q| {
        q.oldest_age_seconds.or(Some(0))
    }),
    ("queue_undistributed_bytes", "Journal that waits for the queue.", |q| q.undistributed_bytes),
    ("queue_undistributed_age_seconds", "The age of the next transaction for it, or 0.", |q| {
        q.undistributed_bytes.map(|_| q.undistributed_age_seconds.unwrap_or(0))
    }),
    ("queue_batches_total", "Batches that have been extracted.", |q| Some(q.batches)),
    ("queue_records_total", "Records that have been extracted.", |q| Some(q.records)),
    ("queue_last_batch_timestamp_seconds", "When the last batch was published.", |q| {
        seconds(q.last_batch_time)
    }),
    ("queue_last_checkpoint_timestamp_seconds", "When extraction last passed a checkpoint.", |q| {
        seconds(q.last_checkpoint_time)
    }),
];

const TARGET: &[Metric<Target>] = &[
    ("target_lag_seconds", "How long the oldest of what it lacks has waited, or 0.", |t| {
        t.lag_seconds
    }),
    ("target_lag_bytes", "What waits for it in the queue and the journal.", |t| t.lag_bytes),
    ("target_last_applied_timestamp_seconds", "When it last had a commit.", |t| {
        seconds(t.last_applied_time)
    }),
    ("target_last_error_timestamp_seconds", "When applying first met its last error.", |t| {
        seconds(t.last_error_time)
    }),
];

const DISK: &[Metric<Disk>] = &[
    ("disk_used_bytes", "The size of the files in the directory.", |d| d.used_bytes),
    ("disk_free_bytes", "What is free on the directory's disk.", |d| d.free_bytes),
];

pub(in crate::commands) fn render(report: &Report) -> String {
    let mut page = Page { system: &report.system, text: String::new() };
    page.table(SYSTEM, [report].into_iter(), |_| Vec::new());
    let states = report.stages.iter().flat_map(|stage| {
        Condition::ALL.map(|state| {
            let labels = [stage_labels(stage), vec![("state", state.word())]].concat();
            (labels, u64::from(state == stage.state))
        })
    });
    page.family("stage_state", "1 for the state that the stage is in.", states);
    page.table(STAGE, report.stages.iter(), stage_labels);
    page.table(CAPTURE, report.capture.iter(), |_| Vec::new());
    page.table(ANY_QUEUE, report.queues.iter(), |queue| vec![("queue", queue.name.as_str())]);
    let readable = report.queues.iter().filter(|queue| queue.error.is_none());
    page.table(READABLE_QUEUE, readable, |queue| vec![("queue", queue.name.as_str())]);
    page.table(TARGET, report.targets.iter(), |target| {
        vec![("queue", target.queue.as_str()), ("target", target.target.as_str())]
    });
    page.table(DISK, report.disks.iter(), |disk| vec![("path", disk.path.as_str())]);
    page.text
}

struct Page<'a> {
    system: &'a str,
    text: String,
}

impl<'a> Page<'a> {
    fn table<T: 'a>(
        &mut self,
        metrics: &[Metric<T>],
        subjects: impl Iterator<Item = &'a T> + Clone,
        labels: fn(&'a T) -> Labels<'a>,
    ) {
        for (name, help, value) in metrics {
            let sample = |subject| Some((labels(subject), value(subject)?));
            self.family(name, help, subjects.clone().filter_map(sample));
        }
    }

    fn family(&mut self, name: &str, help: &str, samples: impl Iterator<Item = (Labels<'a>, u64)>) {
        for (index, (labels, value)) in samples.enumerate() {
            if index == 0 {
                let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
                self.text += &format!("# HELP tjnl_{name} {help}\n# TYPE tjnl_{name} {kind}\n");
            }
            self.text += &format!("tjnl_{name}{{system=\"{}\"", self.system);
            for (label, text) in labels {
                // The format has an escape for a line feed, and none for the other controls.
                let lines = text.split('\n').map(|line| printable(line).replace('\\', "\\\\"));
                let text = lines.collect::<Vec<_>>().join("\\n").replace('"', "\\\"");
                self.text += &format!(",{label}=\"{text}\"");
            }
            self.text += &format!("}} {value}\n");
        }
    }
}

fn stage_labels(Stage { id, .. }: &Stage) -> Labels<'_> {
    let names =
        [("queue", &id.queue), ("address", &id.address), ("remote_queue", &id.remote_queue)];
    let names = names.into_iter().filter_map(|(label, name)| Some((label, name.as_deref()?)));
    [("stage", id.stage)].into_iter().chain(names).collect()
}

fn seconds(time: Option<Time>) -> Option<u64> {
    time?.0.try_into().ok()
}
