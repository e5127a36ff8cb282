//! The kinds of source that this program knows, and their sections of the file.

use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;

use clap::ValueEnum;
use serde::Deserialize;
use tjnl_model::Fault;
use tjnl_model::connector::{Connector, Upstream};
use tjnl_system::Sources;
use toml::Spanned;

use super::text::Text;
use super::values::{Size, Word};

const MYSQL_SCHEMES: [&str; 2] = ["mysql", "mariadb"];

/// `[sqlite]`. Like the others, it is read even where its source is not built.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
pub(super) struct Sqlite {
    max_log_rows: Option<NonZeroU64>,
}

/// `[postgres]`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "postgres"), expect(dead_code))]
pub(super) struct Postgres {
    backlog_step: Option<Size>,
}

/// `[mysql]`, which is for MariaDB too.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Mysql {
    cascades: Option<Word<Cascades>>,
    /// Whether the system keeps a copy in a database.
    #[serde(skip)]
    #[cfg_attr(not(feature = "mysql"), allow(dead_code))]
    pub(super) has_copy: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Cascades {
    /// Send the child table anew by the next checkpoint after its parent has lost or changed a key
    Resend,
    /// Send nothing, for a target that has the same foreign keys
    Ignore,
}

/// `[mssql]`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(not(feature = "mssql"), expect(dead_code))]
pub(super) struct Mssql {
    error_number: Option<Spanned<u64>>,
    max_pending_changes: Option<Spanned<u64>>,
}

/// The source that an argument names.
pub(crate) fn locate_source(url: &str) -> Result<Arc<dyn Upstream>, Fault> {
    let (sqlite, postgres, mysql, mssql) = Default::default();
    known(&sqlite, &postgres, &mysql, &mssql, &Text::new(Path::new(""), ""))?.locate(url, "")
}

/// Whether `[mysql]` applies to the source with this URL.
pub(crate) fn is_mysql(url: &str) -> bool {
    let scheme = url.split_once(':').unwrap_or_default().0;
    MYSQL_SCHEMES.iter().any(|known| known.eq_ignore_ascii_case(scheme))
}

pub(super) fn known(
    sqlite: &Sqlite,
    postgres: &Postgres,
    mysql: &Mysql,
    mssql: &Mssql,
    text: &Text,
) -> Result<Sources, Fault> {
    Ok(Sources::default()
        .register(sqlite.connector())
        .register(postgres.connector())
        .register(mysql.connector())
        .register(mssql.connector(text)?)
        .register(tjnl_source_feed::FeedConnector))
}

impl Sqlite {
    fn connector(&self) -> impl Connector + use<> {
        #[cfg(feature = "sqlite")]
        return tjnl_source_sqlite::SqliteConnector::default().max_log_rows(self.max_log_rows);
        #[cfg(not(feature = "sqlite"))]
        not_built::NotBuilt(&["sqlite"], "sqlite:FILE")
    }
}

impl Postgres {
    fn connector(&self) -> impl Connector + use<> {
        #[cfg(feature = "postgres")]
        return tjnl_source_postgres::PostgresConnector::default()
            .backlog_step_bytes(self.backlog_step.map(|size| size.0));
        #[cfg(not(feature = "postgres"))]
        not_built::NotBuilt(&["postgres", "postgresql"], "postgres://USER@HOST/DATABASE")
    }
}

impl Mysql {
    pub(super) fn ignores_cascades(&self) -> bool {
        matches!(self.cascades, Some(Word(Cascades::Ignore)))
    }

    #[cfg(feature = "mysql")]
    fn connector(&self) -> impl Connector + use<> {
        use tjnl_source_mysql as source;

        let mut settings = source::Settings::default();
        settings.cascades = self.cascades.map(|Word(cascades)| match cascades {
            Cascades::Resend => source::Cascades::Resend,
            Cascades::Ignore => source::Cascades::Ignore,
        });
        // A copy may have to wait for the child, as when a key that a cascade freed is used again.
        settings.cascade_delay = self.has_copy.then_some(std::time::Duration::from_secs(1));
        source::MysqlConnector::default().settings(settings)
    }

    #[cfg(not(feature = "mysql"))]
    fn connector(&self) -> impl Connector + use<> {
        not_built::NotBuilt(&MYSQL_SCHEMES, "mysql://USER@HOST/DATABASE")
    }
}

impl Mssql {
    #[cfg(feature = "mssql")]
    fn connector(&self, text: &Text) -> Result<impl Connector + use<>, Fault> {
        let mut settings = tjnl_source_mssql::Settings::default();
        if let Some(number) = &self.error_number {
            let set = settings.error_number(*number.get_ref());
            settings = set.map_err(|error| text.error(number.span(), error))?;
        }
        if let Some(changes) = &self.max_pending_changes {
            let set = settings.max_pending_changes(*changes.get_ref());
            settings = set.map_err(|error| text.error(changes.span(), error))?;
        }
        Ok(tjnl_source_mssql::MssqlConnector::default().settings(settings))
    }

    #[cfg(not(feature = "mssql"))]
    fn connector(&self, _: &Text) -> Result<impl Connector + use<>, Fault> {
        Ok(not_built::NotBuilt(&["mssql"], "mssql://USER@HOST/DATABASE"))
    }
}

#[cfg(not(all(feature = "mssql", feature = "mysql", feature = "postgres", feature = "sqlite")))]
mod not_built {
    use std::fmt;

    use tjnl_model::admin::{Admin, Owner};
    use tjnl_model::connector::{Database, Intake};

    use super::*;

    /// A kind of source whose feature is off, by its schemes and its URLs' form. Only what needs the
    /// database fails, so such a build can still extract.
    #[derive(Clone, Copy)]
    pub(super) struct NotBuilt(pub(super) &'static [&'static str], pub(super) &'static str);

    impl Connector for NotBuilt {
        fn schemes(&self) -> &[&str] {
            self.0
        }

        fn url_form(&self) -> &str {
            self.1
        }

        fn locate(&self, _: &str, _: &Path) -> Result<Arc<dyn Upstream>, Fault> {
            Ok(Arc::new(*self))
        }
    }

    impl fmt::Display for NotBuilt {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            write!(f, "{}:…", self.0[0])
        }
    }

    impl Upstream for NotBuilt {
        fn intake(&self) -> Intake<'_> {
            Intake::Database(self)
        }
    }

    impl Database for NotBuilt {
        fn admin(&self, _: Owner) -> Result<Box<dyn Admin>, Fault> {
            Err(crate::exit::not_built(self.0[0]))
        }

        fn install_script(&self, _: Owner) -> Result<Option<String>, Fault> {
            Err(crate::exit::not_built(self.0[0]))
        }
    }
}
