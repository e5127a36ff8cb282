//! The query that joins the files of a table's forms.
//!
//! Its columns are ours without their prefix; `cN` and `oN`, the new and the old value of the history's
//! column N; `form`; and `whole_from`, the `seq` from which no batch is missing. Each form is read by
//! itself and by position, since DuckDB would cast all files to the types of the first.

use serde_json::Value;
use tjnl_model::Remedy;

use super::Batches;
use super::history::{Form, History};
use super::syntax::{error, glob_text, list, literal, pointer};
use super::types::Type;
use crate::CsvOptions;
use crate::flat::{LEADING, TRAILING};

/// The longest line of CSV that the views read. DuckDB holds a buffer of this size for each thread.
const MAX_LINE_BYTES: usize = 32 << 20;

/// One column of a file, as a value of its own type.
struct Read {
    value: String,
    /// A condition under which the value is not what the file holds, and the name of its kind.
    loss: Option<(String, &'static str)>,
}

pub(super) fn query(batches: &Batches, history: &History<'_>) -> String {
    let select = |(index, form)| form_query(batches, history, form, index);
    let forms: Vec<_> = history.forms.iter().enumerate().map(select).collect();
    // The manifests are listed before the files, so no batch counts whose files were not yet there.
    format!(
        "SELECT files.*, whole_from FROM ({}) AS bounds, (\n{}\n) AS files\nWHERE seq < whole_until",
        bounds(batches, history),
        forms.join("\nUNION ALL\n")
    )
}

/// A pattern for what has this name in each batch whose extension matches.
fn in_batches(batches: &Batches, extension: &str, name: &str) -> String {
    let (dir, number) = (glob_text(batches.dir.trim_end_matches('/')), "[0-9]".repeat(10));
    literal(&format!("{dir}/{}-{number}.{extension}/{name}", glob_text(&batches.queue)))
}

/// One row: where the whole transactions end, and where the last run of batches without a hole starts.
/// A batch counts once it has its manifest, which in an object store comes last.
fn bounds(batches: &Batches, history: &History<'_>) -> String {
    let table = history.table();
    let schema = table.schema().map_or("NULL".to_owned(), literal);
    let ids: Vec<_> = history.layouts.iter().map(|layout| format!("'{}'", layout.id())).collect();
    let again = format!("make the views again with {}", Remedy::DescribeLayout);
    let options = literal(&Value::Object(batches.format_options.clone()).to_string());
    format!(
        "
  SELECT CASE
      WHEN bool_or(queue_id <> {queue_id}) THEN {rebuilt}
      WHEN bool_or(format <> {format} OR NOT json_contains(options, {options})
          OR NOT json_contains({options}, options)) THEN {reformatted}
      WHEN max(first_seq) FILTER (WHERE NOT continues)
          >= min(first_seq) FILTER (WHERE has_new_layout) THEN {altered}
      ELSE coalesce(max(first_seq + records) FILTER (WHERE NOT continues), 0) END AS whole_until,
    coalesce(max(first_seq) FILTER (WHERE follows_hole), 1) AS whole_from
  FROM (
    SELECT *, coalesce(format_options, '{{}}') AS options,
      first_seq <> lag(first_seq + records, 1, 1) OVER (ORDER BY batch) AS follows_hole,
      len([1 FOR l IN layouts IF l.\"table\" = {name} AND l.\"schema\" IS NOT DISTINCT FROM {schema}
          AND l.id NOT IN ({ids})]) > 0 AS has_new_layout
    FROM read_json({manifests},
      format = 'unstructured', hive_partitioning = false, maximum_object_size = {MAX_LINE_BYTES},
      columns = {{queue_id: 'VARCHAR', format: 'VARCHAR', format_options: 'JSON', batch: 'BIGINT',
        first_seq: 'BIGINT', records: 'BIGINT', continues: 'BOOLEAN',
        layouts: 'STRUCT(id VARCHAR, \"schema\" VARCHAR, \"table\" VARCHAR)[]'}}))\n",
        queue_id = literal(&batches.queue_id),
        format = literal(&batches.format),
        name = literal(table.name()),
        ids = ids.join(", "),
        manifests = in_batches(batches, "*", "manifest.json"),
        rebuilt =
            error(&format!("the queue was rebuilt; move its older batches away, and {again}")),
        reformatted = error(&format!("a batch has another format or other options; {again}")),
        altered = error(&format!("table {table} was altered; {again}")),
    )
}

fn form_query(batches: &Batches, history: &History<'_>, form: &Form<'_>, index: usize) -> String {
    let (sheet, csv) = (&form.sheet, batches.csv.as_ref());
    let exact = format!("f{}::JSON", sheet.columns.len() - 1);
    let read = |place: usize| {
        let (name, column_type) = &sheet.columns[place];
        let (field, own) = (format!("f{place}"), Type::of(*column_type));
        match csv {
            Some(options) => csv_column(&field, own, options),
            None => parquet_column(&field, own, &exact, name),
        }
    };
    let leading = LEADING.iter().enumerate();
    let mut selected: Vec<_> = leading
        .map(|(place, (name, kind))| format!("f{place}::{} AS \"{name}\"", Type::of(*kind)))
        .collect();
    let mut losses = Vec::new();
    let old_start = form.layout.has_old_rows().then_some(LEADING.len() + form.places.len());
    let rows = [("c", Some(LEADING.len())), ("o", old_start)];
    for (letter, start) in rows.into_iter().take(1 + usize::from(history.has_old_rows())) {
        for (n, column) in history.columns.iter().enumerate() {
            let place = start.zip(form.places.get(column.name)).map(|(start, own)| start + own);
            let Read { value, loss } =
                place.map_or(Read { value: "NULL".into(), loss: None }, read);
            selected.push(format!("({value})::{} AS {letter}{n}", column.wide_type));
            losses.extend(place.zip(loss).map(|(place, (condition, kind))| {
                let name = literal(&sheet.columns[place].0);
                let note = format!("json_object('type', '{kind}', 'value', f{place})");
                format!("{name}, CASE WHEN {condition} THEN {note} END")
            }));
        }
    }
    let lists = TRAILING[..3].iter().zip(sheet.columns.len() - TRAILING.len()..);
    selected.extend(lists.map(|(name, n)| format!("f{n}::JSON::VARCHAR[] AS {name}")));
    selected.push(format!("{} AS exact", with_losses(&exact, losses)));
    selected.push(format!("{index} AS form"));

    let fields: Vec<_> = (0..sheet.columns.len()).map(|place| format!("f{place}")).collect();
    let name = format!("{}.{}", sheet.stem, batches.format);
    let files = in_batches(batches, &batches.format, &name);
    let reader = match csv {
        Some(options) => read_csv(&files, &fields, options),
        None => format!("read_parquet({files}, hive_partitioning = false)"),
    };
    format!("  SELECT {}\n  FROM {reader}\n    AS f({})", list(selected), fields.join(", "))
}

/// The file's own notes, and before them ours of what DuckDB's types cannot hold. Merging leaves out
/// the members that are NULL.
fn with_losses(exact: &str, losses: Vec<String>) -> String {
    if losses.is_empty() {
        return exact.to_owned();
    }
    let ours = format!("json_object({})", list(losses));
    format!("nullif(json_merge_patch('{{}}', {ours}, coalesce({exact}, '{{}}')), '{{}}')::JSON")
}

fn read_csv(files: &str, fields: &[String], options: &CsvOptions) -> String {
    let columns: Vec<_> = fields.iter().map(|field| format!("{field}: 'VARCHAR'")).collect();
    // DuckDB's parallel reader guesses where lines start, and gives up on some text with line ends.
    format!(
        "read_csv({files},
    auto_detect = false, header = true, hive_partitioning = false, parallel = false,
    delim = {}, quote = '\"', escape = '\"', nullstr = {}, allow_quoted_nulls = false,
    max_line_size = {MAX_LINE_BYTES}, buffer_size = {MAX_LINE_BYTES},
    columns = {{{}}})",
        literal(&options.delimiter.to_string()),
        literal(&options.null),
        columns.join(", ")
    )
}

