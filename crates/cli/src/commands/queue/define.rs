//! Creating and altering queues.

use std::path::Path;
use std::str::FromStr;

use anyhow::Result;
use clap::{ArgGroup, Args, ValueEnum};
use tjnl_queue::{Attributes, Destination, Kind, Name};

use super::show;
use crate::config::{Interval, Size};
use crate::exit::usage;
use crate::output::Output;
use tjnl_system::StoreLocation;
use tjnl_system::System;
use tjnl_system::{QueueName, SystemName};

/// Above the longest message that a distribution can send.
const DEFAULT_MESSAGE_BYTES: u64 = 2 << 20;

#[derive(Args)]
pub(crate) struct Create {
    /// A letter, then up to 31 letters, digits or _
    queue: QueueName,
    /// What it does
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    kind: KindName,
    /// Transmit or shared-send: the logical address to send to
    #[arg(long)]
    address: Option<String>,
    /// Transmit or shared-send: the queue at that address [default: this queue's name]
    #[arg(long, value_name = "QUEUE", requires = "address")]
    remote_queue: Option<QueueName>,
    /// Shared-receive: the longest message, which cannot be altered [default: 2MiB]
    #[arg(long, value_name = "SIZE")]
    message_length: Option<Size>,
    /// Local or transmit: keep messages in the memory of a program that embeds the queue
    #[arg(long)]
    memory: bool,
    #[command(flatten)]
    caps: Caps,
    #[command(flatten)]
    retention: OwnRetention,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum KindName {
    /// Put and get
    #[default]
    Local,
    /// Put only; `tjnl run` forwards it to an address
    Transmit,
    /// Several systems put into it at once
    SharedReceive,
    /// A name for another system's shared-receive queue
    SharedSend,
}

#[derive(Args)]
struct Caps {
    /// Take no new unit while it holds this many messages, or `none`
    #[arg(long, value_name = "COUNT")]
    max_messages: Option<Cap<u64>>,
    /// Take no new unit while it holds this many bytes, such as 2GiB, or `none`
    #[arg(long, value_name = "SIZE")]
    max_bytes: Option<Cap<Size>>,
}

#[derive(Clone, Copy)]
struct Cap<T>(Option<T>);

impl<T: FromStr> FromStr for Cap<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (!text.eq_ignore_ascii_case("none")).then(|| text.parse()).transpose().map(Self)
    }
}

impl Caps {
    fn apply(&self, attributes: &mut Attributes) {
        if let Some(Cap(cap)) = self.max_messages {
            attributes.max_messages = cap;
        }
        if let Some(Cap(cap)) = self.max_bytes {
            attributes.max_bytes = cap.map(|size| size.0);
        }
    }
}

#[derive(Args)]
struct OwnRetention {
    /// Keep what is delivered for this long, such as 30d. 0 keeps nothing, and `default` leaves it to
    /// tjnl.toml
    #[arg(long, value_name = "TIME")]
    retain: Option<OrDefault<Interval>>,
    /// Keep at most this much of what is delivered, such as 10GiB, or `default`
    #[arg(long, value_name = "SIZE")]
    retain_size: Option<OrDefault<Size>>,
}

#[derive(Clone, Copy)]
struct OrDefault<T>(Option<T>);

impl<T: FromStr> FromStr for OrDefault<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        (!text.eq_ignore_ascii_case("default")).then(|| text.parse()).transpose().map(Self)
    }
}

impl OwnRetention {
    fn apply(&self, attributes: &mut Attributes) {
        if let Some(OrDefault(time)) = self.retain {
            attributes.retain = time.map(|time| time.0);
        }
        if let Some(OrDefault(size)) = self.retain_size {
            attributes.retain_bytes = size.map(|size| size.0);
        }
    }
}

