//! Progress bars, which are drawn only if standard error is a terminal.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tjnl_model::source::SnapshotProgress;
use tjnl_queue::QueueStatus;
use tjnl_system::{Backlog, BacklogProbe, State};

/// Less than these is done before anyone could read a bar.
const FEW_BYTES: u64 = 1 << 20;
const FEW_CHANGES: u64 = 1000;
const REDRAW: Duration = Duration::from_millis(200);

static BARS: OnceLock<MultiProgress> = OnceLock::new();

/// Until this is called, no bar is drawn and nothing is measured for one.
pub(crate) fn allow() {
    let bars = MultiProgress::new();
    if !bars.is_hidden() {
        let _ = BARS.set(bars);
    }
}

/// Takes the bars off the screen while something else is written.
pub(crate) fn aside<T>(write: impl FnOnce() -> T) -> T {
    match BARS.get() {
        Some(bars) => bars.suspend(write),
        None => write(),
    }
}

/// A bar that is on the screen from `show` until `hide`, or until it is dropped.
pub(crate) struct Bar {
    title: String,
    drawn: Option<ProgressBar>,
}

impl Bar {
    pub(crate) fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), drawn: None }
    }

    pub(crate) fn show_snapshot(&mut self, progress: Option<SnapshotProgress>) {
        let Some(SnapshotProgress { rows, estimated_rows, .. }) = progress else {
            return self.hide();
        };
        self.show_rows(rows, estimated_rows);
    }

    pub(crate) fn show_rows(&mut self, rows: u64, estimated_rows: Option<u64>) {
        let figures = match estimated_rows {
            Some(_) => "{wide_bar} {human_pos} of about {human_len} rows, {eta} left",
            None => "{human_pos} rows, {elapsed}",
        };
        self.show(figures, rows, estimated_rows.unwrap_or(0));
    }

    fn show(&mut self, figures: &str, done: u64, all: u64) {
        let Some(bars) = BARS.get() else { return };
        let bar = self.drawn.get_or_insert_with(|| {
            let style = ProgressStyle::with_template(&format!("{{spinner}} {{prefix}} {figures}"));
            let bar = ProgressBar::hidden().with_style(style.expect("the templates are valid"));
            let bar = bars.add(bar.with_prefix(self.title.clone()).with_position(done));
            bar.set_length(all.max(done));
            bar.force_draw();
            bar.enable_steady_tick(REDRAW);
            bar
        });
        if bar.length() != Some(all.max(done)) {
            bar.set_length(all.max(done));
        }
        bar.set_position(done);
    }

    fn hide(&mut self) {
        if let (Some(bar), Some(bars)) = (self.drawn.take(), BARS.get()) {
            bar.finish_and_clear();
            bars.remove(&bar);
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.hide();
    }
}

/// An extractor's observer, which shows how much of what the queue holds now has been taken.
pub(crate) fn extraction(
    status: &dyn Fn() -> Option<QueueStatus>,
) -> impl FnMut(u64) + Send + use<> {
    let status = BARS.get().and_then(|_| status()).filter(|status| status.bytes >= FEW_BYTES);
    let mut shown = status.map(|status| {
        (Bar::new(format!("extraction of {}", status.queue.name)), status.cursor, status.messages)
    });
    move |number| match &mut shown {
        Some((bar, first, messages)) if number < *first + *messages => {
            let figures = "{wide_bar} {human_pos} of {human_len} messages, {eta} left";
            bar.show(figures, number.saturating_sub(*first) + 1, *messages);
            if number + 1 == *first + *messages {
                bar.hide();
            }
        }
        _ => shown = None,
    }
}

/// A bar for a stage's backlog, which it measures from time to time. Where that costs a database
/// something, it ends with the first backlog.
pub(crate) struct Gauge {
    bar: Bar,
    probe: BacklogProbe,
    /// When to measure next.
    due: Option<Instant>,
    done: u64,
    left: u64,
}

impl Gauge {
    pub(crate) fn new(title: &str, probe: BacklogProbe) -> Self {
        Self { bar: Bar::new(title), probe, due: Some(Instant::now()), done: 0, left: 0 }
    }

    pub(crate) fn observe(&mut self, state: State<'_>) {
        if BARS.get().is_none() {
            return;
        }
        match state {
            State::Working => self.look(),
            // A source is idle too while its server prepares a backlog.
            State::Idle if self.probe.is_remote => self.look(),
            _ => {
                self.due.get_or_insert_with(Instant::now);
                self.reset();
            }
        }
    }

    fn look(&mut self) {
        let start = Instant::now();
        if self.due.is_none_or(|due| start < due) {
            return;
        }
        let backlog = (self.probe.measure)();
        // However slow measuring is, after the first time it takes a twentieth of the time at most.
        let rest = if self.left > 0 { start.elapsed() * 20 } else { Duration::ZERO };
        self.due = Some(start + REDRAW.max(rest));
        let (left, figures) = match backlog {
            Some(Backlog::Bytes(left @ FEW_BYTES..)) => {
                (left, "{wide_bar} {binary_bytes} of {binary_total_bytes}, {elapsed}")
            }
            Some(Backlog::Changes(left @ FEW_CHANGES..)) => {
                (left, "{wide_bar} {human_pos} of {human_len} changes, {elapsed}")
            }
            _ => {
                self.due.take_if(|_| self.probe.is_remote);
                return self.reset();
            }
        };
        self.done += std::mem::replace(&mut self.left, left).saturating_sub(left);
        self.bar.show(figures, self.done, self.done + left);
    }

    fn reset(&mut self) {
        (self.done, self.left) = (0, 0);
        self.bar.hide();
    }
}
