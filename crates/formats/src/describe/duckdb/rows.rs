//! The query that replays a table's changes into its present rows.
//!
//! A *cell* is a column's value with its note, or NULL where an update says nothing of the column. A
//! table's key can change without the table being sent anew, so the replay has a *stage* for each key,
//! which starts from the rows that the stage before it leaves. Those have the operation `k`.

use tjnl_model::Remedy;

use super::history::{Column, History};
use super::syntax::{Identifiers, error, is_form, list, literal, pointer};

const UNKNOWN: &str = r#"'{"type":"unknown"}'::JSON"#;
const DAMAGED: &str = r#"'{"type":"damaged"}'::JSON"#;
const WEIGHT: &str = "CASE op WHEN 'd' THEN -1 WHEN 'u' THEN 0 ELSE 1 END";

/// The forms that share a key.
struct Stage {
    /// The numbers of its columns in the history.
    key: Vec<usize>,
    forms: Vec<usize>,
}

struct Replay<'a> {
    history: &'a History<'a>,
    /// The present columns, with their numbers in the history.
    columns: Vec<(usize, &'a Column<'a>)>,
    stages: Vec<Stage>,
}

pub(super) fn query(history: &History<'_>, files: &str) -> String {
    let columns = history.columns.iter().enumerate();
    let columns = columns.filter(|(_, column)| column.present_type.is_some()).collect();
    let replay = Replay { history, columns, stages: stages(history) };
    let mut text = format!("WITH {},\n{}", replay.live(files), replay.cells());
    for (stage, number) in replay.stages.iter().zip(1..) {
        let mut input = format!("SELECT * EXCLUDE (stage) FROM cells WHERE stage = {number}");
        if number > 1 {
            input += &format!(" UNION ALL BY NAME FROM stage{}", number - 1);
        }
        let select = match stage.key.is_empty() {
            true => replay.without_key(&input),
            false => replay.by_key(&input, &stage.key),
        };
        text += &format!(",\nstage{number} AS (\n{select})");
    }
    format!("{text}\nSELECT {}\nFROM stage{}", list(replay.results()), replay.stages.len())
}

/// In the order of their last rows. A form whose key the present rows lack is in none.
fn stages(history: &History<'_>) -> Vec<Stage> {
    let mut stages = Vec::<Stage>::new();
    for (index, form) in history.forms.iter().enumerate() {
        let present = |name: &str| {
            history.columns.iter().position(|it| it.name == name && it.present_type.is_some())
        };
        let key = form.layout.table().columns().iter().filter(|column| column.key);
        let Some(mut key) = key.map(|it| present(&it.name)).collect::<Option<Vec<_>>>() else {
            continue;
        };
        key.sort_unstable();
        let known = stages.iter().position(|stage| stage.key == key);
        let mut stage = known.map_or(Stage { key, forms: Vec::new() }, |at| stages.remove(at));
        stage.forms.push(index);
        stages.push(stage);
    }
    stages
}