impl Create {
    pub(super) fn run(self, system: &System, output: Output) -> Result<()> {
        let queues = system.queues();
        let (kind, mut attributes) = (self.kind()?, Attributes::default());
        if let Kind::SharedSend { to } = &kind
            && let address = queues.address(to.address.as_str())?
            && let StoreLocation::Nats(_) = StoreLocation::parse(&address.location, Path::new(""))?
        {
            return Err(usage("NATS holds no shared queue; send to it with --kind transmit").into());
        }
        if kind.destination().is_some() && system.config().system == SystemName::default() {
            tracing::warn!(
                "this system has the default name, {}, and the receiver tells its senders apart by \
                 name alone; if other systems send there too, give each its own `system` before \
                 `tjnl init`",
                system.config().system
            );
        }
        self.caps.apply(&mut attributes);
        self.retention.apply(&mut attributes);
        if let Kind::Transmit { persistent: true, .. } =
            queues.create(self.queue.as_str(), kind, attributes)?.kind
        {
            tracing::info!("`tjnl run` forwards it, from the next time that it starts");
        }
        show::one(queues, self.queue.as_str(), output)
    }

    fn kind(&self) -> Result<Kind> {
        use KindName::{Local, SharedReceive, SharedSend, Transmit};
        let remote = self.remote_queue.as_ref().unwrap_or(&self.queue);
        let destination = |address: &str| -> Result<_> {
            Ok(Destination { address: Name::new(address)?, queue: Name::new(remote.as_str())? })
        };
        let persistent = !self.memory;
        let problem = match (self.kind, self.address.as_deref().map(destination).transpose()?) {
            (kind, _) if self.message_length.is_some() && kind != SharedReceive => {
                "--message-length is for --kind shared-receive"
            }
            (SharedReceive | SharedSend, _) if self.memory => "a shared queue cannot be in memory",
            (Local | SharedReceive, Some(_)) => "--address is for --kind transmit or shared-send",
            (Transmit | SharedSend, None) => "this kind of queue needs --address",
            (Local, None) => return Ok(Kind::Local { persistent }),
            (Transmit, Some(to)) => return Ok(Kind::Transmit { persistent, to }),
            (SharedSend, Some(to)) => return Ok(Kind::SharedSend { to }),
            (SharedReceive, None) => {
                let bytes = self.message_length.map_or(DEFAULT_MESSAGE_BYTES, |size| size.0);
                return Ok(Kind::SharedReceive {
                    message_bytes: bytes.try_into().unwrap_or(u32::MAX),
                });
            }
        };
        Err(usage(problem).into())
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true).args(["max_messages", "max_bytes", "retain", "retain_size"]))]
pub(crate) struct Alter {
    /// The queue
    queue: QueueName,
    #[command(flatten)]
    caps: Caps,
    #[command(flatten)]
    retention: OwnRetention,
}

impl Alter {
    pub(super) fn run(self, system: &System, output: Output) -> Result<()> {
        let name = system.find_queue(&self.queue)?;
        system.queues().alter(&name, |attributes| {
            self.caps.apply(attributes);
            self.retention.apply(attributes);
        })?;
        show::one(system.queues(), &name, output)
    }
}

#[derive(Args)]
#[command(after_help = "With no option, it is all that this kind of queue does.")]
pub(crate) struct Switch {
    /// The queue
    queue: QueueName,
    /// Putting new units, and so distribution and receiving
    #[arg(long)]
    put: bool,
    /// Getting, and so extraction
    #[arg(long)]
    get: bool,
    /// Transmission
    #[arg(long)]
    transmit: bool,
}

impl Switch {
    pub(super) fn run(self, system: &System, paused: bool, output: Output) -> Result<()> {
        let name = system.find_queue(&self.queue)?;
        let chosen = match ([self.put, self.get, self.transmit], system.queues().queue(&name)?.kind)
        {
            ([false, false, false], kind) => {
                [true, kind.destination().is_none(), matches!(kind, Kind::Transmit { .. })]
            }
            (chosen, _) => chosen,
        };
        system.queues().alter(&name, |a| {
            let flags = [&mut a.put_paused, &mut a.get_paused, &mut a.transmit_paused];
            flags
                .into_iter()
                .zip(chosen)
                .filter(|pair| pair.1)
                .for_each(|(flag, _)| *flag = paused);
        })?;
        show::one(system.queues(), &name, output)
    }
}
