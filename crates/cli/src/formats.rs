//! Choosing an output format.

use std::path::Path;

use clap::{Args, ValueEnum};
use serde_json::{Map, Value};
use tjnl_codec::CodeSet;
use tjnl_formats::{
    Compressed, Compression, Csv, CsvOptions, Debezium, DecimalHandling, JsonLines,
};
use tjnl_model::Fault;
use tjnl_model::encode::Encoder;
use tjnl_system::{Config, QueueName, UpdateMode};

use crate::exit::usage;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    /// The records end to end, as `tjnlgetmsg` writes them
    #[default]
    Journal,
    /// JSON Lines, modelled on Debezium's
    Jsonl,
    /// JSON Lines, compressed with gzip
    #[value(name = "jsonl.gz")]
    JsonlGzip,
    /// JSON Lines, compressed with zstd
    #[value(name = "jsonl.zst")]
    JsonlZstd,
    /// JSON Lines for programs that were written for Debezium
    Debezium,
    /// The same, compressed with gzip
    #[value(name = "debezium.gz")]
    DebeziumGzip,
    /// The same, compressed with zstd
    #[value(name = "debezium.zst")]
    DebeziumZstd,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum ParquetTypes {
    /// Each column has the logical type that suits it best
    Native,
    /// UUIDs and times of day are strings, as Spark needs
    Portable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(crate) enum Decimals {
    /// Bytes in base64, as Debezium has them by default
    Precise,
    /// Text, which Flink reads as a DECIMAL
    String,
}

/// The options that were given, each of which belongs to one format.
#[derive(Args, Clone, Debug, Default, PartialEq, Eq)]
#[command(next_help_heading = "Format options")]
pub(crate) struct Dialect {
    /// CSV: one character, or `tab` [default: ,]
    #[arg(long, value_name = "CHAR")]
    pub(crate) delimiter: Option<String>,
    /// CSV: what stands for NULL [default: nothing, while empty text is ""]
    #[arg(long, value_name = "TEXT")]
    pub(crate) null: Option<String>,
    /// CSV: start each file with a byte order mark
    #[arg(long)]
    pub(crate) bom: bool,
    /// CSV: utf-8, shift_jis or euc-jp [default: utf-8]
    #[arg(long, value_name = "NAME", visible_alias = "encoding")]
    pub(crate) code_set: Option<String>,
    /// CSV: put ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    pub(crate) spreadsheet: bool,
    /// Parquet: which types the columns get [default: native]
    #[arg(long, value_name = "TYPES", ignore_case = true)]
    pub(crate) parquet_types: Option<ParquetTypes>,
    /// Debezium: how exact numbers are written [default: precise]
    #[arg(long, value_name = "MODE", ignore_case = true)]
    pub(crate) decimal_handling: Option<Decimals>,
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
        dialect.check(self.uncompressed().0)?;
        let dialect = dialect.clone();
        Ok(match self.encoder(&dialect)? {
            None => tjnl_system::Format::default(),
            Some(_) => tjnl_system::Format::boxed(move || {
                self.encoder(&dialect).ok().flatten().expect("these options have given an encoder")
            }),
        })
    }

    /// The format whose encoder has this name, extension and options, as a manifest gives them.
    pub(crate) fn recorded(
        format: &str,
        extension: &str,
        options: &Map<String, Value>,
    ) -> Result<tjnl_system::Format, Fault> {
        let (known, dialect) = Self::parse_recorded(format, extension, options)?;
        known.with(&dialect)
    }

    fn parse_recorded(
        format: &str,
        extension: &str,
        options: &Map<String, Value>,
    ) -> Result<(Self, Dialect), Fault> {
        let unknown = || {
            usage(format!(
                "this program cannot write the format {format:?} with the extension {extension:?}; \
                 use the program that wrote the batch"
            ))
        };
        let known = Self::from_str(format, false).map_err(|_| unknown())?;
        let dialect = Dialect::recorded(options)?;
        match known.encoder(&dialect)? {
            Some(encoder) if encoder.extension() != extension => Err(unknown()),
            _ => Ok((known, dialect)),
        }
    }

    /// Whether it is Debezium's, whose queue must send the old rows of updates.
    pub(crate) fn needs_old_rows(self) -> bool {
        self.uncompressed().0 == Self::Debezium
    }

    /// Fails if this system fills `queue` with records that the format cannot be made of.
    pub(crate) fn check_queue(self, config: &Config, queue: &QueueName) -> Result<(), Fault> {
        let update = config.distribution(queue).map(|distribution| distribution.options.update);
        if self.needs_old_rows() && update == Some(UpdateMode::Update) {
            return Err(usage(format!(
                "the format debezium needs the old row of each update, and queue {queue} gets \
                 none; set update = \"before-after\" in its [[distribute]]"
            )));
        }
        Ok(())
    }

    fn uncompressed(self) -> (Self, Option<Compression>) {
        match self {
            Self::JsonlGzip => (Self::Jsonl, Some(Compression::Gzip)),
            Self::JsonlZstd => (Self::Jsonl, Some(Compression::Zstd)),
            Self::DebeziumGzip => (Self::Debezium, Some(Compression::Gzip)),
            Self::DebeziumZstd => (Self::Debezium, Some(Compression::Zstd)),
            Self::CsvGzip => (Self::Csv, Some(Compression::Gzip)),
            Self::CsvZstd => (Self::Csv, Some(Compression::Zstd)),
            Self::Journal | Self::Jsonl | Self::Debezium | Self::Csv | Self::Parquet => {
                (self, None)
            }
        }
    }

    fn encoder(self, dialect: &Dialect) -> Result<Option<Box<dyn Encoder>>, Fault> {
        let (format, compression) = self.uncompressed();
        let plain: Box<dyn Encoder> = match format {
            Self::Jsonl => Box::new(JsonLines::new()),
            Self::Debezium => Box::new(Debezium::new(match dialect.decimal_handling {
                Some(Decimals::String) => DecimalHandling::String,
                Some(Decimals::Precise) | None => DecimalHandling::Precise,
            })),
            Self::Csv => Box::new(Csv::new(dialect.csv_options()?)?),
            #[cfg(feature = "parquet")]
            Self::Parquet => {
                Box::new(tjnl_formats::Parquet::with_types(match dialect.parquet_types {
                    Some(ParquetTypes::Portable) => tjnl_formats::ParquetTypes::Portable,
                    Some(ParquetTypes::Native) | None => tjnl_formats::ParquetTypes::Native,
                }))
            }
            #[cfg(not(feature = "parquet"))]
            Self::Parquet => return Err(crate::exit::not_built("parquet")),
            _ => return Ok(None),
        };
        Ok(Some(match compression {
            Some(compression) => Box::new(Compressed::new(plain, compression)),
            None => plain,
        }))
    }
}

