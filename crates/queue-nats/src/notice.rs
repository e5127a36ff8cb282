//! What the two ends keep at the broker about themselves, as JSON beside the attachments.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tjnl_queue::transfer::Origin;
use tjnl_queue::{Error, ErrorKind, QueueId, Result};

use crate::jetstream::{JetStream, Time};
use crate::parcel::Unreadable;

const VERSION: u32 = 1;
const SENDER: &str = "sender";
const RECEIVER: &str = "receiver";

/// A sender's latest announcement, under `sender.GROUP`.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Announcement {
    version: u32,
    pub(crate) sent: u64,
    /// Each system's name and id.
    origins: Vec<(String, u128)>,
}

/// The queue that a receiver fills, under `receiver.SYSTEM.QUEUE`.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Registration {
    version: u32,
    queue: u128,
}

impl Announcement {
    pub(crate) fn publish(
        jetstream: &JetStream,
        group: QueueId,
        sent: u64,
        origins: &[Origin],
    ) -> Result<()> {
        let origins = origins.iter().map(|origin| (origin.system.clone(), origin.id)).collect();
        publish(jetstream, &format!("{SENDER}.{group}"), &Self { version: VERSION, sent, origins })
    }

    /// The group's, and when it was stored.
    pub(crate) fn of(jetstream: &JetStream, group: QueueId) -> Result<Option<(Self, Time)>> {
        fetch(jetstream, &format!("{SENDER}.{group}"))
    }

    /// The groups that have one.
    pub(crate) fn groups(jetstream: &JetStream) -> Result<Vec<QueueId>> {
        let names = jetstream.kept_under(SENDER)?;
        Ok(names.iter().filter_map(|id| u128::from_str_radix(id, 16).ok()).map(QueueId).collect())
    }

    pub(crate) fn origins(&self) -> Vec<Origin> {
        let origin = |(system, id): &(String, u128)| Origin { system: system.clone(), id: *id };
        self.origins.iter().map(origin).collect()
    }
}

impl Registration {
    pub(crate) fn publish(jetstream: &JetStream, receiver: &str, queue: QueueId) -> Result<()> {
        let registration = Self { version: VERSION, queue: queue.0 };
        publish(jetstream, &format!("{RECEIVER}.{receiver}"), &registration)
    }

    /// The queue that the receiver of this name last filled.
    pub(crate) fn of(jetstream: &JetStream, receiver: &str) -> Result<Option<QueueId>> {
        let found = fetch::<Self>(jetstream, &format!("{RECEIVER}.{receiver}"))?;
        Ok(found.map(|(registration, _)| QueueId(registration.queue)))
    }
}

fn publish(jetstream: &JetStream, key: &str, notice: &impl Serialize) -> Result<()> {
    let data = serde_json::to_vec(notice).map_err(|error| Error::new(ErrorKind::Failed, error))?;
    jetstream.keep(key, data.into())
}

fn fetch<T: DeserializeOwned>(jetstream: &JetStream, key: &str) -> Result<Option<(T, Time)>> {
    let Some((data, time)) = jetstream.kept(key)? else { return Ok(None) };
    let cause = match parse(&data) {
        Ok(notice) => return Ok(Some((notice, time))),
        Err(Unreadable::Newer) => "a newer release uses it; upgrade this one".to_owned(),
        Err(Unreadable::Foreign) => {
            format!("the message on {} is not tjnl's; purge that subject", jetstream.kept_at(key))
        }
    };
    Err(jetstream.failed(ErrorKind::Failed, cause))
}

fn parse<T: DeserializeOwned>(data: &[u8]) -> std::result::Result<T, Unreadable> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_slice(data) {
        Ok(Versioned { version }) if version > VERSION => Err(Unreadable::Newer),
        _ => serde_json::from_slice(data).map_err(|_| Unreadable::Foreign),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every release must read these bytes, so they never change.
    #[test]
    fn notices_of_version_1_are_read_and_newer_ones_are_not() {
        let stored = br#"{"version":1,"sent":7,"origins":[["SHOP",340282366920938463463374607431768211455]]}"#;
        let origins = vec![("SHOP".to_owned(), u128::MAX)];
        assert_eq!(parse(stored), Ok(Announcement { version: 1, sent: 7, origins }));
        assert_eq!(parse(br#"{"version":1,"queue":5}"#), Ok(Registration { version: 1, queue: 5 }));
        assert_eq!(parse::<Registration>(br#"{"version":2}"#), Err(Unreadable::Newer));
        assert_eq!(parse::<Registration>(b"hello"), Err(Unreadable::Foreign));
    }
}
