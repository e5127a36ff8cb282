//! Our schema in the database: the functions that write markers, and the event triggers.

use ring::digest::{SHA256, digest};
use tjnl_model::admin::{Finding, Severity};
use tjnl_model::{Fault, FaultKind};

use crate::installation::{Installation, Sql, code};
use crate::sql::{self, OUR_SCHEMAS, SHARED_COMMENT};

/// The schema's comment is these words, its version, a comma, and the digest of its statements.
const COMMENT_START: &str = "tjnl keeps this schema. Version ";
const VERSION: u64 = 2;

/// Keeps two of our processes from making or dropping the same objects at once. The key is "tjnl".
const TAKE_TURN: &str = "SELECT pg_advisory_xact_lock(1953132140, 1)";
const INSUFFICIENT_PRIVILEGE: &str = "42501";

/// Whether the role is of a kind that may create event triggers.
const MAY_CREATE_TRIGGERS: &str = "EXISTS (SELECT FROM pg_roles WHERE rolname = current_user
    AND rolsuper OR rolname IN ('rds_superuser', 'cloudsqlsuperuser', 'azure_pg_admin')
    AND pg_has_role(oid, 'MEMBER'))";

/// What the operator has said outside the stream, since a capture that is held does not read on.
/// Each is a place in the log, kept as the comment of one of our relations.
#[derive(Clone, Copy)]
pub(crate) enum Notice {
    Answered,
    Withdrawn,
}

impl Notice {
    /// Sets it to the end of the log.
    pub(crate) fn post(self, sql: &mut dyn Sql, installation: &Installation) -> Result<(), Fault> {
        let object = self.object(installation);
        sql.rows(&format!(
            "DO $$ BEGIN EXECUTE format('COMMENT ON {object} IS %L',
                                        pg_current_wal_insert_lsn() - '0/0'); END $$"
        ))
        .map(drop)
    }

    pub(crate) fn clear_all(sql: &mut dyn Sql, installation: &Installation) -> Result<(), Fault> {
        let clear = |notice: Self| format!("COMMENT ON {} IS NULL;", notice.object(installation));
        sql.rows(&[Self::Answered, Self::Withdrawn].map(clear).concat()).map(drop)
    }

    fn object(self, installation: &Installation) -> String {
        match self {
            Self::Answered => format!("MATERIALIZED VIEW {}.key", installation.name),
            Self::Withdrawn => format!("TABLE {}.issued", installation.name),
        }
    }
}

/// Makes the schema, unless it is there.
pub(crate) fn ensure(sql: &mut dyn Sql, installation: &Installation) -> Result<(), Fault> {
    match State::read(sql, installation)? {
        Some(state) if state.is_whole => Ok(()),
        _ => renew(sql, installation),
    }
}

/// Makes the schema, or brings it into line with this release and with the scope.
pub(crate) fn renew(sql: &mut dyn Sql, installation: &Installation) -> Result<(), Fault> {
    let (name, state) = (&installation.name, State::read(sql, installation)?);
    // A trigger must not run, with a superuser's rights, what a lesser role can rewrite.
    let has_triggers = state.as_ref().is_none_or(|state| state.is_own)
        && sql.row(&format!("SELECT {MAY_CREATE_TRIGGERS}"))?.flag(0);
    let (objects, triggers) =
        (sql::objects(installation), has_triggers.then(|| sql::triggers(installation)));
    let digest = digest(&SHA256, [&objects, triggers.as_deref().unwrap_or("")].concat().as_bytes());
    let comment = format!("{COMMENT_START}{VERSION}, {}.", hex::encode(digest));
    let is_current = |state: &State| {
        state.is_whole && state.comment == comment && (state.triggers == 3 || !has_triggers)
    };
    if state.as_ref().is_some_and(is_current) {
        return Ok(());
    }
    let old_functions = sql.row(&format!(
        "BEGIN; SET LOCAL lock_timeout = '10s'; {TAKE_TURN};
         SELECT string_agg(p.oid::text, ',') FROM pg_proc p
         JOIN pg_namespace n ON n.oid = pronamespace WHERE nspname IN ('{name}', 'tjnl')"
    ))?;
    sql.rows(&objects)?;
    // Somebody may have made a schema of this name since we looked.
    State::read(sql, installation)?;
    if let Some(triggers) = triggers {
        match sql.rows(&format!("SAVEPOINT triggers; {triggers}")) {
            Err(fault) if code(&fault) == Some(INSUFFICIENT_PRIVILEGE) => {
                sql.rows("ROLLBACK TO triggers")
            }
            made => made,
        }?;
    }
    let rights = sql::rights(installation, old_functions.text(0));
    sql.rows(&format!("{rights} COMMENT ON SCHEMA {name} IS '{comment}'; COMMIT")).map(drop)
}

