//! Keeps the publication in line with the scope, and never lets it break the application.
//!
//! It lists its tables one by one. `FOR ALL TABLES` would need a superuser, and would make UPDATE
//! and DELETE fail on every table that is later created without a key. For the same reason a
//! partitioned table is listed itself only if a new partition is sure to have an identity, and
//! otherwise partition by partition.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use tjnl_model::Fault;
use tjnl_model::admin::{Finding, Severity};
use tjnl_model::scope::Scope;

use crate::catalog::{Catalog, CatalogTable};
use crate::check;
use crate::installation::{Installation, Sql, is_refusal};

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After so many failures, a table is a trouble and no longer worth waiting for.
const PATIENT_TRIES: u32 = 4;
/// The stream waits while we do, so the other tables' turn is put off after this long.
const MOST_WAITING: Duration = Duration::from_secs(2);

pub(crate) struct PublicationKeeper {
    server: check::Server,
    failures: BTreeMap<u32, Failure>,
    warned: HashSet<String>,
}

struct Failure {
    count: u32,
    retry_at: Instant,
    message: String,
}

impl PublicationKeeper {
    pub(crate) fn new(server: check::Server) -> Self {
        Self { server, failures: BTreeMap::new(), warned: HashSet::new() }
    }

    /// Publishes what is new, drops what is no longer wanted, and gives an identity to what lacks one.
    /// Returns whether it changed anything.
    pub(crate) fn reconcile(
        &mut self,
        sql: &mut dyn Sql,
        installation: &Installation,
        catalog: &Catalog,
    ) -> Result<bool, Fault> {
        let (mut old_failures, mut waited) = (std::mem::take(&mut self.failures), Duration::ZERO);
        let mut has_changed = false;
        for table in catalog.tables.iter().filter(|table| catalog.table(table.oid).is_some()) {
            let Some(plan) = Plan::of(installation, &self.server, catalog, table) else { continue };
            let (started, failure) = (Instant::now(), old_failures.remove(&table.oid));
            let is_urgent = breaks_application(table);
            let is_put_off = |f: &Failure| f.retry_at > started || waited > MOST_WAITING;
            if !is_urgent && failure.as_ref().is_some_and(is_put_off) {
                self.failures.extend(failure.map(|failure| (table.oid, failure)));
                continue;
            }
            let Some(why) = attempt(sql, &plan.statements(installation, &self.server, table))?
            else {
                has_changed = true;
                plan.mends.iter().for_each(|statement| tracing::info!("ran {statement:?}"));
                continue;
            };
            waited += started.elapsed();
            if is_urgent {
                let leave = Plan { drops: listed(table).collect(), ..Plan::default() };
                has_changed |=
                    attempt(sql, &leave.statements(installation, &self.server, table))?.is_none();
            }
            let count = failure.map_or(0, |failure| failure.count) + 1;
            let pause = (FIRST_PAUSE * (1 << (count - 1).min(8))).min(LONGEST_PAUSE);
            let message = format!("the publication cannot yet be changed for {table}: {why}");
            let failure = Failure { count, retry_at: Instant::now() + pause, message };
            self.failures.insert(table.oid, failure);
        }
        if !has_changed {
            self.warn(installation, catalog);
        }
        Ok(has_changed)
    }

    pub(crate) fn is_retry_due(&self) -> bool {
        self.failures.values().any(|failure| failure.retry_at <= Instant::now())
    }

    /// Cuts every pause short, for somebody who waits.
    pub(crate) fn retry_now(&mut self) {
        self.failures.values_mut().for_each(|failure| failure.retry_at = Instant::now());
    }

    /// Whether a table was locked, and may soon not be.
    pub(crate) fn is_trying(&self) -> bool {
        self.failures.values().any(|failure| failure.count < PATIENT_TRIES)
    }

    pub(crate) fn troubles(&self) -> impl Iterator<Item = String> {
        let lasting = self.failures.values().filter(|failure| failure.count >= PATIENT_TRIES);
        lasting.map(|failure| failure.message.clone())
    }

    pub(crate) fn role(&self) -> &str {
        &self.server.role
    }

    fn warn(&mut self, installation: &Installation, catalog: &Catalog) {
        let tables = &catalog.tables;
        let findings =
            (tables.iter().flat_map(|table| obstacles(installation, &self.server.role, table)))
                .chain(check::vanished(&installation.scope, tables));
        let messages: Vec<_> =
            findings.map(|f| check::describe(&f)).chain(self.troubles()).collect();
        for message in messages {
            if !self.warned.contains(&message) {
                tracing::warn!("{message}");
                self.warned.insert(message);
            }
        }
    }
}

/// What is to be done for one table, in one transaction.
#[derive(Default)]
pub(crate) struct Plan<'a> {
    mends: Vec<String>,
    drops: Vec<&'a CatalogTable>,
    adds: Vec<&'a CatalogTable>,
}