impl Dialect {
    /// Reads a manifest's `format_options`.
    pub(crate) fn recorded(options: &Map<String, Value>) -> Result<Self, Fault> {
        let mut dialect = Self::default();
        for (name, value) in options {
            dialect.set(name, value).ok_or_else(|| {
                usage(format!(
                    "this program does not know the format option {name:?} with the value {value}; \
                     use the program that wrote the batch"
                ))
            })?;
        }
        Ok(dialect)
    }

    fn set(&mut self, name: &str, value: &Value) -> Option<()> {
        match name {
            "delimiter" => self.delimiter = Some(value.as_str()?.to_owned()),
            "null" => self.null = Some(value.as_str()?.to_owned()),
            "code_set" => self.code_set = Some(value.as_str()?.to_owned()),
            "bom" => self.bom = value.as_bool()?,
            "spreadsheet" => self.spreadsheet = value.as_bool()?,
            "parquet_types" => {
                self.parquet_types = Some(ValueEnum::from_str(value.as_str()?, false).ok()?);
            }
            "decimal_handling" => {
                self.decimal_handling = Some(ValueEnum::from_str(value.as_str()?, false).ok()?);
            }
            _ => return None,
        }
        Some(())
    }

    /// Fails if an option belongs to another format than this uncompressed one.
    fn check(&self, format: Format) -> Result<(), Fault> {
        let of_csv = Self { parquet_types: None, decimal_handling: None, ..self.clone() };
        let problem = if format != Format::Csv && of_csv != Self::default() {
            "delimiter, null, bom, code_set and spreadsheet are options of CSV; leave them out, or \
             choose the format csv"
        } else if format != Format::Parquet && self.parquet_types.is_some() {
            "parquet_types is an option of Parquet; leave it out, or choose the format parquet"
        } else if format != Format::Debezium && self.decimal_handling.is_some() {
            "decimal_handling is an option of Debezium's format; leave it out, or choose the format \
             debezium"
        } else {
            return Ok(());
        };
        Err(usage(problem))
    }

