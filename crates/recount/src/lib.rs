//! Counts and sums a batch again from its data, and says where that differs from its manifest.
//!
//! It reads every format that tjnl writes, Parquet with the feature `parquet`, a row at a time. Neither
//! its readers nor its arithmetic are the writers', so a fault in those shows as a difference.
//!
//! ```no_run
//! use tjnl_extractor::{Disk, Verifier};
//! use tjnl_recount::Recounter;
//!
//! let disk = Disk(&tjnl_fs::RealFs);
//! let found = Verifier::new(&disk).recount(&Recounter).batches("out".as_ref())?;
//! assert_eq!(found.problems, []);
//! # Ok::<(), tjnl_model::Fault>(())
//! ```

mod csv;
mod debezium;
mod error;
mod flat;
mod forms;
mod input;
mod journal;
mod jsonl;
mod number;
#[cfg(feature = "parquet")]
mod parquet;
mod sheet;

use std::path::Path;

use tjnl_extractor::{Manifest, Part, Recount, Shelf};
use tjnl_model::Fault;

use crate::error::{Error, Result};
use crate::forms::Forms;
use crate::input::Input;
use crate::sheet::Sheet;

/// The [`Recount`] for tjnl's own formats.
#[derive(Clone, Copy, Debug, Default)]
pub struct Recounter;

impl Recount for Recounter {
    fn differences(
        &self,
        shelf: &dyn Shelf,
        manifest: &Manifest,
        paths: &[&Path],
    ) -> std::result::Result<Vec<String>, Fault> {
        let forms = match Forms::of(manifest) {
            Ok(forms) => forms,
            Err(fault) => return Ok(vec![format!("cannot be recounted: {fault}")]),
        };
        let mut sheet = Sheet::new(manifest, manifest.format.starts_with(debezium::FORMAT));
        for (part, path) in manifest.files.iter().zip(paths) {
            let input = Input::open(shelf, path)?;
            let outcome = read(input.clone(), manifest, part, &forms, &mut sheet);
            // A store that does not answer says nothing about the batch.
            input.require_no_fault()?;
            if let Err(error) = outcome {
                let (name, row) = (&part.name, sheet.rows_in_file() + 1);
                return Ok(vec![format!("cannot be recounted: row {row} of {name:?}: {error}")]);
            }
            sheet.end_file(part);
        }
        Ok(sheet.differences())
    }
}

fn read(
    input: Input,
    manifest: &Manifest,
    part: &Part,
    forms: &Forms,
    sheet: &mut Sheet<'_>,
) -> Result<()> {
    let (format, compression) = manifest.format.split_once('.').unwrap_or((&manifest.format, ""));
    match format {
        "journal" => journal::read(input.stream(compression)?, manifest, forms, sheet),
        "jsonl" => jsonl::read(input.stream(compression)?, forms, sheet),
        debezium::FORMAT => debezium::read(input.stream(compression)?, manifest, forms, sheet),
        "csv" => csv::read(input.stream(compression)?, manifest, forms.of_file(part)?, sheet),
        #[cfg(feature = "parquet")]
        "parquet" => parquet::read(input, forms.of_file(part)?, sheet),
        _ => Err(Error::Format(manifest.format.clone())),
    }
}
