//! `queue_store`, `retain`, `retain_size`, `sweep_every` and `[[receive]]`.

use std::path::Path;

use serde::Deserialize;
use tjnl_model::Fault;
use tjnl_queue::QueueId;
use tjnl_system::{Config, QueueName, Reception, StoreLocation};
use toml::Spanned;

use super::text::Text;
use super::values::{Interval, Size};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Section {
    queue: Spanned<QueueName>,
    address: Spanned<String>,
    remote_queue: Option<QueueName>,
    #[serde(default)]
    keep: bool,
    #[serde(default)]
    abandon: Vec<Spanned<String>>,
}

pub(super) fn set_retention(config: &mut Config, time: Option<Interval>, size: Option<Size>) {
    let retention = &mut config.queues.retention;
    retention.time = time.map_or(retention.time, |time| time.0);
    retention.bytes = size.map_or(retention.bytes, |size| size.0);
}

pub(super) fn set(
    config: &mut Config,
    store: Option<Spanned<String>>,
    sweep_every: Option<Spanned<Interval>>,
    sections: Vec<Section>,
    text: &Text,
) -> Result<(), Fault> {
    let locate = |store: Spanned<String>| {
        locate(&text.expand(&store)?, text.dir())
            .map_err(|problem| text.error(store.span(), problem))
    };
    if let Some(every) = sweep_every.as_ref().filter(|every| every.get_ref().0.is_zero()) {
        return Err(text.error(every.span(), "the interval must be more than 0"));
    }
    let mut receptions: Vec<Reception> = Vec::new();
    for Section { queue, address, remote_queue, keep, abandon } in sections {
        let (span, queue) = (queue.span(), queue.into_inner());
        let remote_queue = remote_queue.unwrap_or_else(|| queue.clone());
        let problem =
            "`address` must be the name of a logical address, which `tjnl address add` makes";
        let address = address.get_ref().parse().map_err(|_| text.error(address.span(), problem))?;
        if receptions.iter().any(|r| r.address == address && r.remote_queue == remote_queue) {
            return Err(text.error(
                span,
                format!(
                    "{remote_queue} at {address} is received already by another [[receive]]; \
                     remove one of the two"
                ),
            ));
        }
        if config.distribution(&queue).is_some() {
            let problem = format!("queue {queue} has a [[distribute]]; receive into another queue");
            return Err(text.error(span, problem));
        }
        let group = |name: &Spanned<String>| {
            let digits = name.get_ref().strip_prefix("GROUP-").filter(|digits| digits.len() == 32);
            let id = digits.and_then(|digits| u128::from_str_radix(digits, 16).ok()).map(QueueId);
            id.ok_or_else(|| text.error(name.span(), "expected GROUP- and 32 hexadecimal digits"))
        };
        let mut reception = Reception::new(queue, address);
        reception.remote_queue = remote_queue;
        reception.keep = keep;
        reception.abandon = abandon.iter().map(group).collect::<Result<_, _>>()?;
        receptions.push(reception);
    }
    let queues = &mut config.queues;
    queues.store = store.map(locate).transpose()?;
    queues.sweep_every = sweep_every.map_or(queues.sweep_every, |every| every.get_ref().0);
    queues.receptions = receptions;
    Ok(())
}

pub(super) fn locate(store: &str, base: &Path) -> Result<StoreLocation, &'static str> {
    match StoreLocation::parse(store, base) {
        Ok(location @ (StoreLocation::Directory(_) | StoreLocation::Postgres(_))) => Ok(location),
        _ => Err("a queue store is a directory or a postgres:// URL"),
    }
}
