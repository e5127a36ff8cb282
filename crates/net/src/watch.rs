//! Tells a long wait for an answer from one that will never end.
//!
//! Halfway through its patience, a watch asks the server what the silent session is doing. It asks
//! on a thread, so that a server that answers nobody delays neither the caller nor the verdict.

use std::fmt;
use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::thread;
use std::time::{Duration, Instant};

use socket2::Socket;

/// At the usual patience, an hour or more.
const TRIES_TO_END: u32 = 720;
/// More than the buffers of two sockets hold.
const UNREAD_BYTES: u64 = 16 << 20;

/// The server's side of a connection, as a second connection can reach it.
pub trait Session: Send + Sync + 'static {
    /// Finds out what it is doing.
    fn look(&self) -> Finding;

    /// Ends it. The result is false if the server could not be reached, and a later try may work.
    fn try_to_end(&self) -> bool;
}

/// What a session is found doing. Each text gives the cause and the remedy.
pub enum Finding {
    /// An answer is on its way.
    Working,
    /// It waits for a lock.
    Locked(String),
    /// It waits for something else.
    Stuck(String),
    /// It has nothing to do, or waits for its client.
    Idle,
    /// The server no longer has it.
    Gone,
    /// The second connection failed with this error.
    Unknown(String),
}

/// A wait that was given up. Its text names what was awaited, and what was found out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Silence(String);

/// Whether a wait for a lock counts as work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Locks {
    /// The wait may go on for good.
    AreWork,
    /// The wait ends with the patience.
    AreSilence,
}

/// The clock of one connection's silence.
pub struct Watch {
    patience: Duration,
    /// Without one, the patience is a plain deadline.
    session: Option<Arc<dyn Session>>,
    /// The last request, answer or proof of work.
    since: Instant,
    inquiry: Option<Inquiry>,
}

/// What has been done about the present silence.
struct Inquiry {
    began: Instant,
    next_probe: Instant,
    probe: Option<Receiver<Finding>>,
    finding: Option<Finding>,
}

impl Watch {
    /// A watch that asks about this session before it gives up, and ends the session if it does.
    pub fn new(patience: Duration, session: impl Session) -> Self {
        Self { session: Some(Arc::new(session)), ..Self::deadline(patience) }
    }

    /// A watch that asks nobody.
    pub fn deadline(patience: Duration) -> Self {
        Self { patience, session: None, since: Instant::now(), inquiry: None }
    }

    /// How long to block between two checks.
    pub fn tick(&self) -> Duration {
        (self.patience / 60).max(Duration::from_millis(1))
    }

    /// Notes a request or an answer.
    pub fn restart(&mut self) {
        self.since = Instant::now();
        self.inquiry = None;
    }

    /// Whether the silence is long enough for [`check`](Self::check) to act on.
    pub fn is_uneasy(&self) -> bool {
        self.since.elapsed() >= self.patience / 3
    }

    /// Fails once the silence has outlasted the patience. Call it at each [tick](Self::tick) of a wait.
    pub fn check(&mut self, awaited: &str, locks: Locks) -> Result<(), Silence> {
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
            Some(Finding::Working) => self.restart(),
            Some(Finding::Locked(_)) if locks == Locks::AreWork => self.restart(),
            // A caller that was busy elsewhere has only now begun to wait.
            _ if now >= (self.since + patience).max(inquiry.began + patience / 3) => {
                let finding = inquiry.finding.take();
                return Err(self.give_up(awaited, finding));
            }
            _ if inquiry.probe.is_none() && now >= inquiry.next_probe => {
                inquiry.next_probe = now + patience / 6;
                inquiry.probe = self.session.clone().map(|it| in_background(move || it.look()));
            }
            _ => {}
        }
        Ok(())
    }

    /// Sees to it that the session ends, after its connection has said farewell. Behind a proxy
    /// that no longer forwards, it would keep its slot or its locks.
    pub fn see_off(&mut self, socket: &Socket) -> io::Result<()> {
        let Some(session) = self.session.take() else { return Ok(()) };
        let (mut socket, pause) = (socket.try_clone()?, self.patience / 6);
        socket.shutdown(Shutdown::Write)?;
        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(pause))?;
        in_background(move || {
            // A server that sends this much has a path to us, and will notice that we have gone.
            let rest = io::copy(&mut (&mut socket).take(UNREAD_BYTES), &mut io::sink());
            drop(socket);
            if rest.is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
                end_when_reachable(&*session, pause);
            }
        });
        Ok(())
    }

    fn give_up(&mut self, awaited: &str, finding: Option<Finding>) -> Silence {
        let pause = self.patience / 6;
        let mut message = format!("no answer in {:?} while waiting for {awaited}", self.patience);
        if let Some(session) = self.session.take() {
            let ended = in_background(move || end_when_reachable(&*session, pause));
            let finding = finding.unwrap_or_else(|| Finding::Unknown("no answer".to_owned()));
            // A command may exit on this error, and the thread with it.
            if !matches!(finding, Finding::Unknown(_)) {
                let _ = ended.recv_timeout(pause / 5);
            }
            message = format!("{message}: {finding}");
        }
        Silence(message)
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

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Locked(text) | Self::Stuck(text) => return f.write_str(text),
            Self::Working => {
                f.write_str("the server was working on it, and has shown no work since")
            }
            Self::Idle => f.write_str("the server answers others, and is not working on it"),
            Self::Gone => f.write_str("the server no longer has this session"),
            Self::Unknown(error) => write!(f, "a second connection could not ask why ({error})"),
        }?;
        f.write_str("; check the server, the network and any proxy between")
    }
}

fn end_when_reachable(session: &dyn Session, pause: Duration) {
    for _ in 0..TRIES_TO_END {
        if session.try_to_end() {
            break;
        }
        thread::sleep(pause);
    }
}

/// Runs `work` on a thread that nobody has to wait for. If none can be started, no result comes.
pub fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Receiver<T> {
    let (sender, receiver) = mpsc::channel();
    if let Err(error) = thread::Builder::new().spawn(move || drop(sender.send(work()))) {
        tracing::warn!("cannot start a thread: {error}");
    }
    receiver
}
