//! Running an extraction's programs for each of its batches.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use tjnl_extractor::{Announcer, Receipt};
use tjnl_fs::Access;
use tjnl_hook::{Facts, Invocation};
use tjnl_model::Fault;

use crate::batch_record::BatchRecord;
use crate::config::Hooks;
use crate::faults::of_fs;
use crate::names::QueueName;
use crate::system::System;

struct HookRunner {
    hooks: Hooks,
    queue: String,
    input_path: PathBuf,
    /// What remains to be run for the present batch, each with its key in the configuration.
    remaining: VecDeque<(&'static str, Invocation)>,
}

impl System {
    /// What runs the hooks of a queue, if it has any.
    pub(crate) fn announcer(&self, queue: &QueueName) -> Result<Option<Box<dyn Announcer>>, Fault> {
        let Some(hooks) = self.hooks(queue) else { return Ok(None) };
        let (queue, dir) = (self.find_queue(queue)?, &self.config.state_dir);
        self.host.fs.create_dirs(dir, Access::Group).map_err(of_fs)?;
        let input_path = dir.join(format!("hook-{}.json", queue.to_ascii_uppercase()));
        let remaining = VecDeque::new();
        Ok(Some(Box::new(HookRunner { hooks: hooks.clone(), queue, input_path, remaining })))
    }

    pub(crate) fn hooks(&self, queue: &QueueName) -> Option<&Hooks> {
        let hooks = &self.config.extraction(queue)?.hooks;
        (hooks.on_batch.is_some() || hooks.on_checkpoint.is_some()).then_some(hooks)
    }
}

impl HookRunner {
    fn invocations(&self, receipt: &Receipt) -> VecDeque<(&'static str, Invocation)> {
        let summary = &receipt.summary;
        let facts = Facts {
            path: summary.path.to_string_lossy().into_owned(),
            queue: self.queue.clone(),
            batch: summary.batch.to_string(),
            checkpoint: summary.checkpoint.clone().unwrap_or_default(),
            checkpoint_id: summary.checkpoint_id.clone().unwrap_or_default(),
        };
        let record = BatchRecord::new(&self.queue, receipt);
        let line = serde_json::to_string(&record).expect("a receipt's path is UTF-8") + "\n";
        let Hooks { on_batch, on_checkpoint, timeout } = &self.hooks;
        let on_checkpoint = on_checkpoint.as_ref().filter(|_| summary.checkpoint.is_some());
        let invoke = |hook| {
            Invocation::new(hook, &facts, line.clone().into(), self.input_path.clone(), *timeout)
        };
        let hooks = [("on_batch", on_batch.as_ref()), ("on_checkpoint", on_checkpoint)];
        hooks.into_iter().filter_map(|(key, hook)| Some((key, invoke(hook?)))).collect()
    }
}

impl Announcer for HookRunner {
    fn announce(&mut self, receipt: &Receipt) -> Result<bool, Fault> {
        if self.remaining.is_empty() {
            self.remaining = self.invocations(receipt);
        }
        while let Some((key, invocation)) = self.remaining.front_mut() {
            let batch = receipt.summary.batch;
            if !invocation
                .poll()
                .map_err(|fault| fault.context(format!("{key} of batch {batch}")))?
            {
                return Ok(false);
            }
            self.remaining.pop_front();
        }
        Ok(true)
    }

    fn poll_after(&self) -> Duration {
        self.remaining.front().map_or(Duration::ZERO, |(_, invocation)| invocation.poll_after())
    }
}