fn csv_column(field: &str, own: Type, options: &CsvOptions) -> Read {
    let value = match own {
        Type::Decimal { scale, .. } => {
            let value = format!("TRY_CAST({field} AS {own})");
            let fits = format!(r"regexp_full_match({field}, '-?\d+(\.\d{{0,{scale}}}0*)?')");
            let condition = format!("{field} IS NOT NULL AND ({value} IS NULL OR NOT {fits})");
            return Read { value, loss: Some((condition, "decimal")) };
        }
        Type::Blob => format!("unhex({field}[3:])"),
        Type::Date | Type::Timestamp | Type::TimestampTz => {
            format!(r"regexp_replace({field}, '^(\S+)(.*) BC$', '\1 (BC)\2')::{own}")
        }
        Type::Text if options.spreadsheet => format!("regexp_replace({field}, '^''', '')"),
        _ => format!("{field}::{own}"),
    };
    Read { value, loss: None }
}

fn parquet_column(field: &str, own: Type, exact: &str, name: &str) -> Read {
    if !matches!(own, Type::Date | Type::Time | Type::Timestamp | Type::TimestampTz) {
        return Read { value: format!("{field}::{own}"), loss: None };
    }
    // DuckDB has these values, which Parquet lacks.
    let noted = format!("json_extract_string({exact}, {})", pointer(name, "/value"));
    let restored = format!(
        "CASE WHEN {noted} IN ('infinity', '-infinity', '24:00:00') THEN TRY_CAST({noted} AS {own}) END"
    );
    // A portable time is text, which may have more digits than DuckDB keeps.
    let is_too_fine = format!(r"regexp_matches({field}::VARCHAR, '\.\d{{7}}')");
    let loss = (own == Type::Time).then_some((is_too_fine, "time"));
    Read { value: format!("coalesce({field}::{own}, {restored})"), loss }
}
