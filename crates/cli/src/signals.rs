//! SIGINT and SIGTERM: the first stops the stages after their step. The process ends without them
//! if they take too long, or at a second signal. All of that is safe, since any stage may die at
//! any time.

use std::io::{self, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Once, mpsc};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::{flag, low_level};
use tjnl_system::Stop;

/// With the time for the last words, well within the five seconds that are promised.
const GRACE: Duration = Duration::from_secs(4);
const LAST_WORDS: Duration = Duration::from_millis(250);

static REQUESTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The stop that a signal requests, once signals are [handled](handle).
pub(crate) fn stop() -> Stop {
    Stop::from(REQUESTED.clone())
}

/// Until a command calls this, a signal ends it at once.
pub(crate) fn handle() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| install().expect("these two signals can be handled"));
}

fn install() -> io::Result<()> {
    let (mut signals, alarm) = UnixStream::pair()?;
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, REQUESTED.clone())?;
        flag::register(signal, REQUESTED.clone())?;
        low_level::pipe::register(signal, alarm.try_clone()?)?;
    }
    thread::Builder::new().spawn(move || {
        if signals.read_exact(&mut [0]).is_ok() {
            thread::sleep(GRACE);
            give_up();
        }
    })?;
    Ok(())
}

fn give_up() -> ! {
    // What the command is blocked in may be standard error itself.
    let (said, wait) = mpsc::channel::<()>();
    let _ = thread::Builder::new().spawn(move || {
        tracing::error!(
            "gave up waiting for the current step {GRACE:?} after the signal; nothing is lost, and \
             the next start goes on from what was committed"
        );
        drop(said);
    });
    let _ = wait.recv_timeout(LAST_WORDS);
    low_level::exit(1)
}
