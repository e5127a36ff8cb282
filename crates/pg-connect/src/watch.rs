//! Tells a long wait for an answer from one that will never end.
//!
//! Halfway through its patience, a watch asks the server what the silent process is doing. It asks
//! on a thread, so that a server that answers nobody delays neither the caller nor the verdict.

use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use socket2::Socket;

use crate::Error;
use crate::backend::{Activity, Backend};
use crate::error::Class;

/// At the usual patience, an hour or more.
const TRIES_TO_END: u32 = 720;
/// More than the buffers of two sockets hold.
const UNREAD_BYTES: u64 = 16 << 20;

/// Whether a wait for a lock counts as work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Locks {
    AreWork,
    AreSilence,
}

pub(crate) struct Watch {
    patience: Duration,
    /// Without one, the patience is a plain deadline.
    backend: Option<Arc<Backend>>,
    /// The last request, answer or proof of work.
    since: Instant,
    inquiry: Option<Inquiry>,
}

/// What has been done about the present silence.
struct Inquiry {
    began: Instant,
    next_probe: Instant,
    probe: Option<Receiver<Activity>>,
    finding: Option<Activity>,
}

impl Watch {
    pub(crate) fn new(patience: Duration, backend: Option<Backend>) -> Self {
        Self { patience, backend: backend.map(Arc::new), since: Instant::now(), inquiry: None }
    }

    /// How long to block between two checks.
    pub(crate) fn tick(&self) -> Duration {
        (self.patience / 60).max(Duration::from_millis(1))
    }

    pub(crate) fn restart(&mut self) {
        self.since = Instant::now();
        self.inquiry = None;
    }

    /// Whether the silence is long enough for [`check`](Self::check) to act on.
    pub(crate) fn is_uneasy(&self) -> bool {
        self.since.elapsed() >= self.patience / 3
    }

    pub(crate) fn check(&mut self, awaited: &str, locks: Locks) -> Result<(), Error> {
        if !self.is_uneasy() {
            return Ok(());
        }
        let (now, patience) = (Instant::now(), self.patience);
        let inquiry = self.inquiry.get_or_insert_with(|| Inquiry {
            began: now,
            next_probe: now + patience / 6,
            probe: None,
            finding: None,
        });
        inquiry.collect();
        match inquiry.finding {
            Some(Activity::Working) => self.restart(),
            Some(Activity::Locked(_)) if locks == Locks::AreWork => self.restart(),
            // A caller that was busy elsewhere has only now begun to wait.
            _ if now >= (self.since + patience).max(inquiry.began + patience / 3) => {
                let finding = inquiry.finding.take();
                return Err(self.give_up(awaited, finding));
            }
            _ if inquiry.probe.is_none() && now >= inquiry.next_probe => {
                inquiry.next_probe = now + patience / 6;
                inquiry.probe = self.backend.clone().map(|it| in_background(move || it.activity()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Sees to it that the process ends, after its connection has said farewell. Behind a proxy
    /// that no longer forwards, it would keep its slot or its locks.
    pub(crate) fn see_off(&mut self, socket: &Socket) -> io::Result<()> {
        let Some(backend) = self.backend.take() else { return Ok(()) };
        let (mut socket, pause) = (socket.try_clone()?, self.patience / 6);
        socket.shutdown(Shutdown::Write)?;
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(pause))?;
        in_background(move || {
            // A server that sends this much has a path to us, and will notice that we have gone.
            let rest = io::copy(&mut (&mut socket).take(UNREAD_BYTES), &mut io::sink());
            drop(socket);
            if rest.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                end_when_reachable(&backend, pause);
            }
        });
        Ok(())
    }

    fn give_up(&mut self, awaited: &str, finding: Option<Activity>) -> Error {
        let pause = self.patience / 6;
        let mut message = format!("no answer in {:?} while waiting for {awaited}", self.patience);
        if let Some(backend) = self.backend.take() {
            let ended = in_background(move || end_when_reachable(&backend, pause));
            let no_answer = || Activity::Unknown(Error::new(Class::Network, "no answer"));
            let finding = finding.unwrap_or_else(no_answer);
            // A command may exit on this error, and the thread with it.
            if !matches!(finding, Activity::Unknown(_)) {
                let _ = ended.recv_timeout(pause / 5);
            }
            message = format!("{message}: {finding}");
        }
        Error::new(Class::Network, message)
    }
}

impl Inquiry {
    fn collect(&mut self) {
        match self.probe.as_ref().map(Receiver::try_recv) {
            None | Some(Err(TryRecvError::Empty)) => {}
            Some(result) => {
                self.finding = result.ok();
                self.probe = None;
            }
        }
    }
}

fn end_when_reachable(backend: &Backend, pause: Duration) {
    for _ in 0..TRIES_TO_END {
        match backend.end() {
            Err(error) if error.is_transient() => thread::sleep(pause),
            _ => break,
        }
    }
}

/// Runs `work` on a thread that nobody has to wait for. If none can be started, no result comes.
pub(crate) fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    if let Err(error) = thread::Builder::new().spawn(move || drop(sender.send(work()))) {
        tracing::warn!("cannot start a thread: {error}");
    }
    receiver
}
