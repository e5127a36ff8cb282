//! Compressing the parts that another encoder writes, in memory that does not grow with their number.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::{Compress, Crc, FlushCompress};
use tjnl_model::encode::{Encoder, Parts, Row, Shape};
use tjnl_model::{Fault, Value};

use crate::error::Error;

/// No name and no time, so that the same rows give the same bytes.
const GZIP_HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF];
const EMPTY_LAST_BLOCK: [u8; 2] = [3, 0];
/// A zstd stream holds a few MiB. Parts beyond this many get a frame for each write.
const MAX_ZSTD_STREAMS: usize = 6;

/// A kind of compression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// gzip, whose files end in `.gz`.
    Gzip,
    /// Zstandard, whose files end in `.zst`.
    Zstd,
}

/// Compresses each file of another encoder.
pub struct Compressed {
    inner: Box<dyn Encoder>,
    format: String,
    extension: String,
    streams: Streams,
}

struct Streams {
    compression: Compression,
    /// Each part is one gzip member, since some readers stop after the first. Its blocks refer to nothing
    /// before their own write, so all parts can share one compressor.
    deflate: Option<Compress>,
    gzip: BTreeMap<String, Crc>,
    zstd: BTreeMap<String, zstd::Encoder<'static, Vec<u8>>>,
}

struct CompressingParts<'a>(&'a mut Streams, &'a mut dyn Parts);

impl Compression {
    /// What it adds to a file's name, without the dot.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Gzip => "gz",
            Self::Zstd => "zst",
        }
    }
}

impl Compressed {
    /// Wraps `inner`.
    pub fn new(inner: Box<dyn Encoder>, compression: Compression) -> Self {
        let (deflate, gzip, zstd) = Default::default();
        Self {
            format: format!("{}.{}", inner.format(), compression.extension()),
            extension: format!("{}.{}", inner.extension(), compression.extension()),
            inner,
            streams: Streams { compression, deflate, gzip, zstd },
        }
    }
}

impl Encoder for Compressed {
    fn format(&self) -> &str {
        &self.format
    }

    fn extension(&self) -> &str {
        &self.extension
    }

    fn shape(&self) -> Shape {
        self.inner.shape()
    }

    fn begin(&mut self) {
        // A compressor that is only reset keeps its window, and a batch must not depend on the last.
        self.streams.deflate = None;
        self.streams.gzip.clear();
        self.streams.zstd.clear();
        self.inner.begin();
    }

    fn row(&mut self, row: &Row<'_>, parts: &mut dyn Parts) -> Result<(), Fault> {
        self.inner.row(row, &mut CompressingParts(&mut self.streams, parts))
    }

    fn finish(&mut self, parts: &mut dyn Parts) -> Result<(), Fault> {
        let mut through = CompressingParts(&mut self.streams, parts);
        self.inner.finish(&mut through)?;
        if self.inner.shape() == Shape::File {
            // An empty file is not a compressed one.
            through.write("", &[])?;
        }
        for (name, sum) in std::mem::take(&mut self.streams.gzip) {
            let end =
                [&EMPTY_LAST_BLOCK[..], &sum.sum().to_le_bytes(), &sum.amount().to_le_bytes()];
            parts.write(&name, &end.concat())?;
        }
        for (name, stream) in std::mem::take(&mut self.streams.zstd) {
            parts.write(&name, &stream.finish().map_err(Error::Compress)?)?;
        }
        Ok(())
    }

    fn options(&self) -> Vec<(&str, Value<'_>)> {
        self.inner.options()
    }

    fn damaged_items(&self) -> u64 {
        self.inner.damaged_items()
    }
}

impl Parts for CompressingParts<'_> {
    fn write(&mut self, name: &str, bytes: &[u8]) -> Result<(), Fault> {
        let compression = self.0.compression;
        let name = match name {
            "" => String::new(),
            _ => format!("{name}.{}", compression.extension()),
        };
        let compressed = match compression {
            Compression::Gzip => self.0.gzip(&name, bytes),
            Compression::Zstd => self.0.zstd(&name, bytes),
        };
        self.1.write(&name, &compressed.map_err(Error::Compress)?)
    }
}

impl Streams {
    fn gzip(&mut self, name: &str, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut out = if self.gzip.contains_key(name) { Vec::new() } else { GZIP_HEADER.to_vec() };
        self.gzip.entry(name.to_owned()).or_default().update(bytes);
        let deflate = self.deflate.get_or_insert_with(|| Compress::new(Default::default(), false));
        deflate.reset();
        loop {
            out.reserve(bytes.len() / 4 + 1024);
            let rest = &bytes[deflate.total_in() as usize..];
            deflate.compress_vec(rest, &mut out, FlushCompress::Sync)?;
            if deflate.total_in() == bytes.len() as u64 && out.len() < out.capacity() {
                return Ok(out);
            }
        }
    }

    fn zstd(&mut self, name: &str, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let (name, mut stream) = match self.zstd.remove_entry(name) {
            Some(open) => open,
            None => {
                let mut stream = zstd::Encoder::new(Vec::new(), zstd::DEFAULT_COMPRESSION_LEVEL)?;
                stream.include_checksum(true)?;
                (name.to_owned(), stream)
            }
        };
        if self.zstd.len() >= MAX_ZSTD_STREAMS {
            stream.set_pledged_src_size(Some(bytes.len() as u64))?;
            stream.write_all(bytes)?;
            return stream.finish();
        }
        stream.write_all(bytes)?;
        let out = std::mem::take(stream.get_mut());
        self.zstd.insert(name, stream);
        Ok(out)
    }
}