impl<'a> Plan<'a> {
    /// `None` if all is as it should be.
    pub(crate) fn of(
        installation: &Installation,
        server: &check::Server,
        catalog: &Catalog,
        table: &'a CatalogTable,
    ) -> Option<Self> {
        let (scope, mut plan, mut wanted) = (&installation.scope, Self::default(), Vec::new());
        if check::is_candidate(scope, table) {
            let identity = check::identity(scope, table);
            let can_mend = identity.iter().all(|finding| finding.severity == Severity::Mendable);
            // One that is in the publication stays there for as long as that does no harm.
            let stays = table.is_in_publication() && (can_mend || !breaks_application(table));
            if stays || obstacles(installation, &server.role, table).is_empty() {
                wanted = members_to_list(scope, catalog, table);
                plan.mends
                    .extend(identity.into_iter().filter(|_| can_mend).filter_map(|f| f.remedy));
                wanted.retain(|member| member.place != 0 || can_mend);
            }
        }
        let is_wanted: HashSet<_> = wanted.iter().map(|member| member.oid).collect();
        plan.drops =
            listed(table).filter(|m| m.is_narrowed || !is_wanted.contains(&m.oid)).collect();
        plan.adds = wanted.into_iter().filter(|m| m.place == 0 || m.is_narrowed).collect();
        (plan.mends.len() + plan.drops.len() + plan.adds.len() > 0).then_some(plan)
    }

    /// What it adds, unless that must be mended first.
    pub(crate) fn ready_to_add(self) -> Vec<&'a CatalogTable> {
        if self.mends.is_empty() { self.adds } else { Vec::new() }
    }

    pub(crate) fn statements(
        &self,
        installation: &Installation,
        server: &check::Server,
        table: &CatalogTable,
    ) -> String {
        // This lock holds no reader or writer up, so it may wait until autovacuum gives way. The
        // application queues behind the later ones.
        let mut statements = format!(
            "SET LOCAL lock_timeout = '1500ms'; {} SET LOCAL lock_timeout = '250ms'; {}",
            match table.is_owned {
                true => format!("LOCK {} IN SHARE UPDATE EXCLUSIVE MODE;", names(&[table])),
                false => String::new(),
            },
            self.mends.concat()
        );
        if !self.drops.is_empty() {
            statements += &format!(
                "ALTER PUBLICATION {} DROP TABLE {};",
                installation.name,
                names(&self.drops)
            );
        }
        if !self.adds.is_empty() {
            if misses_open_writers(server.version) {
                let all: Vec<_> = self.adds.iter().map(|member| member.quoted()).collect();
                statements += &format!("LOCK {} IN SHARE MODE;", all.join(", "));
            }
            statements += &format!(
                "ALTER PUBLICATION {} ADD TABLE {};",
                installation.name,
                names(&self.adds)
            );
        }
        statements
    }
}

/// What keeps a table that is in scope from being captured, and only the operator can mend.
pub(crate) fn obstacles(
    installation: &Installation,
    role: &str,
    table: &CatalogTable,
) -> Vec<Finding> {
    let mut findings = check::table(&installation.scope, role, table);
    findings.retain(|finding| finding.severity == Severity::Lack);
    if !table.is_published() && check::is_candidate(&installation.scope, table) {
        for finding in &mut findings {
            finding.message = format!("{table} is not captured: {}", finding.message);
        }
    }
    findings
}

/// Whether UPDATE and DELETE fail on it, or on a partition, because it is published.
pub(crate) fn breaks_application(table: &CatalogTable) -> bool {
    let has_identity = |leaf: &CatalogTable| match leaf.identity_is_full() {
        true => !leaf.has_virtual_column(),
        false => !leaf.key().is_empty() && !leaf.key_is_deferrable,
    };
    let mut leaves = table.leaves().filter(|leaf| leaf.kind == 'r' && leaf.is_logged);
    leaves.any(|leaf| (table.place != 0 || leaf.place != 0) && !has_identity(leaf))
}

/// For SQL, without the tables that inherit from them.
pub(crate) fn names(members: &[&CatalogTable]) -> String {
    members.iter().map(|member| format!("ONLY {}", member.quoted())).collect::<Vec<_>>().join(", ")
}

fn listed(table: &CatalogTable) -> impl Iterator<Item = &CatalogTable> {
    table.family().filter(|member| member.place != 0)
}

fn members_to_list<'a>(
    scope: &Scope,
    catalog: &Catalog,
    table: &'a CatalogTable,
) -> Vec<&'a CatalogTable> {
    let hands_identity_down = table.identity == 'd'
        && !table.key().is_empty()
        && !table.key_is_deferrable
        && !scope.wants_old_rows(Some(&table.schema), &table.name);
    let may_be_whole = hands_identity_down || catalog.heading.triggers.is_some();
    let is_in_parts = table.place == 0 && table.is_in_publication();
    match !table.is_partitioned() || may_be_whole && !is_in_parts {
        true => vec![table],
        false => table.leaves().filter(|leaf| leaf.kind == 'r' && leaf.is_logged).collect(),
    }
}

/// Before the releases of May 2025, a transaction that was writing a table when it was added made
/// the server leave out that table's later changes.
fn misses_open_writers(version: u32) -> bool {
    matches!(version, ..140_018 | 150_000..150_013 | 160_000..160_009 | 170_000..170_005)
}

/// Returns why the server refused, if it did. A table that is locked or has just gone must not stop
/// the others.
fn attempt(sql: &mut dyn Sql, statements: &str) -> Result<Option<Fault>, Fault> {
    match sql.rows(statements) {
        Err(fault) if is_refusal(&fault) => Ok(Some(fault)),
        other => other.map(|_| None),
    }
}
