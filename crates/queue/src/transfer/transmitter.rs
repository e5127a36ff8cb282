//! The sending end of a transfer.

use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant};

use crate::gap::removed;
use crate::handle::Handle;
use crate::store::{Bookmark, Claim, Entry, Stamp, Want};
use crate::transfer::{Link, Origin, Step};
use crate::{Destination, Error, ErrorKind, Kind, Manager, Name, Result};

const STEP_MESSAGES: u64 = 8192;
const STEP_BYTES: usize = 8 << 20;
/// How often the far end is told how much has been sent, while there is nothing more.
const ANNOUNCE_EVERY: Duration = Duration::from_secs(15);

/// Forwards a transmit queue. After an error, drop it and open it again.
///
/// It consumes whole units only, so a receiver that is rebuilt in the middle of one gets all of it.
pub struct Transmitter {
    manager: Manager,
    handle: Handle,
    to: Destination,
    claim: Box<dyn Claim>,
    cursor: u64,
    origin: Option<Origin>,
    /// A queue that is paused, or has never had a message, needs no far end.
    route: Option<Route>,
    /// When an idle step last saw to the announcement.
    announced: Option<Instant>,
}

/// A link, and how far it has got.
struct Route {
    link: Box<dyn Link>,
    next: u64,
    /// The end of the last whole unit that was sent.
    whole: u64,
    attachments: usize,
    /// The systems that have been announced, once any announcement has been made.
    origins: Option<Vec<Origin>>,
}

impl Transmitter {
    /// Takes the consumer's role on a transmit queue.
    pub fn open(manager: &Manager, name: &str) -> Result<Self> {
        let handle = manager.handle(name)?;
        let Kind::Transmit { to, .. } = handle.kept.kind.clone() else {
            return Err(Error::invalid(format!("{} is not a transmit queue", handle.kept.name)));
        };
        let (claim, Bookmark { cursor, .. }) = handle.keeper.claim(&handle.kept)?;
        Ok(Self {
            manager: manager.clone(),
            handle,
            to,
            claim,
            cursor,
            origin: None,
            route: None,
            announced: None,
        })
    }

    /// Names the system that fills the queue. The far queue refuses a second system of one name.
    #[must_use]
    pub fn origin(self, origin: Option<Origin>) -> Self {
        Self { origin, ..self }
    }

    /// Sends a bounded number of messages, and consumes the units that are safe at the far end.
    pub fn step(&mut self) -> Result<Step> {
        let end = self.claim.end()?;
        if self.next() >= end {
            self.announce()?;
            return Ok(Step::Idle);
        }
        if self.handle.attributes()?.transmit_paused {
            return Ok(Step::Blocked);
        }
        let mut route = self.take_route()?;
        // Listed after the end was read, so it has the systems of all those messages.
        let origins = self.origins()?;
        if route.origins.as_ref() != Some(&origins) {
            route
                .announce(self.cursor - 1, origins)
                .map_err(|error| far(error, &self.to.address))?;
        }
        let start = route.next;
        self.send(&mut route, start..end.min(start + STEP_MESSAGES))?;
        if route.whole > self.cursor {
            let terms = self.handle.terms(&self.handle.kept.attributes);
            self.claim.save(&Bookmark { cursor: route.whole, ..Bookmark::default() }, terms)?;
            self.cursor = route.whole;
        }
        let moved = self.route.insert(route).next > start;
        Ok(if moved { Step::Progress } else { Step::Blocked })
    }

    /// The numbers of the messages that the queue holds now, and that it has not sent.
    pub fn unsent(&mut self) -> Result<Range<u64>> {
        Ok(self.next()..self.claim.end()?)
    }

    /// As [`Consumer::wait`](crate::Consumer::wait).
    pub fn wait(&mut self, at_most: Duration) -> Result<bool> {
        self.claim.wait(at_most)
    }

    /// As [`Consumer::is_quiet`](crate::Consumer::is_quiet).
    pub fn is_quiet(&self) -> bool {
        self.claim.is_quiet() && !self.owes_announcement()
    }

