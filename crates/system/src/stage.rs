//! A stage that is ready to be opened, and putting such stages on threads.

use tjnl_model::Fault;
use tjnl_model::stage::Stage;
use tjnl_pipeline::{Pipeline, Stop};

use crate::host::{Backlog, BacklogProbe};
use crate::stage_id::StageId;
use crate::system::System;
use crate::vitals::Recorder;

type Open = dyn FnMut() -> Result<Box<dyn Stage>, Fault> + Send;

/// Opens one of a system's stages, as often as it is asked to.
pub struct Opener {
    id: StageId,
    open: Box<Open>,
    backlog: Option<BacklogProbe>,
    is_recorded: bool,
}

impl Opener {
    /// Which stage it opens.
    pub fn id(&self) -> &StageId {
        &self.id
    }

    /// Takes the stage's role, and opens it where it last committed. After any fault the stage must be
    /// dropped and opened anew.
    pub fn open(&mut self) -> Result<Box<dyn Stage>, Fault> {
        (self.open)()
    }

    pub(crate) fn new(
        id: StageId,
        open: impl FnMut() -> Result<Box<dyn Stage>, Fault> + Send + 'static,
    ) -> Self {
        Self { id, open: Box::new(open), backlog: None, is_recorded: true }
    }

    pub(crate) fn backlog(self, backlog: BacklogProbe) -> Self {
        Self { backlog: Some(backlog), ..self }
    }

    /// Keeps its state out of the system's status.
    pub(crate) fn unrecorded(self) -> Self {
        Self { is_recorded: false, ..self }
    }
}

impl System {
    /// The stages on threads, with their states recorded and shown to the observer.
    pub(crate) fn pipeline(
        &self,
        stages: impl IntoIterator<Item = Opener>,
        stop: Stop,
    ) -> Pipeline<'static> {
        let mut pipeline = Pipeline::new(stop);
        for Opener { id, open, backlog, is_recorded } in stages {
            let mut recorder = is_recorded.then(|| Recorder::new(&id, self));
            let mut observer = backlog.map(|backlog| self.host.observer.stage(&id.title, backlog));
            pipeline.add_for_queue(id.role, id.title, id.queue.as_deref(), open, move |state| {
                recorder.iter_mut().for_each(|recorder| recorder.observe(state));
                observer.iter_mut().for_each(|observer| observer(state));
            });
        }
        pipeline
    }

    /// Measures what waits in a queue.
    pub(crate) fn queue_backlog(&self, queue: &str) -> BacklogProbe {
        let (queues, queue) = (self.queues.clone(), queue.to_owned());
        BacklogProbe::local(move || Some(Backlog::Bytes(queues.status(&queue).ok()?.bytes)))
    }
}
