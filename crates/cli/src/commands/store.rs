//! `tjnl store`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use tjnl_queue::Manager;
use tjnl_queue_postgres::{PostgresStore, create_script, drop_script};

use crate::config;
use crate::exit::{Done, usage};
use crate::global::Global;
use tjnl_system::{StoreLocation, postgres_store};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Make the system's management tables in its queue store
    Create {
        /// Print the script for a DBA, and connect to nothing
        #[arg(long)]
        print_sql: bool,
    },
    /// Drop the system's management tables, with its queues and addresses
    Drop {
        /// Print the script for a DBA, and connect to nothing
        #[arg(long)]
        print_sql: bool,
        /// Also if queues hold messages, which are lost
        #[arg(long, conflicts_with = "print_sql")]
        force: bool,
    },
}

impl Command {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let (changed, text, system) = match self {
            Self::Create { print_sql: true } => return print(global, create_script),
            Self::Drop { print_sql: true, .. } => return print(global, drop_script),
            Self::Create { .. } => {
                let (store, system) = open(global)?;
                let made = store.create_tables()?;
                (made, if made { "created" } else { "there already" }, system)
            }
            Self::Drop { force, .. } => {
                let (store, system) = open(global)?;
                if store.has_tables()? {
                    check_unused(&Manager::new(store.clone()), force)?;
                }
                let dropped = store.drop_tables()?;
                (dropped, if dropped { "dropped" } else { "not there" }, system)
            }
        };
        let text = format!("the tables of system {system}: {text}");
        global.output().result(&text, &json!({"system": system, "changed": changed}))?;
        Ok(Done::Ok)
    }
}

fn open(global: &Global) -> Result<(PostgresStore, String)> {
    let config = config::load(global)?;
    let Some(StoreLocation::Postgres(url)) = &config.queues.store else {
        return Err(usage(format!(
            "system {} keeps its queues in a directory, which has no tables; for PostgreSQL, set \
             queue_store = \"postgres://…\" in {:?}",
            config.system,
            config::path_of(&config)
        ))
        .into());
    };
    Ok((postgres_store(url, None, config.system.as_str())?, config.system.to_string()))
}

/// A script needs only the system's name, so it can be printed before there is a configuration.
fn print(global: &Global, script: fn(&str) -> tjnl_queue::Result<String>) -> Result<Done> {
    let configured = global.config.is_some() || std::path::Path::new(config::FILE_NAME).exists();
    let system = match &global.system {
        None if configured => config::load(global)?.system,
        system => system.clone().unwrap_or_default(),
    };
    let sql = script(system.as_str())?;
    global.output().result(sql.trim_end(), &json!({"sql": sql}))?;
    Ok(Done::Ok)
}

fn check_unused(queues: &Manager, force: bool) -> Result<()> {
    for name in queues.list()? {
        let status = match queues.status(&name) {
            Err(_) if force => continue,
            status => status?,
        };
        if status.has_producer || status.has_consumer {
            anyhow::bail!("queue {name} is in use; stop the process that uses it");
        }
        if !force && (status.messages > 0 || status.senders.iter().any(|sender| sender.mid_unit)) {
            let text =
                format!("queue {name} holds messages; consume them, or drop them with --force");
            return Err(usage(text).into());
        }
    }
    Ok(())
}