/// Drops the schema, and what it shared with other systems if it was the last. Says what there was.
pub(crate) fn remove(sql: &mut dyn Sql, installation: &Installation) -> Result<Vec<String>, Fault> {
    let name = &installation.name;
    let Some(state) = State::read(sql, installation)? else { return Ok(Vec::new()) };
    sql.rows(&format!(
        "{TAKE_TURN}; DROP SCHEMA {name} CASCADE;
         DO $$
         DECLARE
             shared pg_namespace := (SELECT n FROM pg_namespace n WHERE nspname = 'tjnl');
         BEGIN
             IF pg_has_role(shared.nspowner, 'USAGE') AND NOT EXISTS (SELECT FROM pg_namespace
                 WHERE nspname ~ '{OUR_SCHEMAS}' AND nspowner = shared.nspowner)
             THEN
                 DROP FUNCTION IF EXISTS tjnl.checkpoint(text, text);
                 IF obj_description(shared.oid, 'pg_namespace') = '{SHARED_COMMENT}' THEN
                     BEGIN
                         DROP SCHEMA tjnl;
                     EXCEPTION WHEN dependent_objects_still_exist THEN
                     END;
                 END IF;
             END IF;
         EXCEPTION WHEN dependent_objects_still_exist THEN
         END $$"
    ))?;
    let triggers = if state.triggers > 0 { ", with its event triggers" } else { "" };
    Ok(vec![format!("schema {name}{triggers}")])
}

/// Fails if a newer release keeps the schema. Its slot and its publication are then not ours to drop.
pub(crate) fn refuse_newer(sql: &mut dyn Sql, installation: &Installation) -> Result<(), Fault> {
    let name = &installation.name;
    let row =
        sql.row(&format!("SELECT obj_description(to_regnamespace('{name}'), 'pg_namespace')"))?;
    check_version(name, row.text(0))
}

fn check_version(schema: &str, comment: &str) -> Result<(), Fault> {
    let digits = comment
        .strip_prefix(COMMENT_START)
        .and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
    match digits.and_then(|digits| digits.parse::<u64>().ok()) {
        Some(version) if version > VERSION => Err(Fault::new(
            FaultKind::Failed,
            format!(
                "the schema {schema} has version {version}, which is newer than this program; \
                 upgrade the program"
            ),
        )),
        _ => Ok(()),
    }
}

/// What `init` says of event triggers, and of the function for checkpoints.
pub(crate) fn notes(sql: &mut dyn Sql, installation: &Installation) -> Result<Vec<Finding>, Fault> {
    let row = sql.row(&format!(
        "SELECT {MAY_CREATE_TRIGGERS}, EXISTS (SELECT FROM pg_namespace WHERE nspname = 'tjnl'
                                               AND pg_get_userbyid(nspowner) <> current_user)"
    ))?;
    let schema = if row.flag(1) { installation.name.as_str() } else { "tjnl" };
    let checkpoints = format!(
        "an application issues a checkpoint with SELECT {schema}.checkpoint('NAME', 'ID'), after \
         GRANT EXECUTE ON FUNCTION {schema}.checkpoint TO its role"
    );
    let mut notes = vec![Finding::new(Severity::Note, checkpoints)];
    if !row.flag(0) {
        notes.push(Finding::new(
            Severity::Note,
            "the role may not create event triggers. So a new table starts with a snapshot once \
             capture finds it, not with its first row; and after a table's key is dropped, its \
             UPDATE and DELETE fail until a running capture has given it REPLICA IDENTITY FULL, \
             which takes about a second",
        ));
    }
    Ok(notes)
}

struct State {
    comment: String,
    is_own: bool,
    is_whole: bool,
    triggers: u32,
}

impl State {
    /// `None` if there is no such schema. Fails if it is a stranger's, whose code we would be running,
    /// or a newer release's.
    fn read(sql: &mut dyn Sql, installation: &Installation) -> Result<Option<Self>, Fault> {
        let name = &installation.name;
        let rows = sql.rows(&format!(
            "SELECT obj_description(n.oid, 'pg_namespace'), pg_get_userbyid(nspowner) = current_user,
                    nspowner = (SELECT pubowner FROM pg_publication WHERE pubname = '{name}'),
                    (SELECT count(*) FROM pg_class WHERE relnamespace = n.oid
                     AND relname IN ('key', 'issued') AND relispopulated)
                    + (SELECT count(*) FROM pg_proc WHERE pronamespace = n.oid
                       AND proname IN ('is_captured', 'emit', 'emit_at_commit', 'issue',
                                       'checkpoint')) = 7,
                    (SELECT count(*) FROM pg_event_trigger WHERE starts_with(evtname, '{name}_')),
                    pg_get_userbyid(nspowner)
             FROM pg_namespace n WHERE nspname = '{name}'"
        ))?;
        let Some(row) = rows.first() else { return Ok(None) };
        if !row.flag(1) && !row.flag(2) {
            let message = format!(
                "the schema {name} belongs to the role {:?}, which did not set this system up; \
                 connect as that role, or run DROP SCHEMA {name} CASCADE",
                row.text(5)
            );
            return Err(Fault::new(FaultKind::Failed, message));
        }
        check_version(name, row.text(0))?;
        Ok(Some(Self {
            comment: row.text(0).to_owned(),
            is_own: row.flag(1),
            is_whole: row.flag(3),
            triggers: row.parse(4)?,
        }))
    }
}
