//! Looks at the catalog whenever it has changed, and gives each look a place in the stream.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tjnl_model::{Fault, FaultKind};
use tjnl_pg_connect::Wire;

use crate::catalog::Catalog;
use crate::installation::{Installation, Sql};
use crate::lsn::Lsn;
use crate::marker::{self, Key};
use crate::publication::PublicationKeeper;
use crate::xid::{Visibility, Xid};
use crate::{check, continuity, sql};

/// A table whose key was dropped waits this long for an identity.
const PROBE_EVERY: Duration = Duration::from_millis(750);
/// A large catalog is probed less often, so that this takes a small share of the server's time.
const PAUSE_PER_PROBE: u32 = 20;
/// A commit is in the log a moment before others see it, or until a standby has confirmed it.
const VISIBLE_WITHIN: Duration = Duration::from_secs(30);

/// The ordinary connection of a running capture, and what it has seen of the catalog.
pub(crate) struct CatalogWatch {
    pub(crate) installation: Installation,
    pub(crate) sql: Wire,
    pub(crate) keeper: PublicationKeeper,
    pub(crate) latest: Arc<Catalog>,
    /// The last catalog in which no table was found to inherit a hidden column.
    pub(crate) checked_for_heirs: Weak<Catalog>,
    /// When `latest` last came to say something else.
    pub(crate) changed_at: Instant,
    /// The latest moment at which the catalog was still as `latest` says.
    seen: Visibility,
    digest: String,
    digest_query: String,
    next_probe: Instant,
    /// A catalog that the ledger is to take once the stream has passed this place.
    placed: Option<(Arc<Catalog>, Lsn)>,
    latest_is_placed: bool,
    has_news: bool,
    publication: u64,
    key: Key,
}

impl CatalogWatch {
    pub(crate) fn open(
        installation: Installation,
        mut sql: Wire,
        server: check::Server,
        publication: u64,
    ) -> Result<Self, Fault> {
        let digest_query = sql::digest(&installation);
        let digest = sql.row(&digest_query)?.text(1).to_owned();
        let latest = Arc::new(Catalog::read(&mut sql, &installation)?);
        let mut watch = Self {
            key: Key::read(&mut sql, &installation)?,
            keeper: PublicationKeeper::new(server),
            seen: latest.heading.snapshot.clone(),
            changed_at: Instant::now(),
            next_probe: Instant::now() + PROBE_EVERY,
            checked_for_heirs: Weak::new(),
            placed: None,
            latest_is_placed: false,
            has_news: false,
            installation,
            sql,
            latest,
            digest,
            digest_query,
            publication,
        };
        watch.reconcile()?;
        Ok(watch)
    }

    /// Probes, if it is time to.
    pub(crate) fn poll(&mut self) -> Result<(), Fault> {
        if Instant::now() < self.next_probe {
            return Ok(());
        }
        self.probe()
    }

    /// Has the next probe read the catalog whatever the digest says, which does not cover every right.
    pub(crate) fn doubt(&mut self) {
        self.digest.clear();
    }

    /// Brings `latest` up to now.
    pub(crate) fn probe(&mut self) -> Result<(), Fault> {
        self.next_probe = Instant::now() + PROBE_EVERY;
        if self.keeper.is_retry_due() {
            self.doubt();
        }
        let now: Visibility = self.sql.row("SELECT pg_current_snapshot()")?.parse(0)?;
        if now == self.seen && !self.digest.is_empty() {
            return Ok(());
        }
        if self.read()? {
            self.reconcile()?;
        }
        Ok(())
    }

    /// The catalog as of some moment after this transaction committed.
    pub(crate) fn after(&mut self, xid: Xid) -> Result<Arc<Catalog>, Fault> {
        let started = Instant::now();
        while !self.seen.sees(xid) {
            self.probe()?;
            if started.elapsed() > VISIBLE_WITHIN {
                let message = format!(
                    "transaction {} has been waiting to end for 30 s since it committed; see \
                     whether a synchronous standby is down",
                    xid.0
                );
                return Err(Fault::new(FaultKind::Transient, message));
            } else if !self.seen.sees(xid) {
                std::thread::sleep(started.elapsed().min(PROBE_EVERY));
            }
        }
        Ok(self.latest.clone())
    }

    /// Gives the latest catalog a place in the stream, unless it has one or an earlier one still waits.
    /// Returns the place of the one that waits.
    pub(crate) fn place(&mut self) -> Result<Option<Lsn>, Fault> {
        if self.placed.is_none() && !self.latest_is_placed {
            self.placed =
                Some((self.latest.clone(), marker::flush(&mut self.sql, &self.installation)?));
            self.latest_is_placed = true;
        }
        Ok(self.placed.as_ref().map(|(_, lsn)| *lsn))
    }

    /// The catalog that the ledger is to take, if the stream has passed its place with this commit.
    pub(crate) fn reached(&mut self, commit: Lsn) -> Option<Arc<Catalog>> {
        self.placed.take_if(|(_, lsn)| *lsn <= commit).map(|(catalog, _)| catalog)
    }

    /// The ledger has taken a catalog from elsewhere, which may be newer than any here.
    pub(crate) fn start_over(&mut self, taken: Catalog) -> Result<(), Fault> {
        (self.latest, self.placed, self.latest_is_placed) = (Arc::new(taken), None, true);
        self.doubt();
        self.probe()
    }

    /// If the ledger has taken the latest catalog, the horizon up to which that is known to hold.
    pub(crate) fn settled_horizon(&self) -> Option<u64> {
        (self.placed.is_none() && self.latest_is_placed).then_some(self.seen.horizon)
    }

    /// Whether `latest` has come to say something else since this was last asked.
    pub(crate) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    pub(crate) fn is_signed(
        &mut self,
        signature: &[u8; 32],
        xid: Xid,
        body: &[u8],
    ) -> Result<bool, Fault> {
        if !self.key.has_signed(signature, xid, body) {
            // Somebody may have refreshed every materialized view.
            self.key = Key::read(&mut self.sql, &self.installation)?;
            return Ok(self.key.has_signed(signature, xid, body));
        }
        Ok(true)
    }

    /// Reads the catalog if its digest has changed, and says whether it did.
    fn read(&mut self) -> Result<bool, Fault> {
        let started = Instant::now();
        let row = self.sql.row(&self.digest_query)?;
        self.next_probe = Instant::now() + PROBE_EVERY.max(started.elapsed() * PAUSE_PER_PROBE);
        self.seen = row.parse(0)?;
        if row.text(1) == self.digest {
            return Ok(false);
        }
        row.text(1).clone_into(&mut self.digest);
        let catalog = Catalog::read(&mut self.sql, &self.installation)?;
        if !catalog.says_the_same(&self.latest) {
            self.changed_at = Instant::now();
            (self.has_news, self.latest_is_placed) = (true, false);
        }
        self.latest = Arc::new(catalog);
        Ok(true)
    }

    fn reconcile(&mut self) -> Result<(), Fault> {
        let now = self.latest.heading.publication;
        continuity::verify_publication(&self.installation, now, self.publication)?;
        if self.keeper.reconcile(&mut self.sql, &self.installation, &self.latest)? {
            self.read()?;
            // What has come meanwhile has yet to be reconciled.
            self.doubt();
        }
        continuity::verify_publication(
            &self.installation,
            self.latest.heading.publication,
            self.publication,
        )
    }
}
