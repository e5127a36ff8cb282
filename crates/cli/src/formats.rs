//! Choosing an output format.

use std::path::Path;

use clap::{Args, ValueEnum};
use tjnl_codec::CodeSet;
use tjnl_formats::{Compressed, Compression, Csv, CsvOptions, JsonLines};
use tjnl_model::Fault;
use tjnl_model::encode::Encoder;

use crate::exit::usage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// The records end to end, as `tjnlgetmsg` writes them
    #[default]
    Journal,
    /// JSON Lines in Debezium's envelope
    Jsonl,
    /// JSON Lines, compressed with gzip
    #[value(name = "jsonl.gz")]
    JsonlGzip,
    /// JSON Lines, compressed with zstd
    #[value(name = "jsonl.zst")]
    JsonlZstd,
    /// A directory with a CSV file for each table
    Csv,
    /// The same, each file compressed with gzip
    #[value(name = "csv.gz")]
    CsvGzip,
    /// The same, each file compressed with zstd
    #[value(name = "csv.zst")]
    CsvZstd,
    /// A directory with a Parquet file for each table
    Parquet,
}

/// The CSV options that were given.
#[derive(Args, Clone, Debug, Default, PartialEq, Eq)]
#[command(next_help_heading = "CSV options")]
pub(crate) struct Dialect {
    /// One character, or `tab` [default: ,]
    #[arg(long, value_name = "CHAR")]
    pub(crate) delimiter: Option<String>,
    /// What stands for NULL [default: nothing, while empty text is ""]
    #[arg(long, value_name = "TEXT")]
    pub(crate) null: Option<String>,
    /// Start each file with a byte order mark
    #[arg(long)]
    pub(crate) bom: bool,
    /// utf-8, shift_jis or euc-jp [default: utf-8]
    #[arg(long, value_name = "NAME", visible_alias = "encoding")]
    pub(crate) code_set: Option<String>,
    /// Put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    pub(crate) spreadsheet: bool,
}

impl Format {
    /// The format that a file's name suggests. Fails on a compression that would not be applied.
    pub(crate) fn of_file(path: &Path) -> Result<Self, Fault> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        Ok(match name.split('.').skip(1).collect::<Vec<_>>()[..] {
            [.., "jsonl" | "ndjson" | "json"] => Self::Jsonl,
            [.., "jsonl" | "ndjson" | "json", "gz"] => Self::JsonlGzip,
            [.., "jsonl" | "ndjson" | "json", "zst" | "zstd"] => Self::JsonlZstd,
            [.., "csv"] => Self::Csv,
            [.., "csv", "gz"] => Self::CsvGzip,
            [.., "csv", "zst" | "zstd"] => Self::CsvZstd,
            [.., "parquet"] => Self::Parquet,
            [.., "gz" | "zst" | "zstd"] => {
                return Err(usage(format!(
                    "only JSON Lines and CSV are compressed, and {path:?} names neither; end it in \
                     .jsonl.gz, .csv.zst or the like, or give --format"
                )));
            }
            _ => Self::Journal,
        })
    }

    /// Fails if the options are wrong, or are not this format's.
    pub(crate) fn with(self, dialect: &Dialect) -> Result<tjnl_system::Format, Fault> {
        if !matches!(self, Self::Csv | Self::CsvGzip | Self::CsvZstd)
            && *dialect != Dialect::default()
        {
            return Err(usage(
                "delimiter, null, bom, code_set and spreadsheet are options of CSV; leave them out, \
                 or choose the format csv",
            ));
        }
        let csv = dialect.options()?;
        Ok(match self.encoder(&csv)? {
            None => tjnl_system::Format::default(),
            Some(_) => tjnl_system::Format::boxed(move || {
                self.encoder(&csv).ok().flatten().expect("these options have given an encoder")
            }),
        })
    }

    fn encoder(self, csv: &CsvOptions) -> Result<Option<Box<dyn Encoder>>, Fault> {
        use Format::*;
        let plain: Box<dyn Encoder> = match self {
            Journal => return Ok(None),
            Jsonl | JsonlGzip | JsonlZstd => Box::new(JsonLines::new()),
            Csv | CsvGzip | CsvZstd => Box::new(self::Csv::new(csv.clone())?),
            #[cfg(feature = "parquet")]
            Parquet => Box::new(tjnl_formats::Parquet::new()),
            #[cfg(not(feature = "parquet"))]
            Parquet => return Err(crate::exit::not_built("parquet")),
        };
        Ok(Some(match self {
            JsonlGzip | CsvGzip => Box::new(Compressed::new(plain, Compression::Gzip)),
            JsonlZstd | CsvZstd => Box::new(Compressed::new(plain, Compression::Zstd)),
            _ => plain,
        }))
    }
}

impl Dialect {
    fn options(&self) -> Result<CsvOptions, Fault> {
        let mut options = CsvOptions::default();
        options.delimiter = match self.delimiter.as_deref() {
            None => options.delimiter,
            Some("tab" | "TAB" | "\\t") => '\t',
            Some(text) => text.parse().map_err(|_| {
                usage(format!("{text:?} is not a delimiter; give one character, or `tab`"))
            })?,
        };
        options.code_set = self.code_set.as_deref().map_or(Ok(CodeSet::Utf8), str::parse)?;
        options.null = self.null.clone().unwrap_or_default();
        (options.bom, options.spreadsheet) = (self.bom, self.spreadsheet);
        Ok(options)
    }
}