    fn owes_announcement(&self) -> bool {
        self.announced.is_none_or(|time| time.elapsed() >= ANNOUNCE_EVERY)
    }

    /// It is repeated, since what loses messages can lose an announcement too.
    fn announce(&mut self) -> Result<()> {
        if !self.owes_announcement() {
            return Ok(());
        }
        if self.cursor > 1 && !self.handle.attributes()?.transmit_paused {
            let (mut route, origins) = (self.take_route()?, self.origins()?);
            route
                .announce(self.cursor - 1, origins)
                .map_err(|error| far(error, &self.to.address))?;
            self.route = Some(route);
        }
        self.announced = Some(Instant::now());
        Ok(())
    }

    /// A relay passes on the systems that have sent to it.
    fn origins(&self) -> Result<Vec<Origin>> {
        if let Some(origin) = &self.origin {
            return Ok(vec![origin.clone()]);
        }
        let senders = self.handle.keeper.contents(&self.handle.kept)?.senders;
        Ok(senders.iter().filter_map(Origin::of).collect())
    }

    fn next(&self) -> u64 {
        self.route.as_ref().map_or(self.cursor, |route| route.next)
    }

    fn take_route(&mut self) -> Result<Route> {
        if let Some(route) = self.route.take() {
            return Ok(route);
        }
        let (dialer, address) = self.manager.route(&self.to)?;
        let link = dialer.link(&address, &self.to.queue, self.handle.kept.id);
        let link = link.map_err(|error| far(error, &address.name))?;
        Ok(Route { link, next: self.cursor, whole: self.cursor, attachments: 0, origins: None })
    }

    fn send(&mut self, route: &mut Route, numbers: Range<u64>) -> Result<()> {
        let Handle { keeper, kept, .. } = &self.handle;
        let at = |error| far(error, &self.to.address);
        // Listed after the end was read, so it has all that those messages need.
        for (name, content) in keeper.attachments(kept, route.attachments)? {
            route.link.attach(&name, &content).map_err(at)?;
            route.attachments += 1;
        }
        let (mut bytes, mut stopped) = (0, None);
        self.claim.read(numbers.clone(), Want::Payloads, &mut |entry, payload| {
            bytes += payload.len();
            match route.skip_to(entry.number, &kept.name).and_then(|()| route.send(entry, payload))
            {
                Ok(true) if bytes < STEP_BYTES => return ControlFlow::Continue(()),
                result => stopped = Some(result.map(drop)),
            }
            ControlFlow::Break(())
        })?;
        stopped.unwrap_or_else(|| route.skip_to(numbers.end, &kept.name)).map_err(at)?;
        route.link.flush().map_err(at)
    }
}

impl Route {
    fn announce(&mut self, sent: u64, origins: Vec<Origin>) -> Result<()> {
        self.link.announce(sent, self.origins.insert(origins))
    }

    /// Returns false if the message must wait for room.
    fn send(&mut self, entry: Entry, payload: &[u8]) -> Result<bool> {
        if entry.stamp.is_first() && !self.link.has_room()? {
            return Ok(false);
        }
        self.link.send(entry, payload)?;
        self.next = entry.number + 1;
        if entry.stamp.is_last() {
            self.whole = self.next;
        }
        Ok(true)
    }

    /// Sends a note in the place of each message that was removed, so that the gap shows where the
    /// stream is consumed, even if nothing follows it.
    fn skip_to(&mut self, number: u64, queue: &Name) -> Result<()> {
        if self.next < number {
            let note = format!("{} from transmit queue {queue}", removed(self.next..number));
            tracing::warn!("{note}; the receiving queue will show the gap");
            let (payload_bytes, stamp) = (note.len() as u32, Stamp::gap());
            for number in self.next..number {
                self.send(Entry { number, payload_bytes, stamp }, note.as_bytes())?;
            }
        }
        Ok(())
    }
}

/// The far end is another operator's, so whatever is wrong there may be mended at any time.
fn far(error: Error, address: &Name) -> Error {
    Error::new(ErrorKind::Transient, error).at(address)
}
