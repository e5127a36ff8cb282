//! What a mask and a row filter cost.

use anyhow::Result;

use super::backlog::{ROUNDS, TRANSACTIONS};
use super::medians;
use crate::bench::Bench;
use crate::report::{Line, count};
use crate::server::Server;
use crate::system::{Format, System};
use crate::workload::{MASK_KEY, Workload};

pub(super) fn measure(bench: &Bench) -> Result<Vec<Line>> {
    bench.needs_gigabytes(3)?;
    let (mut server, transactions) = (Server::start()?, bench.scaled(TRANSACTIONS));
    // A filter needs the old rows. Both contenders then drain the same WAL.
    server.sql.batch_execute("ALTER TABLE orders REPLICA IDENTITY FULL")?;
    // Every row passes, so that the filter saves no work.
    let settings = format!(
        "mask_key = '{MASK_KEY}'\nmask = {{ 'orders.note' = 'hash' }}\n\
         rows = {{ orders = {{ status = ['new', 'paid'] }} }}"
    );
    let system = |settings: &str| System::capturing_with(bench, &server.url(), settings);
    let pairs = (0..ROUNDS).map(|_| Ok((system(&settings)?, system("")?)));
    let mut pairs = pairs.collect::<Result<Vec<_>>>()?;
    let plain = Workload::Backlog { transactions };
    server.load(&plain.statement())?;
    let [with, without] = medians(ROUNDS, || {
        let (masking, other) = pairs.remove(0);
        let with = masking.drain(Format::JsonLines, Workload::MaskedBacklog { transactions })?;
        Ok([with.time, other.drain(Format::JsonLines, plain)?.time])
    })?;
    let work = format!("{} changes, with a hash and a filter", count(plain.changes()));
    Ok(vec![Line::time(&work, with, "with neither", without).at_most(1.3)])
}
