//! What the manifests in a directory say of a queue's batches, for the views that read them.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::{Map, Value};
use tjnl_codec::LayoutId;
use tjnl_extractor::{Manifest, Shelf};
use tjnl_formats::describe::Batches;
use tjnl_system::{QueueName, Storages};

use crate::formats::Dialect;

const FORMATS: [&str; 4] = ["parquet", "csv", "csv.gz", "csv.zst"];

/// An older release's manifest does not say which of its layouts came last. For that case, `known` lists
/// them from oldest to newest.
pub(super) fn survey(
    shelf: &dyn Shelf,
    dir: &Path,
    queue: &QueueName,
    known: &[LayoutId],
) -> Result<Batches> {
    let mut names = shelf.names(dir)?;
    names.retain(|name| is_batch_of(queue, name));
    names.sort();
    let (mut batches, mut first_name) = (Batches::default(), None::<String>);
    // Each layout with the batch and the `seq` at which its table last took it. Those of a transaction
    // that has yet to end wait apart.
    let (mut layouts, mut unfinished) = (HashMap::new(), HashMap::new());
    for name in names {
        // In an object store a batch's files come before its manifest.
        let Some(manifest) = Manifest::on(shelf, &dir.join(&name))? else { continue };
        let options = format_options(&manifest)?;
        match &first_name {
            Some(first) => require_alike(&batches, &manifest, &options, [first, &name])?,
            None => {
                batches.queue = manifest.queue.clone();
                batches.queue_id = manifest.queue_id.clone();
                batches.format = manifest.format.clone();
                batches.format_options = options;
                first_name = Some(name);
            }
        }
        let (summary, own) = (&manifest.summary, manifest.layouts()?.into_iter());
        for (layout, starts) in own.zip(manifest.layout_starts()) {
            unfinished.insert(layout.id(), ((summary.batch, starts.last().copied()), layout));
        }
        if !summary.continues {
            layouts.extend(unfinished.drain());
        }
        let changes = summary.table_changes.iter();
        batches.altered.extend(changes.map(|change| (change.schema.clone(), change.table.clone())));
    }
    ensure!(
        !layouts.is_empty(),
        "{dir:?} holds no CSV or Parquet batch of queue {queue} with a whole transaction; extract \
         one there first, with `tjnl extract {queue} --dir DIR --format parquet`"
    );
    let ages: HashMap<_, _> = known.iter().zip(1..).collect();
    let mut layouts: Vec<_> = layouts.into_iter().collect();
    layouts.sort_by_key(|(id, (place, _))| (*place, ages.get(id).copied().unwrap_or(0), *id));
    batches.layouts = layouts.into_iter().map(|(_, (_, layout))| layout).collect();
    if batches.format != "parquet" {
        batches.csv = Some(Dialect::recorded(&batches.format_options)?.csv_options()?);
    }
    batches.dir = full_name(dir)?;
    Ok(batches)
}

/// Whether this is `QUEUE-NUMBER.FORMAT`, for a format that the views read.
fn is_batch_of(queue: &QueueName, name: &str) -> bool {
    let parts = name.split_once('-').and_then(|(own, rest)| Some((own, rest.split_once('.')?)));
    parts.is_some_and(|(own, (number, format))| {
        own.eq_ignore_ascii_case(queue.as_str())
            && number.len() == 10
            && number.bytes().all(|byte| byte.is_ascii_digit())
            && FORMATS.contains(&format)
    })
}

fn format_options(manifest: &Manifest) -> Result<Map<String, Value>> {
    match serde_json::to_value(manifest)?["format_options"].take() {
        Value::Object(options) => Ok(options),
        _ => Ok(Map::new()),
    }
}

fn require_alike(
    batches: &Batches,
    manifest: &Manifest,
    options: &Map<String, Value>,
    [first, this]: [&str; 2],
) -> Result<()> {
    let difference = if manifest.queue_id != batches.queue_id {
        "are from before and after the queue was rebuilt"
    } else if manifest.format != batches.format || *options != batches.format_options {
        "differ in their format or its options"
    } else {
        return Ok(());
    };
    bail!(
        "the batches {first} and {this} {difference}, and one view cannot read both; run `tjnl \
         snapshot`, and move the older kind away"
    )
}

/// The directory's name for a program that runs anywhere.
fn full_name(dir: &Path) -> Result<String> {
    let full = match Storages::scheme_of(dir) {
        Some(_) => dir.to_owned(),
        None => std::path::absolute(dir)?,
    };
    match full.into_os_string().into_string() {
        Ok(name) => Ok(name),
        Err(name) => bail!("DuckDB cannot read {name:?}, as that name is not UTF-8; rename it"),
    }
}
