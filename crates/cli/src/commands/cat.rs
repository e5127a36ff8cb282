//! `tjnl cat`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use sha2::{Digest, Sha256};
use tjnl_codec::{FileReader, Layout, LayoutId, RowBuffer};
use tjnl_extractor::Manifest;
use tjnl_formats::JsonLines;
use tjnl_fs::RealFs;

use crate::args::Global;
use crate::exit::{Done, usage};
use crate::output;
use crate::system::System;

const BUFFER_BYTES: usize = 128 << 10;

#[derive(Args)]
pub(crate) struct Cat {
    /// A journal file. Without its manifest, the layouts come from this system's queues, and `seq`
    /// counts from 1
    file: PathBuf,
}

impl Cat {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let mut lines = Vec::new();
        let printed = self.print(global, &mut lines);
        output::write(&lines)?;
        printed.map(|()| Done::Ok)
    }

    fn print(&self, global: &Global, lines: &mut Vec<u8>) -> Result<()> {
        let path = &self.file;
        let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
        let manifest = Manifest::of(&RealFs, path)?;
        if let Some(Manifest { format, .. }) = manifest.as_ref().filter(|m| m.format != "journal") {
            return Err(usage(format!("{path:?} is {format}, and not a journal file")).into());
        }
        let mut input = BufReader::with_capacity(BUFFER_BYTES, file);
        if input.fill_buf().is_ok_and(|start| start.starts_with(b"{\"op\"")) {
            return Err(usage(format!("{path:?} is JSON Lines already")).into());
        }
        let mut layouts = manifest.as_ref().map(|m| m.layouts().map(by_id)).transpose()?;
        let mut seq = manifest.as_ref().map_or(1, |manifest| manifest.summary.first_seq);
        let (mut reader, mut hash) = (FileReader::new(input), Sha256::new());
        let (mut rows, mut json) = (RowBuffer::default(), JsonLines::new());
        let damaged = |error| anyhow!("{path:?} is {error}; fetch the file again");
        loop {
            let offset = reader.offset();
            let Some(record) = reader.next_record().map_err(damaged)? else { break };
            let layouts = match &mut layouts {
                Some(layouts) => layouts,
                None => layouts.insert(layouts_of_queues(global).with_context(|| {
                    format!("{path:?} has no manifest, so its layouts must come from its system")
                })?),
            };
            let Some(layout) = layouts.get(&record.head().layout) else {
                bail!(
                    "the record at offset {offset} of {path:?} has layout {}, which is not known \
                     here; put the file's own manifest beside it, or name its system with --config",
                    record.head().layout
                );
            };
            rows.decode(&record, layout, seq, |row| json.write_line(row, lines))
                .map_err(damaged)?;
            hash.update(record.as_bytes());
            seq = seq.saturating_add(1);
            if lines.len() >= BUFFER_BYTES {
                output::write(&std::mem::take(lines))?;
            }
        }
        let Some(manifest) = manifest else {
            return Ok(());
        };
        let (end, expected) =
            (reader.offset(), manifest.files.first().map_or(0, |part| part.bytes));
        if end != expected {
            bail!(
                "{path:?} ends at offset {end}, and its manifest says {expected}; fetch it again"
            );
        }
        if hex::encode(hash.finalize()) != manifest.sha256 {
            bail!("{path:?} is not the file that its manifest describes; fetch both again");
        }
        Ok(())
    }
}

fn layouts_of_queues(global: &Global) -> Result<BTreeMap<LayoutId, Layout>> {
    let (system, mut layouts) = (System::open(global)?, Vec::new());
    for queue in system.queues.list()? {
        let attachments = system.queues.attachments(&queue)?;
        layouts.extend(attachments.iter().filter_map(|(_, bytes)| Layout::parse(bytes).ok()));
    }
    Ok(by_id(layouts))
}

fn by_id(layouts: Vec<Layout>) -> BTreeMap<LayoutId, Layout> {
    layouts.into_iter().map(|layout| (layout.id(), layout)).collect()
}