impl Replay<'_> {
    /// An expression that stops the query, for what only sending the table anew can mend.
    fn unanswerable(&self, why: &str) -> String {
        let (table, snapshot) = (self.history.table(), Remedy::SnapshotOfTable);
        error(&format!("the rows of {table} are not known, as {why}; send it anew with {snapshot}"))
    }

    /// Each system's changes since its last truncate.
    fn live(&self, files: &str) -> String {
        let stages = self.stages.iter().zip(1..);
        let stages: String = stages
            .map(|(stage, n)| format!(" WHEN {} THEN {n}", is_form(stage.forms.iter().copied())))
            .collect();
        let truncated = "coalesce(max(seq) FILTER (WHERE op = 't') OVER (PARTITION BY system), 0)";
        format!(
            "live AS (
  SELECT *, CASE{stages} ELSE 0 END AS stage FROM {files}
  QUALIFY seq > CASE WHEN whole_from > greatest({truncated}, 1)
    THEN {} ELSE {truncated} END)",
            self.unanswerable("a batch is missing")
        )
    }

    /// The same with cells, once their forms are known to come in the order that the stages assume.
    fn cells(&self) -> String {
        let forms = self.history.forms.iter().enumerate();
        let narrow =
            forms.filter(|(_, it)| self.history.is_fed && it.places.len() < self.columns.len());
        let is_narrow = is_form(narrow.map(|(index, _)| index));
        let mut selected = vec![format!(
            "system, seq, op, stage, not_supplied IS NOT NULL OR {is_narrow} AS is_partial"
        )];
        selected
            .extend(self.columns.iter().map(|(n, it)| format!("{} AS c{n}", self.cell(*n, it))));
        let mut text = format!("cells AS (\n  SELECT {}\n  FROM live", list(selected));
        if self.history.forms.len() > 1 {
            let newest = self.history.newest.iter().copied();
            let is_newest = if self.history.is_fed { "true".to_owned() } else { is_form(newest) };
            let (table, layout) = (self.history.table(), Remedy::DescribeLayout);
            text += &format!(
                "
  QUALIFY CASE WHEN NOT arg_max({is_newest}, seq) OVER (PARTITION BY system) THEN {}
    WHEN stage < greatest(max(stage) OVER (PARTITION BY system ORDER BY seq), 1) THEN {}
    ELSE true END",
                error(&format!("table {table} was altered; make the views again with {layout}")),
                self.unanswerable("its key has changed back, or has lost a column"),
            );
        }
        text + ")"
    }

    fn cell(&self, n: usize, column: &Column<'_>) -> String {
        let (name, without) = (literal(column.name), self.history.forms_without(column.name));
        let is_key = self.stages.iter().any(|stage| stage.key.contains(&n));
        let mut cases = String::new();
        let mut is_unsaid =
            format!("list_contains(unchanged, {name}) OR list_contains(not_supplied, {name})");
        if self.history.is_fed && !without.is_empty() {
            is_unsaid += &format!(" OR {}", is_form(without));
        } else if !is_key && !without.is_empty() {
            // A column that was dropped and added again has lost the values that it had.
            cases += &format!(
                " WHEN seq <= max(seq) FILTER (WHERE {}) OVER (PARTITION BY system) THEN {}",
                is_form(without),
                blank(column, "NULL::JSON")
            );
        }
        format!(
            "CASE{cases} WHEN op = 'u' AND ({is_unsaid}) THEN NULL
      ELSE {{v: c{n}, note: coalesce(json_extract(exact, {}),
        CASE WHEN list_contains(damaged, {name}) THEN {DAMAGED}
          WHEN list_contains(unchanged, {name}) THEN {UNKNOWN} END)}} END",
            pointer(column.name, "")
        )
    }

    /// Of each key's changes since its last insert or delete, each column takes the last cell.
    fn by_key(&self, input: &str, key: &[usize]) -> String {
        let mut selected =
            vec!["system, max(seq) AS seq, 'k' AS op, false AS is_partial".to_owned()];
        selected.extend(self.columns.iter().map(|(n, column)| match key.contains(n) {
            true => format!("c{n}"),
            false => format!("coalesce(arg_max(c{n}, seq), {}) AS c{n}", blank(column, UNKNOWN)),
        }));
        let groups: String = key.iter().map(|n| format!(", c{n}")).collect();
        let is_null = key.iter().map(|n| format!("c{n}.v IS NULL AND c{n}.note IS NULL"));
        format!(
            "  SELECT {}
  FROM (SELECT * FROM ({input})
    WINDOW same AS (PARTITION BY system{groups})
    QUALIFY CASE WHEN count(*) FILTER (WHERE op = 'k') OVER same > 1
        OR ({}) AND sum({WEIGHT}) OVER same > 1 THEN {}
      ELSE seq >= coalesce(max(seq) FILTER (WHERE op <> 'u') OVER same, 0) END) AS last
  GROUP BY system{groups} HAVING arg_max(last.op, last.seq) <> 'd'",
            list(selected),
            is_null.collect::<Vec<_>>().join(" OR "),
            self.unanswerable("several of them have one key"),
        )
    }

    /// Each distinct row comes as often as it was inserted and not deleted. A delete that finds no such
    /// row is of one from before the first batch, unless it names only some of the columns.
    fn without_key(&self, input: &str) -> String {
        let cells: String = self.columns.iter().map(|(n, _)| format!(", c{n}")).collect();
        format!(
            "  SELECT system, seq, 'k' AS op, false AS is_partial{cells} FROM (
    SELECT *, unnest(range(copies::BIGINT)) FROM (
      SELECT system, max(seq) AS seq{cells},
        CASE WHEN bool_or(is_partial AND so_far < 0) THEN {}
          ELSE sum({WEIGHT}) - least(min(so_far), 0) END AS copies
      FROM (SELECT *, sum({WEIGHT}) OVER (PARTITION BY system{cells} ORDER BY seq) AS so_far
        FROM ({input}))
      GROUP BY system{cells}))",
            self.unanswerable("a delete does not say which row it takes"),
        )
    }

    /// The view's own columns.
    fn results(&self) -> Vec<String> {
        let (prefix, mut names) = (&self.history.prefix, Identifiers::default());
        let value = |(n, column): &(usize, &Column<'_>)| {
            format!("{} AS {}", self.narrowed(*n, column), names.distinct(column.name))
        };
        let mut results: Vec<_> = self.columns.iter().map(value).collect();
        if self.history.has_several_systems() {
            results.push(format!("system AS \"{prefix}system\""));
        }
        let notes = self.columns.iter().map(|(n, it)| format!("{}, c{n}.note", literal(it.name)));
        results.push(format!(
            "nullif(json_merge_patch('{{}}', json_object({})), '{{}}')::JSON AS \"{prefix}exact\"",
            list(notes)
        ));
        results
    }

    /// A column's value in its present type, which must hold it exactly.
    fn narrowed(&self, n: usize, column: &Column<'_>) -> String {
        let wide = column.wide_type;
        let Some(present) = column.present_type.filter(|present| *present != wide) else {
            return format!("c{n}.v");
        };
        let why = format!("its column {:?} has a value that its new type cannot hold", column.name);
        format!(
            "CASE WHEN TRY_CAST(TRY_CAST(c{n}.v AS {present}) AS {wide}) IS NOT DISTINCT FROM c{n}.v
      THEN TRY_CAST(c{n}.v AS {present}) ELSE {} END",
            self.unanswerable(&why)
        )
    }
}

/// A cell with no value.
fn blank(column: &Column<'_>, note: &str) -> String {
    format!("{{v: NULL::{}, note: {note}}}", column.wide_type)
}
