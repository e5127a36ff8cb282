//! `tjnl cat`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use clap::Args;
use ring::digest::{self, SHA256};
use tjnl_codec::{Error, RowReader};
use tjnl_extractor::Manifest;
use tjnl_formats::{Grid, JsonLines};
use tjnl_fs::RealFs;

use crate::attachments::Attached;
use crate::exit::{Done, usage};
use crate::global::Global;
use crate::host;
use crate::output;
use tjnl_system::QueueName;

const BUFFER_BYTES: usize = 128 << 10;

#[derive(Args)]
pub(crate) struct Cat {
    /// A journal file, variable or fixed. Without its manifest, the layouts come from this system's
    /// queues, and `seq` counts from 1
    file: PathBuf,
    /// Print tables for people, with long values cut short
    #[arg(long, conflicts_with = "json")]
    table: bool,
    /// Without a manifest: take the layouts from this queue alone
    #[arg(long)]
    queue: Option<QueueName>,
    /// Without a manifest: where fixed records fit several layouts, read them under this one
    #[arg(long, value_name = "ID")]
    layout: Vec<String>,
}

/// Counts and hashes what is read through it.
struct Measured {
    file: File,
    bytes: u64,
    hash: digest::Context,
}

impl Cat {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let (mut text, mut grid) = (Vec::new(), Grid::new());
        let printed = self.print(global, &mut grid, &mut text);
        grid.finish(&mut text);
        printed.and(self.write(&text)).map(|()| Done::Ok)
    }

    /// `text` is whole lines.
    fn write(&self, text: &[u8]) -> Result<()> {
        match str::from_utf8(text) {
            Ok(json) if !self.table => output::write(tjnl_model::printable_json(json).as_bytes()),
            _ => output::write(text),
        }
    }

    fn print(&self, global: &Global, grid: &mut Grid, text: &mut Vec<u8>) -> Result<()> {
        let path = &self.file;
        let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
        let manifest = Manifest::of(&RealFs, path)?;
        if let Some(Manifest { format, .. }) = manifest.as_ref().filter(|m| m.format != "journal") {
            return Err(usage(format!(
                "{path:?} has the format {format}, and is not a journal file"
            ))
            .into());
        }
        let measured = Measured { file, bytes: 0, hash: digest::Context::new(&SHA256) };
        let mut input = BufReader::with_capacity(BUFFER_BYTES, measured);
        let start = input.fill_buf().with_context(|| format!("cannot read {path:?}"))?;
        if start.starts_with(b"{\"op\"") || start.starts_with(b"{\"before\"") {
            return Err(usage(format!("{path:?} is JSON Lines already")).into());
        }
        let signs: [&[u8]; 4] = [b"PAR1", b"_tjnl_op", b"\x1F\x8B\x08", b"\x28\xB5\x2F\xFD"];
        if manifest.is_none() && signs.iter().any(|sign| start.starts_with(sign)) {
            let problem = "is Parquet, CSV or compressed, and not a journal file";
            return Err(usage(format!("{path:?} {problem}")).into());
        }
        let mut rows = match (&manifest, start.is_empty()) {
            (Some(manifest), _) => manifest.rows(&mut input)?,
            (None, true) => return Ok(()),
            (None, false) => self.rows_by_queues(global, &mut input)?,
        };
        let mut json = JsonLines::new();
        while let Some(()) = rows
            .next_row(
                |row| if self.table { grid.push(row, text) } else { json.write_line(row, text) },
            )
            .map_err(|error| self.explain(error))?
        {
            if text.len() >= BUFFER_BYTES {
                self.write(&std::mem::take(text))?;
            }
        }
        let Some(manifest) = manifest else {
            return Ok(());
        };
        let Measured { bytes: end, hash, .. } = input.into_inner();
        let expected = manifest.files.first().map_or(0, |part| part.bytes);
        if end != expected {
            bail!(
                "{path:?} ends at offset {end}, and its manifest says {expected}; fetch it again"
            );
        }
        if hex::encode(hash.finish()) != manifest.sha256 {
            bail!("{path:?} is not the file that its manifest describes; fetch both again");
        }
        Ok(())
    }

    fn rows_by_queues<R: Read>(&self, global: &Global, input: R) -> Result<RowReader<R>> {
        let attached = || {
            let system = host::open(global)?;
            let queues = match &self.queue {
                Some(queue) => vec![system.find_queue(queue)?],
                None => system.queues().list()?,
            };
            Attached::to(&system, &queues)
        };
        let Attached { layouts, sets } = attached().with_context(|| {
            format!("{:?} has no manifest, so its layouts must come from its system", self.file)
        })?;
        let chosen = |id: &String| {
            let layout = layouts.iter().find(|l| l.id().to_string().eq_ignore_ascii_case(id));
            layout.map(|l| l.id()).ok_or_else(|| usage(format!("no queue has the layout {id:?}")))
        };
        let chosen = self.layout.iter().map(chosen).collect::<Result<Vec<_>, _>>()?;
        Ok(RowReader::new(input, layouts, 1).candidates(sets, &chosen))
    }

    fn explain(&self, error: Error) -> anyhow::Error {
        let path = &self.file;
        match error {
            Error::Ambiguous { .. } => anyhow!(
                "{path:?} has no manifest, and {error}; put its manifest beside it, or choose with \
                 --queue or --layout"
            ),
            Error::NoLayout(_) | Error::NoFixedLayout { .. } => anyhow!(
                "in {path:?}, {error}; put the file's own manifest beside it, or name its system with \
                 --config"
            ),
            Error::Io(_) => anyhow!("{path:?} {error}"),
            _ => anyhow!("{path:?} is {error}; fetch the file again"),
        }
    }
}

impl Read for Measured {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.bytes += count as u64;
        self.hash.update(&buffer[..count]);
        Ok(count)
    }
}
