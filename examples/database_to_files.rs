//! A database's changes go to JSON Lines, with every guarantee of `tjnl run --once`.
//!
//! ```sh
//! cargo run -p tjnl-examples --example database_to_files
//! ```

use std::path::Path;

use anyhow::Result;
use tjnl_formats::JsonLines;
use tjnl_source_sqlite::SqliteConnector;
use tjnl_system::{Config, Distribution, Extraction, Format, Host, InitOptions, Sources, System};

/// Passes on what has committed in `shop.db`. The first call starts with the rows that exist.
fn catch_up(dir: &Path) -> Result<()> {
    let sources = Sources::default().register(SqliteConnector::default());
    let mut config = Config::new("SHOP".parse()?, dir.join("state"));
    config.set_source(sources.locate("sqlite:shop.db", dir)?);
    config.distributions.push(Distribution::new("SALES".parse()?));
    let format = Format::encoded_by(JsonLines::new);
    config.extractions.push(Extraction::new("SALES".parse()?, dir.join("out"), format));

    let system = System::new(config, Host::real())?;
    if !system.has_started()? {
        system.init(&InitOptions::default().snapshot(true))?;
    }
    system.run_once()?;
    Ok(())
}

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let shop = rusqlite::Connection::open(dir.path().join("shop.db"))?;
    shop.execute_batch(
        "CREATE TABLE sales (item TEXT PRIMARY KEY); INSERT INTO sales VALUES ('tea')",
    )?;
    catch_up(dir.path())?;
    shop.execute_batch("INSERT INTO sales VALUES ('jam')")?;
    catch_up(dir.path())?;

    for (batch, has, lacks) in [(1, "tea", "jam"), (2, "jam", "tea")] {
        let text =
            std::fs::read_to_string(dir.path().join(format!("out/SALES-{batch:010}.jsonl")))?;
        print!("{text}");
        assert!(text.contains(has) && !text.contains(lacks));
    }
    Ok(())
}

#[test]
fn it_runs() -> Result<()> {
    main()
}