    pub(crate) fn csv_options(&self) -> Result<CsvOptions, Fault> {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// What a manifest records of an encoder.
    fn record(encoder: &dyn Encoder) -> (String, String, Map<String, Value>) {
        let option = |(name, value): (&str, tjnl_model::Value<'_>)| match value {
            tjnl_model::Value::Bool(flag) => (name.to_owned(), flag.into()),
            tjnl_model::Value::Text(text) => (name.to_owned(), text.into()),
            other => panic!("{other:?} is not an option's value"),
        };
        let options = encoder.options().into_iter().map(option).collect();
        (encoder.format().to_owned(), encoder.extension().to_owned(), options)
    }

    fn dialects() -> [Dialect; 5] {
        let text = |text: &str| Some(text.to_owned());
        let plain = Dialect::default;
        [
            plain(),
            Dialect { delimiter: text("tab"), null: text("\\N"), bom: true, ..plain() },
            Dialect { code_set: text("sjis"), spreadsheet: true, ..plain() },
            Dialect { parquet_types: Some(ParquetTypes::Portable), ..plain() },
            Dialect { decimal_handling: Some(Decimals::String), ..plain() },
        ]
    }

    #[test]
    fn every_format_and_option_is_made_again_from_its_record() {
        let mut records = Vec::new();
        for format in Format::value_variants() {
            for dialect in dialects().iter().filter(|dialect| format.with(dialect).is_ok()) {
                let Some(encoder) = format.encoder(dialect).unwrap() else { continue };
                let first = record(&*encoder);
                let (again, options) =
                    Format::parse_recorded(&first.0, &first.1, &first.2).unwrap();
                assert_eq!(again, *format);
                assert_eq!(record(&*again.encoder(&options).unwrap().unwrap()), first);
                assert!(Format::recorded(&first.0, &first.1, &first.2).is_ok());
                assert!(!records.contains(&first), "{first:?} stands for two encoders");
                records.push(first);
            }
        }
        assert_eq!(records.len(), 3 + 3 * 2 + 3 * 3 + 2 * usize::from(cfg!(feature = "parquet")));
        assert!(Format::recorded("journal", "jnl", &Map::new()).is_ok());
    }

    #[test]
    fn a_record_of_another_program_is_refused() {
        let option = |name: &str| Map::from_iter([(name.to_owned(), Value::from(1))]);
        for (format, extension, options) in [
            ("avro", "avro", Map::new()),
            ("csv", "tsv", Map::new()),
            ("csv", "csv", option("quote")),
            ("csv", "csv", option("delimiter")),
        ] {
            let error = Format::recorded(format, extension, &options).err().unwrap().to_string();
            assert!(error.contains("use the program that wrote the batch"), "{error}");
        }
    }
}
