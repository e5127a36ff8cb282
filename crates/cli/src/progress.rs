//! A snapshot's progress bar, which is drawn only if standard error is a terminal.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tjnl_model::source::SnapshotProgress;

const WITH_ESTIMATE: &str = "snapshot {wide_bar} {human_pos} of about {human_len} rows, {eta} left";
const WITHOUT_ESTIMATE: &str = "snapshot {spinner} {human_pos} rows, {elapsed}";

#[derive(Default)]
pub(crate) struct SnapshotBar(Option<ProgressBar>);

impl SnapshotBar {
    pub(crate) fn show(&mut self, progress: Option<SnapshotProgress>) {
        let Some(SnapshotProgress { rows, estimated_rows, .. }) = progress else {
            self.0 = None;
            return;
        };
        let bar = self.0.get_or_insert_with(|| {
            let template = if estimated_rows.is_some() { WITH_ESTIMATE } else { WITHOUT_ESTIMATE };
            let style = ProgressStyle::with_template(template).expect("the template is valid");
            ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
        });
        bar.set_length(estimated_rows.unwrap_or(0).max(rows));
        bar.set_position(rows);
    }
}
