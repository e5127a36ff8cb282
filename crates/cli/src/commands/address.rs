//! `tjnl address`.

use std::path::{Path, PathBuf, absolute};

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use tjnl_queue::{Address, Name, Secret};

use crate::exit::{Done, usage};
use crate::global::Global;
use crate::host;
use tjnl_system::{Reception, SystemName};
use tjnl_system::{StoreLocation, check_address};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Give a name to another system's store, or to a NATS server
    Add(Add),
    /// List the addresses
    List,
    /// Remove an address that no queue sends to
    Remove {
        /// The address
        name: String,
    },
}

#[derive(Args)]
pub(crate) struct Add {
    /// A letter, then up to 31 letters, digits or _
    name: String,
    /// A directory, postgres://… or nats://…, with no password in it
    location: String,
    /// For PostgreSQL: the name of the system there
    #[arg(long, value_name = "SYSTEM")]
    remote_system: Option<SystemName>,
    /// The environment variable that will hold the password or token
    #[arg(long, value_name = "VARIABLE")]
    password_env: Option<String>,
    /// The file whose first line is the password or token
    #[arg(long, value_name = "FILE", conflicts_with = "password_env")]
    password_file: Option<PathBuf>,
    /// Replace an address of this name. Its queues send to the new place when they next connect
    #[arg(long)]
    replace: bool,
}

impl Command {
    pub(crate) fn run(self, global: &Global) -> Result<Done> {
        let (system, output) = (host::open(global)?, global.output());
        let (config, queues) = (system.config(), system.queues());
        match self {
            Self::Add(add) => {
                let address = add.address()?;
                check_address(&address)?;
                let name = &address.name;
                if !add.replace && queues.addresses()?.iter().any(|old| old.name == *name) {
                    return Err(usage(format!(
                        "there is an address {name} already; use --replace"
                    ))
                    .into());
                }
                queues.set_address(&address)?;
                output.result(&format!("added {}", line(&address)), &describe(&address))?;
            }
            Self::List => {
                let all = queues.addresses()?;
                let lines: Vec<_> = all.iter().map(line).collect();
                let text =
                    if all.is_empty() { "no addresses".to_owned() } else { lines.join("\n") };
                output.result(
                    &text,
                    &json!({"addresses": all.iter().map(describe).collect::<Value>()}),
                )?;
            }
            Self::Remove { name } => {
                let name = Name::new(&name)?;
                let receives =
                    |r: &Reception| r.address.as_str().eq_ignore_ascii_case(name.as_str());
                if config.queues.receptions.iter().any(receives) {
                    return Err(usage(format!(
                        "a [[receive]] section uses address {name}; remove that first"
                    ))
                    .into());
                }
                queues.remove_address(name.as_str())?;
                output.result(&format!("removed address {name}"), &json!({"removed": name}))?;
            }
        }
        Ok(Done::Ok)
    }
}

impl Add {
    /// Paths are made absolute, since they will be used from other working directories.
    fn address(&self) -> Result<Address> {
        let location = match StoreLocation::parse(&self.location, Path::new(""))? {
            StoreLocation::Directory(dir) => absolute(dir)?.to_string_lossy().into_owned(),
            StoreLocation::Postgres(_) | StoreLocation::Nats(_) => self.location.clone(),
        };
        let is_variable = |name: &String| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        if self.password_env.as_ref().is_some_and(|name| !is_variable(name)) {
            return Err(usage("--password-env takes the name of a variable, not its value").into());
        }
        let mut address = Address::new(Name::new(&self.name)?, location);
        address.system = self.remote_system.as_ref().map(SystemName::to_string);
        let file = self.password_file.as_ref().map(absolute).transpose()?;
        address.secret = self.password_env.clone().map(Secret::Env).or(file.map(Secret::File));
        Ok(address)
    }
}

fn line(Address { name, location, system, secret, .. }: &Address) -> String {
    let system = system.as_ref().map_or(String::new(), |system| format!(", system {system}"));
    let secret = match secret {
        Some(Secret::Env(variable)) => format!(", password in ${variable}"),
        Some(Secret::File(path)) => format!(", password in {}", crate::output::shown(path)),
        _ => String::new(),
    };
    format!("{name}: {location}{system}{secret}")
}

fn describe(Address { name, location, system, secret, .. }: &Address) -> Value {
    let (variable, file) = match secret {
        Some(Secret::Env(variable)) => (Some(variable), None),
        Some(Secret::File(path)) => (None, Some(path.to_string_lossy())),
        _ => (None, None),
    };
    json!({
        "name": name,
        "location": location,
        "remote_system": system,
        "password_env": variable,
        "password_file": file,
    })
}
